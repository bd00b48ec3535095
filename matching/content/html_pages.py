"""One HTML file as a page: its address, title, main text and links."""

import re
from collections.abc import Sequence
from typing import Any
from urllib.parse import quote, urljoin, urlsplit

from matching.content.markup import MAX_PAGE_BYTES, strip_markup
from matching.errors import InputError
from matching.storage.compression import open_decompressed
from matching.storage.files import FileSystem
from matching.storage.text import encoding_of
from matching.urls import page_key, site_of, split_url

_HOME = re.compile(
    r"/(?:[\w-]+\.[\w.-]+(?<!html)(?<!htm)|(?:home|index)[^/]*)?"
)  # a mirror keeps it in a folder named for the host
_FURNITURE = "//nav | //footer | //aside | //body/header | //*[@role='navigation' or @role='contentinfo']"


def read_html(files: FileSystem, path: str, below: str, sites: Sequence[str]) -> dict[str, Any] | None:
    """The page in the file at `path`, which lies at `below` in its folder. None if the file only redirects."""
    import trafilatura
    from charset_normalizer.utils import any_specified_encoding
    from lxml import etree, html

    with open_decompressed(files, path) as stored:
        content = stored.read(MAX_PAGE_BYTES + 1)
    if len(content) > MAX_PAGE_BYTES:
        raise InputError(f"{path}: the page is over the limit of 10 MB. Take it out of the folder.")
    encoding = encoding_of(content, path)
    if not encoding.startswith("utf") and (declared := any_specified_encoding(content)):
        encoding = "cp1252" if declared in ("latin_1", "ascii", "utf_8") else declared  # as browsers read them
    markup = content.decode(encoding, "replace").encode()
    tree = etree.fromstring(markup, html.HTMLParser(encoding="utf-8", remove_comments=True))
    if tree is None:
        tree = html.Element("html")
    if re.match(
        r"0\s*;\s*url",
        _first(tree, f"//meta[{_is('http-equiv', 'refresh')}][not(ancestor::noscript)]/@content"),
        re.IGNORECASE,
    ):
        return None
    location = "/" + quote(re.sub(r"\.(gz|bz2|zst|xz)$", "", below), safe="/%?=&,+:@!$'()*;")
    stated = _first(tree, f"//link[{_is('rel', 'canonical')}]/@href", "//meta[@property='og:url']/@content")
    url = _resolved(location, stated) or location
    if page_key(url) == "/" and not _HOME.fullmatch(page_key(location)):
        url = urljoin(url, location)  # a template that names the home page on every page
    links = _links(tree, url, sites)
    title = _title(tree)
    summary = _first(tree, f"//meta[{_is('name', 'description')}]/@content")
    for element in tree.xpath(_FURNITURE):
        if not element.xpath(".//main | .//h1[ancestor::article]") and element.getparent() is not None:
            element.drop_tree()
    text = trafilatura.extract(tree, include_comments=False, fast=True)
    if not text and (body := tree.find("body")) is not None:
        text = strip_markup(html.tostring(body, encoding="unicode"))
    return {"url": url, "title": title, "text": " ".join((text or summary).split()), "links": links}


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
