"""Google Ad Manager key-values for each page.

Ad Manager allows a key 10 characters and a value 40, ignores case, and reserves most punctuation.
"""

import hashlib
import re
import unicodedata

import polars as pl

from matching.exports.tables import Contents, ExportTables
from matching.exports.text_files import as_json, spreadsheet_csv
from matching.serving.wording import counted

AD, CATEGORY, SEGMENT_AD = "am_ad", "am_cat", "am_seg_ad"
_LONGEST = 40
_MARK = 8


def value_for(name: str) -> str:
    """The name itself where it is allowed. Else its letters and a mark made from it, so that `A 1` is not `a-1`.

    It depends on nothing but the name: a line item targets the same value from night to night.
    """
    if re.fullmatch(rf"[a-z0-9][a-z0-9_-]{{0,{_LONGEST - 1}}}", name):
        return name
    letters = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode().lower()
    stem = "-".join(re.findall("[a-z0-9]+", letters))[: _LONGEST - _MARK - 1].rstrip("-")
    return f"{stem or 'x'}_{hashlib.sha256(name.encode()).hexdigest()[:_MARK]}"


def category_values(source: ExportTables) -> pl.DataFrame:
    return _pairs(source.categories, CATEGORY, pl.col("category"), pl.col("category"))


def _all_pairs(source: ExportTables) -> pl.DataFrame:
    ad = pl.col("ad_id")
    parts = [_pairs(source.served_ads, AD, ad, ad), category_values(source)]
    by_segment, name = source.served_to_segments.drop_nulls("page"), pl.format("{} for segment {}", ad, "segment")
    parts.append(_pairs(by_segment, SEGMENT_AD, pl.format("s{}_{}", "segment", ad), name))
    return pl.concat(parts).sort("page", maintain_order=True)


def contents(source: ExportTables) -> Contents:
    pairs = _all_pairs(source)
    return Contents(counted(pairs.height, "key-value"), pairs["page"])


def key_values(source: ExportTables) -> bytes:
    """Rows of (page, key, value, name), or for a .json file {page: {key: [values]}}."""
    pairs = _all_pairs(source)
    if source.extension != ".json":
        return spreadsheet_csv([pairs])
    pages: dict[str, dict[str, list[str]]] = {}
    for page, key, values in pairs.group_by("page", "key", maintain_order=True).agg("value").iter_rows():
        pages.setdefault(page, {})[key] = values
    return as_json(pages)


def _pairs(table: pl.DataFrame, key: str, text: pl.Expr, name: pl.Expr) -> pl.DataFrame:
    pairs = table.select("page", key=pl.lit(key), value=text, name=name)
    return pairs.with_columns(pl.col("value").replace({text: value_for(text) for text in pairs["value"].unique()}))
