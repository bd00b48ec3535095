"""The pages that a site lists in its sitemaps and feeds."""

import gzip
import io
import re
import zlib
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from urllib.parse import urljoin

from urllib3 import HTTPHeaderDict

from matching.errors import InputError
from matching.sources.feeds import entry_address, is_feed, parse_feed
from matching.sources.fetching.client import Answer, Client, Failed, Refused
from matching.sources.fetching.folder import PageFolder
from matching.sources.html_pages import decoded, resolved
from matching.sources.markup import parse_html, xml_elements

MAX_LISTING_BYTES = 52_428_800  # unpacked; the limit of sitemaps.org
MAX_LISTINGS, MAX_LISTED = 2_000, 1_000_000
_USUAL_SITEMAPS = ("sitemap.xml", "/sitemap.xml", "/sitemap_index.xml", "/wp-sitemap.xml", "/sitemap-index.xml")
_USUAL_FEEDS = ("/feed", "/feed.xml", "/rss.xml", "/index.xml", "/atom.xml")
_SITEMAP = re.compile(rb"(?:\xef\xbb\xbf)?\s*(?:<[?!][^>]*>(?:\s*\]>)?\s*)*<(?:\w+:)?(urlset|sitemapindex)\b")
_PLAIN_SITEMAP = re.compile(rb"(?:\xef\xbb\xbf)?\s*https?://")
_FEED_LINKS = "//link[contains(@rel, 'alternate')][contains(@type, 'rss') or contains(@type, 'atom')]/@href"


@dataclass
class Listings:
    client: Client
    folder: PageFolder
    check: Callable[[str], None]
    """Raises for an address that must not be requested."""
    show: Callable[[str], None]
    pages: dict[str, str] = field(default_factory=dict)
    """Each address, and when it last changed, as the site spells that; empty if it does not say."""
    sitemaps: int = 0
    feeds: int = 0
    faults: list[str] = field(default_factory=list)
    _asked: set[str] = field(default_factory=set)

    def start_with(self, home: Answer) -> None:
        """The address that the user named may itself be a sitemap or a feed."""
        self._read_all(self._take(home) or [])

    def read(self, home: Answer) -> None:
        self._read_all(filter(None, (resolved(home.url, url) for url in self.client.robots(home.url).sitemaps)))
        self._try(home, _USUAL_SITEMAPS, lambda: self.sitemaps)
        if is_html(home):
            links = parse_html(decoded(home.body, home.charset), home.url).xpath(_FEED_LINKS)
            feeds = (resolved(home.url, link) for link in links if "comments" not in link)
            self._read_all(url for url in feeds if url and self.client.is_own(url))
        self._try(home, _USUAL_FEEDS, lambda: self.sitemaps + self.feeds)
        self.folder.keep_only_copies(self._asked)

    def get(self, url: str) -> Answer:
        """From the folder's copy, if it has not changed."""

        def validators(address: str) -> dict[str, str]:
            return Answer(address, 200, HTTPHeaderDict(self.folder.copy_of(address)[0]), b"").validators

        answer = self.client.get(url, MAX_LISTING_BYTES, self.check, validators)
        self._asked |= {url, answer.url}
        if answer.status == 304:
            headers, body = self.folder.copy_of(answer.url)
            return Answer(answer.url, 200, HTTPHeaderDict(headers), body)
        if answer.status == 200 and answer.validators:
            names = ("ETag", "Last-Modified", "Content-Type", "X-Robots-Tag")
            headers = {name: answer.headers[name] for name in names if name in answer.headers}
            self.folder.keep_copy(answer.url, headers, answer.body)
        return answer

    def _try(self, home: Answer, guesses: Iterable[str], found: Callable[[], int]) -> None:
        for guess in guesses:
            if not found():
                self._read_all([urljoin(home.url, guess)], is_guess=True)

    def _read_all(self, urls: Iterable[str], is_guess: bool = False) -> None:
        waiting = deque((url, is_guess) for url in urls)
        while waiting:
            url, is_guess = waiting.popleft()
            if url in self._asked:
                continue
            if len(self._asked) > MAX_LISTINGS or len(self.pages) > MAX_LISTED:
                self.faults.append(f"{url} and more (over {MAX_LISTINGS:,} sitemaps or {MAX_LISTED:,} addresses)")
                return
            self._asked.add(url)
            self.show(f"Reading {url}")
            try:
                answer = self.get(url)
                more = self._take(answer)
                if more is None and not is_guess:
                    raise Failed("no sitemap or feed" if answer.status == 200 else f"status {answer.status}")
                waiting.extend((url, False) for url in more or ())
            except Refused as refusal:
                if not is_guess:
                    self.faults.append(f"{url} ({refusal})")
            except (Failed, InputError) as fault:
                self.faults.append(f"{url} ({str(fault).removeprefix(f'{url}: ').strip('. ')})")

    def _take(self, answer: Answer) -> list[str] | None:
        """Notes the pages, and gives the sitemaps that an index lists. None if this is no sitemap or feed."""
        body, more = _unpacked(answer.body), []
        if kind := _SITEMAP.match(body):
            for entry in xml_elements(io.BytesIO(body), answer.url, ("{*}url", "{*}sitemap"), ""):
                url = resolved(answer.url, entry.findtext("{*}loc") or "")
                if url and kind[1] == b"sitemapindex":
                    more.append(url)
                elif url:
                    self._add(url, entry.findtext("{*}lastmod") or entry.findtext("{*}news/{*}publication_date"))
        elif _PLAIN_SITEMAP.match(body):
            for url in body.decode("utf-8-sig", "replace").split():
                self._add(url, None)
        elif is_feed(body):
            for entry in parse_feed(body, answer.url).entries:
                if url := resolved(answer.url, entry_address(entry) or ""):
                    self._add(url, dict(entry).get("updated"))  # an RSS item's date is not that of its last change
            self.feeds += 1
            return []
        else:
            return None
        self.sitemaps += 1
        return more

    def _add(self, url: str, changed: str | None) -> None:
        if len(self.pages) <= MAX_LISTED:
            self.pages[url] = max(self.pages.get(url, ""), (changed or "").strip()[:40])


def is_html(answer: Answer) -> bool:
    stated = answer.headers.get("Content-Type", "").lower()
    looks_so = re.search(rb"<(?:!doctype html|html|head|body)\b", answer.body[:2000], re.IGNORECASE)
    is_listing = _SITEMAP.match(answer.body) or is_feed(answer.body)
    return not is_listing and ("html" in stated or (bool(looks_so) and stated in ("", "application/octet-stream")))


def _unpacked(body: bytes) -> bytes:
    if not body.startswith(b"\x1f\x8b"):
        return body
    try:
        with gzip.open(io.BytesIO(body)) as content:
            body = content.read(MAX_LISTING_BYTES + 1)
    except (OSError, EOFError, zlib.error):
        raise Failed("a damaged archive") from None
    if len(body) > MAX_LISTING_BYTES:
        raise Failed(f"over the limit of {MAX_LISTING_BYTES >> 20} MB when unpacked")
    return body
