"""Google Ad Manager key-values for each page.

Ad Manager allows a key 10 characters and a value 40, ignores case, and reserves most punctuation.
"""

import hashlib
import re
import unicodedata

import polars as pl

from matching.exports.tables import Contents, ExportTables
from matching.exports.text_files import as_json, spreadsheet_csv
from matching.ranking.exclusions import MARKED_UNSAFE
from matching.safety.risks import OWN_WORDS, RISKS, UNREAD
from matching.serving.wording import counted

AD, CATEGORY, SEGMENT_AD, RISK = "am_ad", "am_cat", "am_seg_ad", "am_risk"
NO_RISK = "none"
_RISK_NAMES = {name: risk.name for name, risk in RISKS.items()} | {
    NO_RISK: "Read, and found safe",
    UNREAD: "Could not be read",
    OWN_WORDS: "Has one of the site's unsafe words",
    MARKED_UNSAFE: "Marked unsafe by an editor",
}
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


def risk_values(source: ExportTables) -> pl.DataFrame:
    """Of every page that may be named. `--allow` hides no risk: it speaks for the run's ads, not for all line items."""
    found = source.run.frame("pages", ["page", "has_text", "risks"]).rename({"risks": "found"})
    pages = source.standings.join(found, on="page").filter(~pl.col("closed"))
    pages = pages.join(source.run.frame("unassigned").filter(reason="blocklist"), on="page", how="anti")
    risks = pl.concat_list("risks", "found", pl.when(~pl.col("has_text")).then(pl.lit(UNREAD))).list.drop_nulls()
    is_safe = pl.col("vouched") | (risks.list.len() == 0)
    values = pages.select("page", risk=pl.when(is_safe).then(pl.lit([NO_RISK])).otherwise(risks)).explode("risk")
    risk = pl.col("risk")
    return _pairs(values.unique().sort("page", "risk"), RISK, risk, risk.replace(_RISK_NAMES))


def _all_pairs(source: ExportTables) -> pl.DataFrame:
    ad = pl.col("ad_id")
    parts = [_pairs(source.served_ads, AD, ad, ad), category_values(source), risk_values(source)]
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
