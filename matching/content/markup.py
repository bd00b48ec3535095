"""Text from the scraps of HTML that content systems store and export."""

import html
import re

import polars as pl

# Prose may mention a <div>; markup closes its tags.
_TAGGED = r"(?i)</[a-z][a-z0-9]*\s*>|<(?:br|hr)\s*/?>|<img\s|<!--|^<p[ >]"
_ENTITY = re.compile(r"&#?\w{2,10};")
_UNSEEN = ("script", "noscript", "style", "template", "svg", "iframe")
_INLINE = frozenset({"a", "abbr", "b", "code", "em", "font", "i", "mark", "s", "small", "span", "strong", "u", "wbr"})


def strip_markup(markup: str) -> str:
    from lxml import etree

    root = etree.fromstring(markup.encode(), etree.HTMLParser(encoding="utf-8", remove_comments=True, huge_tree=True))
    if root is None:
        return ""
    etree.strip_elements(root, *_UNSEEN, with_tail=False)
    pieces = []
    for event, element in etree.iterwalk(root, events=("start", "end")):
        pieces += ["" if element.tag in _INLINE else " ", (element.text if event == "start" else element.tail) or ""]
    return " ".join("".join(pieces).split())


def plain_text(cells: pl.Series) -> pl.Series:
    """Cells that hold HTML as text, and the others as they are."""
    cells = cells.fill_null("")
    tagged = cells.str.contains(_TAGGED)
    rows = (tagged | cells.str.contains(_ENTITY.pattern)).arg_true()
    texts = [
        strip_markup(cell) if has_tags else _ENTITY.sub(lambda entity: html.unescape(entity[0]), cell)
        for cell, has_tags in zip(cells.gather(rows), tagged.gather(rows), strict=True)
    ]
    return cells.scatter(rows, pl.Series(texts, dtype=pl.String))
