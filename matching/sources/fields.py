"""Columns that ads, pages and labels share: categories, slot sizes and addresses."""

import polars as pl

from matching.tables.cells import Cells
from matching.tables.columns import Column

AD_ID = ("id", "ad", "creative id", "ad identifier")
CATEGORY = ("categories", "category path", "iab category", "topic", "section")
PAGE_URL = ("page url", "page", "address", "permalink", "link", "canonical url", "loc", "uri", "page path", "path")

_SIZE = r"(?i)(\d+)\s*(?:px)?\s*(?:[x×*]|by)\s*(\d+)\s*(?:px)?"
_ANY_SIZE = r"(?i)^(?:any|all|fluid|responsive|native|n/?a|none|-+)$"


def size_column(name: str) -> Column:
    return Column(
        name, "list", ("size", "sizes", "ad size", "ad sizes", "creative size", "creative sizes", "slot sizes")
    )


def category_path(path: pl.Expr) -> pl.Expr:
    """`Sports>Golf` and `Sports / Golf` are `Sports > Golf`. A bare slash is part of a name: `Action/Adventure`."""
    rooted = pl.when(path.str.starts_with("/")).then(path.str.replace_all("/", ">")).otherwise(path)
    spaced = rooted.str.replace_all(r"(?:\s*(?:-?>|&gt;|[›»→\\]|::|\s/\s)\s*)+", " > ")
    return spaced.str.normalize("NFC").str.replace_all(r"\s+", " ").str.strip_chars(" >").replace("", None)


def category_paths(paths: pl.Expr) -> pl.Expr:
    return paths.list.eval(category_path(pl.element()).drop_nulls()).list.unique(maintain_order=True)


def slot_sizes(cells: Cells) -> pl.Series:
    """Lists of sizes, each spelt `300x250`. The list is empty where any size will do."""
    item = pl.element()
    odd = cells.values.list.eval(~item.str.contains(_ANY_SIZE) & ~item.str.contains(rf"^(?:\D*{_SIZE})+\D*$"))
    shown = Cells(cells.values.list.join(", "), cells.rows, cells.source)
    shown.refuse(odd.list.any(), "is not a size. Write it like 300x250, and several like 300x250, 728x90.")
    fixed = shown.values.set(cells.values.list.eval(item.str.contains(r"(?i)^(?:any|all)$")).list.any(), "")
    return fixed.str.extract_all(_SIZE).list.eval(item.str.replace(_SIZE, "${1}x${2}")).list.unique(maintain_order=True)
