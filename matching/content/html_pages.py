"""One HTML file as a page: its address, title, main text and links."""

import re
from collections.abc import Sequence
from typing import Any
from urllib.parse import quote, urljoin, urlsplit

from matching.content.markup import strip_markup
from matching.errors import InputError
from matching.storage.compression import open_decompressed
from matching.storage.files import FileSystem
from matching.storage.text import encoding_of
from matching.urls import page_key, site_of, split_url

MAX_PAGE_BYTES = 10_000_000

# Where a home page is stored: at the top, under a telling name, or in a mirror's folder named for the host.
_HOME = re.compile(r"/(?:(?:home|index)[^/]*|[\w-]+\.[\w.-]+(?<!html)(?<!htm))?")
_FURNITURE = "//noscript | //nav | //footer | //aside | //body/header | //*[@role='navigation' or @role='contentinfo']"


def read_html(files: FileSystem, path: str, below: str, sites: Sequence[str]) -> dict[str, Any] | None:
    """The page in the file at `path`, which lies at `below` in its folder. None if the file only redirects."""
    tree = _parsed(files, path)
    refresh = _first(tree, f"//meta[{_is('http-equiv', 'refresh')}][not(ancestor::noscript)]/@content")
    if re.match(r"0\s*;\s*url", refresh, re.IGNORECASE):
        return None
    url = _address(tree, below)
    title, links = _title(tree), _links(tree, url, sites)  # before the menus go
    return {"url": url, "title": title, "text": _main_text(tree), "links": links}


def _parsed(files: FileSystem, path: str) -> Any:
    from charset_normalizer.utils import any_specified_encoding
    from lxml import etree, html

    with open_decompressed(files, path) as stored:
        content = stored.read(MAX_PAGE_BYTES + 1)
    if len(content) > MAX_PAGE_BYTES:
        raise InputError(f"{path}: the page is over the limit of 10 MB. Take it out of the folder.")
    encoding = encoding_of(content, path)
    if not encoding.startswith("utf") and (declared := any_specified_encoding(content)):
        encoding = "cp1252" if declared in ("latin_1", "ascii", "utf_8") else declared  # what such pages really hold
    parser = html.HTMLParser(encoding="utf-8", remove_comments=True, huge_tree=True)
    tree = etree.fromstring(content.decode(encoding, "replace").encode(), parser)
    if any("depth" in error.message for error in parser.error_log):  # lxml would drop the rest of the page
        raise InputError(f"{path}: tags are nested over the limit of 2,048 deep. Close them, or take the page out.")
    return html.Element("html") if tree is None else tree


def _address(tree: Any, below: str) -> str:
    location = "/" + quote(re.sub(r"\.(gz|bz2|zst|xz)$", "", below), safe="/%?=&,+:@!$'()*;")
    stated = _first(tree, f"//link[{_is('rel', 'canonical')}]/@href", "//meta[@property='og:url']/@content")
    url = _resolved(location, stated) or location
    # Some templates name the home page on every page.
    return urljoin(url, location) if page_key(url) == "/" and not _HOME.fullmatch(page_key(location)) else url


def _main_text(tree: Any) -> str:
    import trafilatura
    from lxml import html

    summary = _first(tree, f"//meta[{_is('name', 'description')}]/@content")
    # On a short page, trafilatura falls back to all the text that it finds.
    for element in tree.xpath(_FURNITURE):
        if not element.xpath(".//main | .//h1[ancestor::article]") and element.getparent() is not None:
            element.drop_tree()
    text = trafilatura.extract(tree, include_comments=False, fast=True)
    if not text and (body := tree.find("body")) is not None:
        text = strip_markup(html.tostring(body, encoding="unicode"))
    return " ".join((text or summary).split())


def _title(tree: Any) -> str:
    """Without the site's name, where the page's heading shows which part that is."""
    title = _first(tree, "//meta[@property='og:title']/@content", "//title[not(ancestor::svg)]")
    headings = [" ".join(heading.text_content().split()) for heading in tree.iter("h1")]
    leading = [heading for heading in headings if heading and re.match(rf"{re.escape(heading)} [|–—·»-] ", title)]
    return leading[0] if leading and len(leading[0]) * 3 > len(title) else title or next(iter(headings), "")


def _links(tree: Any, url: str, sites: Sequence[str]) -> list[str]:
    base = _resolved(url, _first(tree, "//base/@href")) or url
    own = {None, split_url(url)[0], *map(site_of, sites)}
    targets = {_resolved(base, href) for href in set(tree.xpath("//a/@href | //area/@href")) if href[:1] != "#"}
    keys = {page_key(target, sites) for target in targets if target and split_url(target)[0] in own}
    return sorted(keys - {page_key(url, sites)})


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
