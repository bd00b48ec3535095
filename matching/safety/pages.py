"""A run's pages with their risks. They are found once, when the pages are classified, and travel as two columns.

`risks` names those that reach the threshold, whatever is allowed. `risk_evidence` holds the rows of `page_risks`.
"""

from collections.abc import Sequence

import polars as pl

from matching.content.keywords import keywords_in
from matching.content.model import ContentModel
from matching.content.pages import ClassifiedPages, as_articles, classify_pages, visible_text
from matching.content.vectors import blocks
from matching.safety.classifier import TERMS_SHOWN, builtin_classifier
from matching.safety.risks import OWN_WORDS, UNREAD
from matching.sources.pages import url_pages
from matching.urls import url_words

THRESHOLD = 0.25
"""An ad beside a grim story costs more than an empty slot, so a page is kept clear well below even odds."""
_MOST_CHARACTERS = 20_000
_PAGES_AT_ONCE = 4_000


def judge_pages(model: ContentModel, pages: pl.DataFrame, unsafe_words: Sequence[str] = ()) -> ClassifiedPages:
    """The pages of `with_traffic`, with their categories and their risks."""
    return classify_pages(model, with_risks(pages, unsafe_words))


def with_risks(pages: pl.DataFrame, unsafe_words: Sequence[str] = ()) -> pl.DataFrame:
    """A variant has the risks of its article, and those of its own address."""
    found = _risks_in(pages, unsafe_words)
    if len(variants := (as_articles(pages)["page"] != pages["page"]).arg_true()):
        own = _risks_in(url_pages(pages["page"].gather(variants)).with_columns(has_text=False), unsafe_words)
        found = pl.concat([found, own.with_columns(row=variants.gather(own["row"]))])
    found = found.sort("row", "risk", -pl.col("probability"), maintain_order=True)
    by_page = (
        found.unique(["row", "risk"], keep="first", maintain_order=True)
        .group_by("row")
        .agg(
            risks=pl.col("risk").filter(pl.col("probability") >= THRESHOLD),
            risk_evidence=pl.struct("risk", "probability", "evidence"),
        )
    )
    judged = pages.with_row_index("row").join(by_page, on="row", how="left", maintain_order="left")
    return judged.drop("row").with_columns(pl.col("risks", "risk_evidence").fill_null([]))


def risk_table(pages: pl.DataFrame) -> pl.DataFrame:
    """`page_risks`: (page, risk, probability, evidence)."""
    return pages.select("page", "risk_evidence").explode("risk_evidence").drop_nulls().unnest("risk_evidence")


def risk_detail(pages: pl.DataFrame, excused: Sequence[str]) -> pl.Series:
    """For each page, its risks that are not `excused`, as in `crime: stabbed, police; death: died`; or null."""
    found = pages.select("risks", "risk_evidence").with_row_index("row").filter(pl.col("risks").list.len() > 0)
    found = found.explode("risk_evidence").unnest("risk_evidence")
    found = found.filter(pl.col("risks").list.contains(pl.col("risk")), ~pl.col("risk").is_in(excused))
    details = found.group_by("row").agg(detail=pl.format("{}: {}", "risk", "evidence").str.join("; "))
    return pl.repeat(None, len(pages), dtype=pl.String, eager=True).scatter(details["row"], details["detail"])


def _risks_in(pages: pl.DataFrame, unsafe_words: Sequence[str]) -> pl.DataFrame:
    """(row, risk, probability, evidence). An address alone is judged as well as it can be, and is never `unread`."""
    shown = as_articles(pages)
    address = pl.when(pl.col("url").is_not_null()).then(url_words(shown["page"]))
    title, text = pl.col("title").str.head(_MOST_CHARACTERS), pl.col("text").str.head(_MOST_CHARACTERS)
    texts = shown.select(title, text=pl.concat_str(title, address, text, separator=" ", ignore_nulls=True))
    found = pl.concat(
        builtin_classifier().risks_in(*texts[rows]).with_columns(pl.col("row") + rows.start)
        for rows in blocks(len(texts), _PAGES_AT_ONCE)
    )
    found = found.filter((pl.col("risk") != UNREAD) | pages["has_text"].gather(found["row"]))
    if not unsafe_words:
        return found
    own = keywords_in(visible_text(pages), pl.Series(unsafe_words)).group_by("row")
    words = pl.col("term").sort().head(TERMS_SHOWN).str.join(", ")
    return pl.concat([found, own.agg(risk=pl.lit(OWN_WORDS), probability=pl.lit(1.0), evidence=words)])
