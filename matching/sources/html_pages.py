"""One HTML file as a page: its address, title, main text and links."""

import re
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from typing import Any, Self
from urllib.parse import quote, urljoin, urlsplit

from matching.errors import InputError
from matching.sources.boilerplate import empty_furniture
from matching.sources.markup import parse_html, visible_text
from matching.sources.web_roots import NOINDEX
from matching.storage.files import FileSystem
from matching.tables.formats import read_head
from matching.urls import dropped_parameters, page_key, site_of, split_url

MAX_PAGE_BYTES = 10_000_000

# Where a home page is stored: at the top, under a telling name, or in a mirror's folder named for the host.
_HOME = re.compile(r"/(?:(?:home|index)[^/]*|[\w-]+\.[\w.-]+(?<!html)(?<!htm))?")
# On a page with this many tags, this much text or tags this deep, trafilatura's time grows faster than the page.
_IS_HUGE = f"count(//*) > 20000 or string-length(//body) > 1000000 or boolean({'/*' * 100})"
_LONGEST_LINK = 8192  # web servers refuse longer addresses
_AFTER_TITLE = tuple(f" {mark} " for mark in "|–—·»-")
_SAME_ON_EVERY_PAGE = re.compile(r"/|https?://[^/?#]")
_NEARLY_ALL = 0.9

warnings.filterwarnings("ignore", "SOCKS support in urllib3")  # on importing trafilatura, whose downloads are not used


@dataclass(frozen=True)
class SiteTemplate:
    """What a site's pages have in common, which no one page can tell."""

    origin: str = ""
    """Like https://example.com, if the pages show which host is their own."""
    titles: frozenset[str] = frozenset()
    """Titles that are the site's, not a page's."""
    has_noindex: bool = False
    has_parameters: bool = False
    """Whether a page states an address with a part that its key leaves out."""

    @classmethod
    def of(cls, sample: Iterable[tuple[str, Any]]) -> Self:
        """From the locations and trees of some pages.

        The site's own host is the one on which files lie where they say, or else the one that nearly all name.
        """
        named: Counter[str] = Counter()
        agreeing: Counter[str] = Counter()
        pages, has_noindex, has_parameters = [], False, False
        for location, tree in sample:
            stated = [url for url in _stated_addresses(tree, location) if split_url(url)[0]]
            named.update({urljoin(url, "/") for url in stated})
            agreeing.update({urljoin(url, "/") for url in stated if _stem(url) == _stem(location)})
            has_noindex |= _is_noindex(tree)
            has_parameters |= any(map(dropped_parameters, stated))
            pages.append(frozenset(titles_in(tree)))
        common = {origin: count for origin, count in named.items() if count >= _NEARLY_ALL * len(pages)}
        origin = max(sorted(likely := agreeing or common), key=likely.__getitem__, default="")
        titles = Counter(title for found in set(pages) for title in found if title)  # a page's copies count once
        most = max(len(set(pages)) / 2, 1)
        shared = frozenset(title for title in titles if titles[title] > most)
        return cls(origin.rstrip("/"), shared, has_noindex, has_parameters)


def read_html(
    files: FileSystem, path: str, location: str, template: SiteTemplate, sites: Sequence[str]
) -> Iterator[dict[str, Any]]:
    """The page in a file, unless it only redirects. One that states another address is also served where it lies."""
    tree = parse_file(files, path)
    if redirect_in(tree) is not None:
        return
    url = _address(tree, location, template, sites)
    page = html_page(tree, url, template, sites)
    yield page
    if _stem(location) != _stem(url):
        yield page | {"url": urljoin(url, location), "noindex": True, "links": []}


def html_page(tree: Any, url: str, template: SiteTemplate, sites: Sequence[str] = ()) -> dict[str, Any]:
    """The url, title, text, links and noindex of the page at `url`. The tree loses its menus."""
    title, links, noindex = _title(tree, template), _links(tree, url, tuple(sites)), _is_noindex(tree)
    return {"url": url, "title": title, "text": _main_text(tree, title), "links": links, "noindex": noindex}


def parse_file(files: FileSystem, path: str) -> Any:
    return parse_html(read_page_text(files, path), path)


def read_page_text(files: FileSystem, path: str) -> str:
    content = read_head(files, path, MAX_PAGE_BYTES + 1)
    if len(content) > MAX_PAGE_BYTES:
        raise InputError(f"{path}: the page is over the limit of 10 MB. Take it out of the folder.")
    return decoded(content)


def decoded(content: bytes, charset: str | None = None) -> str:
    """By the encoding that a page declares, or seems to have. `charset` is the one that its server named."""
    import chardet

    if charset and not content.startswith((b"\xef\xbb\xbf", b"\xff\xfe", b"\xfe\xff")):
        content = f'<meta charset="{charset}">'.encode() + content
    encoding = chardet.detect(content, max_bytes=MAX_PAGE_BYTES, prefer_superset=True)["encoding"] or "utf-8"
    return content.decode(encoding, "replace").removeprefix(f'<meta charset="{charset}">')


def location_of(below: str) -> str:
    """The path at which a server offers the file that lies at `below` in its root."""
    return "/" + quote(re.sub(r"\.(gz|bz2|zst|xz)$", "", below), safe="/%?=&,+:@!$'()*;")


def redirect_in(tree: Any) -> str | None:
    """Where a page that only redirects leads."""
    refresh = _first(tree, f"//meta[{_is('http-equiv', 'refresh')}][not(ancestor::noscript)]/@content")
    found = re.match(r"0\s*;\s*url\s*=?(.*)", refresh, re.IGNORECASE)
    return found[1].strip("'\" ") if found else None


def titles_in(tree: Any) -> list[str]:
    """Its og:title, its title and its first headings; the first two may be empty."""
    headings = (" ".join(heading.text_content().split()) for heading in islice(tree.iter("h1"), 10))
    stated = _first(tree, "//meta[@property='og:title']/@content"), _first(tree, "//title[not(ancestor::svg)]")
    return [*stated, *filter(None, headings)]


def resolved(base: str, href: str) -> str | None:
    """None for what is no web address, such as `mailto:`."""
    try:
        url = urljoin(base, href.strip())
        url = "https:" + url if url.startswith("//") else url
        return url if href.strip() and urlsplit(url).scheme in ("", "http", "https") else None
    except ValueError:
        return None


def _address(tree: Any, location: str, template: SiteTemplate, sites: Sequence[str]) -> str:
    """A story that is reprinted names the site that it came from, but is read here."""
    own = {None, site_of(template.origin), *map(site_of, sites)}
    stated = [url for url in _stated_addresses(tree, location) if split_url(url)[0] in own]
    url = stated[0] if stated else location
    # Some templates name the home page on every page.
    if page_key(url) == "/" and not dropped_parameters(url) and not _HOME.fullmatch(page_key(location)):
        return urljoin(url, location)
    return url if split_url(url)[0] else template.origin + url


def _stated_addresses(tree: Any, location: str) -> list[str]:
    stated = (
        _first(tree, f"//link[{_is('rel', 'canonical')}]/@href"),
        _first(tree, "//meta[@property='og:url']/@content"),
    )
    # A browser would take `example.com/golf` for a path, but its author meant a host.
    with_scheme = (f"https://{href}" if split_url(href)[0] and "://" not in href else href for href in stated)
    return [url for href in with_scheme if (url := resolved(location, href))]


def _is_noindex(tree: Any) -> bool:
    robots = tree.xpath(f"//meta[{_is('name', 'robots')} or {_is('name', 'googlebot')}]/@content")
    return any(map(NOINDEX.search, robots))


def _stem(url: str) -> str:
    return re.sub(r"\.\w+$", "", page_key(url)).lower()


def _main_text(tree: Any, title: str) -> str:
    import trafilatura

    summary = _first(tree, f"//meta[{_is('name', 'description')}]/@content")
    empty_furniture(tree, title)
    text = None if tree.xpath(_IS_HUGE) else trafilatura.extract(tree, include_comments=False, fast=True)
    if not text and (body := tree.find("body")) is not None:
        text = visible_text(body)
    return " ".join((text or summary).split())


def _title(tree: Any, template: SiteTemplate) -> str:
    """Without the site's name, where the page shows which part that is."""
    found, site_name = titles_in(tree), _first(tree, "//meta[@property='og:site_name']/@content")
    shared, title, *headings = ("" if text in template.titles or text == site_name else text for text in found)
    if shared not in headings and title.endswith(tuple(mark + shared for mark in _AFTER_TITLE)):
        site_name, shared = shared, ""
    title = shared or title
    for heading in filter(None, headings):
        if title.startswith(tuple(heading + mark for mark in _AFTER_TITLE)) and len(heading) * 3 > len(title):
            return heading
    for name in sorted(template.titles | {site_name}):
        for mark in _AFTER_TITLE:
            title = title.removesuffix(mark + name).removeprefix(name + mark)
    return title or next(filter(None, [*headings, found[1]]), "")


def _links(tree: Any, url: str, sites: tuple[str, ...]) -> list[str]:
    base = resolved(url, _first(tree, "//base/@href")) or url
    root, site = resolved(base, "/") or base, split_url(url)[0]
    hrefs = {*tree.xpath("//a/@href", smart_strings=False), *tree.xpath("//area/@href", smart_strings=False)}
    targets = {
        _own_target(root if _SAME_ON_EVERY_PAGE.match(href) else base, href, site, sites)
        for href in hrefs
        if not href.startswith("#") and len(href) <= _LONGEST_LINK
    }
    return sorted(filter(None, targets))


@lru_cache(1 << 14)
def _own_target(base: str, href: str, site: str | None, sites: tuple[str, ...]) -> str | None:
    """None for a link to another site. Remembered, since most links are in menus that every page has."""
    target = resolved(base, href)
    return target if target and split_url(target)[0] in {None, site, *map(site_of, sites)} else None


def _first(tree: Any, *paths: str) -> str:
    return next((text for path in paths if (text := " ".join(tree.xpath(f"string({path})").split()))), "")


def _is(attribute: str, value: str) -> str:
    """An XPath test that ignores case."""
    return f"translate(@{attribute}, '{value.upper()}', '{value}')='{value}'"
