"""One HTML file as a page: its address, title, main text and links."""

import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import islice, takewhile
from typing import Any
from urllib.parse import quote, urljoin, urlsplit

from matching.errors import InputError
from matching.sources.markup import parse_html, visible_text
from matching.storage.compression import open_decompressed
from matching.storage.files import FileSystem
from matching.urls import page_key, site_of, split_url

MAX_PAGE_BYTES = 10_000_000

# Where a home page is stored: at the top, under a telling name, or in a mirror's folder named for the host.
_HOME = re.compile(r"/(?:(?:home|index)[^/]*|[\w-]+\.[\w.-]+(?<!html)(?<!htm))?")
_FURNITURE = ("noscript", "nav", "footer", "aside")
_FURNITURE_ROLES = "descendant::*/@role[.='navigation' or .='contentinfo']"
# On a page with this many tags, this much text or tags this deep, trafilatura's time grows faster than the page.
_IS_HUGE = f"count(//*) > 20000 or string-length(//body) > 1000000 or boolean({'/*' * 100})"
_LONGEST_LINK = 8192  # web servers refuse longer addresses
_AFTER_TITLE = tuple(f" {mark} " for mark in "|–—·»-")
_SAME_ON_EVERY_PAGE = re.compile(r"/|https?://[^/?#]")


def read_html(files: FileSystem, path: str, below: str, sites: Sequence[str]) -> dict[str, Any] | None:
    """The page in the file at `path`, which lies at `below` in its folder. None if the file only redirects."""
    tree = _parsed(files, path)
    refresh = _first(tree, f"//meta[{_is('http-equiv', 'refresh')}][not(ancestor::noscript)]/@content")
    if re.match(r"0\s*;\s*url", refresh, re.IGNORECASE):
        return None
    url = _address(tree, below)
    title, links = _title(tree), _links(tree, url, tuple(sites))  # before the menus go
    return {"url": url, "title": title, "text": _main_text(tree), "links": links}


def _parsed(files: FileSystem, path: str) -> Any:
    import chardet

    with open_decompressed(files, path) as stored:
        content = stored.read(MAX_PAGE_BYTES + 1)
    if len(content) > MAX_PAGE_BYTES:
        raise InputError(f"{path}: the page is over the limit of 10 MB. Take it out of the folder.")
    encoding = chardet.detect(content, max_bytes=MAX_PAGE_BYTES, prefer_superset=True)["encoding"] or "utf-8"
    return parse_html(content.decode(encoding, "replace"), path)


def _address(tree: Any, below: str) -> str:
    location = "/" + quote(re.sub(r"\.(gz|bz2|zst|xz)$", "", below), safe="/%?=&,+:@!$'()*;")
    stated = _first(tree, f"//link[{_is('rel', 'canonical')}]/@href", "//meta[@property='og:url']/@content")
    url = _resolved(location, stated) or location
    # Some templates name the home page on every page.
    return urljoin(url, location) if page_key(url) == "/" and not _HOME.fullmatch(page_key(location)) else url


def _main_text(tree: Any) -> str:
    import trafilatura

    summary = _first(tree, f"//meta[{_is('name', 'description')}]/@content")
    _empty_furniture(tree)
    text = None if tree.xpath(_IS_HUGE) else trafilatura.extract(tree, include_comments=False, fast=True)
    if not text and (body := tree.find("body")) is not None:
        text = visible_text(body)
    return " ".join((text or summary).split())


def _empty_furniture(tree: Any) -> None:
    """Menus, sidebars and footers. On a short page, trafilatura falls back to all the text that it finds."""
    holds_story: set[Any] = set()  # a tag that was left open may hold the rest of the page
    for story in tree.xpath("descendant::main") + tree.xpath("descendant::h1[ancestor::article]"):
        holds_story.update(takewhile(lambda above: above not in holds_story, story.iterancestors()))
    by_role = [role.getparent() for role in tree.xpath(_FURNITURE_ROLES)]
    for element in [*tree.iter(*_FURNITURE), *tree.findall("body/header"), *by_role]:
        if element not in holds_story:
            element.clear(keep_tail=True)


def _title(tree: Any) -> str:
    """Without the site's name, where the page's heading shows which part that is."""
    title = _first(tree, "//meta[@property='og:title']/@content", "//title[not(ancestor::svg)]")
    headings = [" ".join(heading.text_content().split()) for heading in islice(tree.iter("h1"), 10)]
    for heading in headings:
        if title.startswith(tuple(heading + mark for mark in _AFTER_TITLE)) and len(heading) * 3 > len(title):
            return heading
    return title or next(filter(None, headings), "")


def _links(tree: Any, url: str, sites: tuple[str, ...]) -> list[str]:
    base = _resolved(url, _first(tree, "//base/@href")) or url
    root, site = _resolved(base, "/") or base, split_url(url)[0]
    hrefs = {*tree.xpath("//a/@href", smart_strings=False), *tree.xpath("//area/@href", smart_strings=False)}
    keys = {
        _linked_page(root if _SAME_ON_EVERY_PAGE.match(href) else base, href, site, sites)
        for href in hrefs
        if not href.startswith("#") and len(href) <= _LONGEST_LINK
    }
    return sorted(key for key in keys - {page_key(url, sites)} if key)


@lru_cache(1 << 14)
def _linked_page(base: str, href: str, site: str | None, sites: tuple[str, ...]) -> str | None:
    """None for a link to another site. Remembered, since most links are in menus that every page has."""
    target = _resolved(base, href)
    if target is None or split_url(target)[0] not in {None, site, *map(site_of, sites)}:
        return None
    return page_key(target, sites)


def _resolved(base: str, href: str) -> str | None:
    """None for what is no web address, such as `mailto:`."""
    try:
        url = urljoin(base, href.strip())
        url = "https:" + url if url.startswith("//") else url
        return url if href.strip() and urlsplit(url).scheme in ("", "http", "https") else None
    except ValueError:
        return None


def _first(tree: Any, *paths: str) -> str:
    return next((text for path in paths if (text := " ".join(tree.xpath(f"string({path})").split()))), "")


def _is(attribute: str, value: str) -> str:
    """An XPath test that ignores case."""
    return f"translate(@{attribute}, '{value.upper()}', '{value}')='{value}'"
