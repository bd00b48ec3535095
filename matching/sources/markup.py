"""Bounded parsing of HTML and XML, and text from the scraps of HTML that content systems store and export."""

import re
from collections.abc import Iterator
from html import unescape
from typing import Any, BinaryIO

import polars as pl

from matching.errors import InputError

# Prose may mention a <div>; markup closes its tags.
_TAGGED = r"(?i)</[a-z][a-z0-9]*\s*>|<(?:br|hr)\s*/?>|<img\s|<!--|^<p[ >]"
_ENTITY = re.compile(r"&#?\w{2,10};")
_UNSEEN = ("script", "noscript", "style", "template", "svg", "iframe")
_INLINE = frozenset({"a", "abbr", "b", "code", "em", "font", "i", "mark", "s", "small", "span", "strong", "u", "wbr"})

_XML_CHUNK = 1 << 16
# Content systems write whatever a post holds, though XML forbids these.
_CONTROL = bytes(set(range(32)) - set(b"\t\n\r"))

MAX_ATTRIBUTES = 2_000  # lxml's time for one tag grows with the square of their number
_ATTRIBUTE = r"""[\s/]*+[^\s/>][^\s/>=]*+(?:\s*+=\s*+(?:"[^"]*+"?|'[^']*+'?|[^\s>]*+))?+"""
_WITHIN_LIMIT = re.compile(
    r"(?:[^<]++|<!--.*?(?:-->|\Z)|<(?:script\b.*?(?:</script|\Z)|style\b.*?(?:</style|\Z))"
    rf"|<[a-z][^\s/>]*+(?:{_ATTRIBUTE}){{0,{MAX_ATTRIBUTES}}}+[\s/]*+(?:>|\Z)|<(?![a-z]))*+",
    re.ASCII | re.DOTALL | re.IGNORECASE,
)


def parse_html(markup: str, source: str) -> Any:
    """The root of an lxml tree, without comments."""
    from lxml import etree, html

    if not _WITHIN_LIMIT.fullmatch(markup):
        raise InputError(f"{source}: a tag is over the limit of {MAX_ATTRIBUTES:,} attributes. Take the page out.")
    parser = etree.HTMLParser(encoding="utf-8", remove_comments=True, huge_tree=True)
    # lxml.html's own parser calls Python to choose a class for each element.
    parser.set_element_class_lookup(etree.ElementDefaultClassLookup(element=html.HtmlElement))
    root = etree.fromstring(markup.encode(), parser)
    if any("depth" in error.message for error in parser.error_log):  # lxml would drop all that follows
        raise InputError(f"{source}: tags are nested over the limit of 2,048 deep. Close them, or take the page out.")
    return html.Element("html") if root is None else root


def strip_markup(markup: str, source: str) -> str:
    return visible_text(parse_html(markup, source))


def visible_text(root: Any) -> str:
    """Takes scripts and their like out of the tree."""
    from lxml import etree

    etree.strip_elements(root, *_UNSEEN, with_tail=False)
    pieces = []
    for event, element in etree.iterwalk(root, events=("start", "end")):
        pieces += ["" if element.tag in _INLINE else " ", (element.text if event == "start" else element.tail) or ""]
    return " ".join("".join(pieces).split())


def plain_text(cells: pl.Series, source: str) -> pl.Series:
    """Cells that hold HTML as text, and the others as they are."""
    cells = cells.fill_null("")
    tagged = cells.str.contains(_TAGGED)
    rows = (tagged | cells.str.contains(_ENTITY.pattern)).arg_true()
    texts = [
        strip_markup(cell, source) if has_tags else _ENTITY.sub(lambda entity: unescape(entity[0]), cell)
        for cell, has_tags in zip(cells.gather(rows), tagged.gather(rows), strict=True)
    ]
    return cells.scatter(rows, pl.Series(texts, dtype=pl.String))


def xml_elements(content: BinaryIO, path: str, tags: tuple[str, ...], remedy: str) -> Iterator[Any]:
    """The elements with these tags that lie in no other such, each freed once it has been read."""
    from lxml import etree

    parser = etree.XMLPullParser(tag=tags, resolve_entities=False, no_network=True)
    chunk = content.read(_XML_CHUNK).removeprefix(b"\xef\xbb\xbf").lstrip()
    if b"<!DOCTYPE" in re.split(rb"<\w", chunk, maxsplit=1)[0]:
        raise InputError(f"{path}: this kind of XML has no DOCTYPE, but this file has. {remedy}")
    try:
        while chunk:
            parser.feed(chunk.translate(None, _CONTROL))
            for _, element in parser.read_events():
                if next(element.iterancestors(*tags), None) is None:
                    yield element
                    element.clear()
                    while element.getparent() is not None and element.getprevious() is not None:
                        del element.getparent()[0]
            chunk = content.read(_XML_CHUNK)
        parser.close()
    except etree.XMLSyntaxError as error:
        raise InputError(
            f"{path}: the XML is truncated or damaged, or over the limit of 10 MB for a text or 256 for the depth "
            f"of tags ({error.msg}). {remedy}"
        ) from None
