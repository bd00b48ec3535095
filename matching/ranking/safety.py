"""Brand safety: finding the pages that are about death, disaster, crime, hate or sex.

`data/harms.tsv` holds the evidence. A term weighs 3 if it is nearly always meant literally, 2 if mostly, and 1 if it
only supports others; spellings joined by `/` are one term. An `idiom` hides the terms within it. `harmless` words, of
fiction, games, cooking or advice, raise what it takes to call a page unsafe, and so does the page's length. However
often it is used, one term of weight 2 does not decide without three weak ones: that is how a figure of speech looks.
"""

from functools import cache
from importlib.resources import files as package_files

import polars as pl

from matching.ranking.phrases import page_wording, phrases_in, spaced

_LITERAL = 3
_WORDS_SHOWN = 5
_WEIGHT, _POINTS = pl.col("weight"), pl.col("points")
# 3 points for a headline, 5 for 100 words, 13 for 1,000; and up to twice as many among harmless words.
_NEEDED = (0.8 * pl.col("length") ** 0.4).clip(_LITERAL) * (1 + 0.2 * pl.col("harmless").fill_null(0).clip(0, 5))


def harms_in(pages: pl.DataFrame) -> pl.DataFrame:
    """(row, harm, words) for each harm that a page is about, with the terms that say so."""
    wording = page_wording(pages)
    lengths = (wording.str.count_matches(" ", literal=True) / 2).to_frame("length").with_row_index("row")
    found = _terms_in(wording)
    harmless = found.filter(harm="harmless").group_by("row").agg(harmless=pl.len())
    in_title = _terms_in(spaced(pages["title"])).filter(weight=_LITERAL).select("row", "harm", "term", factor=2.0)
    repeated = pl.when(pl.col("uses") > 1, _WEIGHT > 1).then(1.5).otherwise(1)
    harmful = (
        found.filter(~pl.col("harm").is_in(["harmless", "idiom"]))
        .join(in_title, on=["row", "harm", "term"], how="left")
        .with_columns(points=_WEIGHT * pl.col("factor").fill_null(repeated))
    )
    judged = _evidence(harmful).join(lengths, on="row").join(harmless, on="row", how="left")
    return judged.filter(_POINTS >= _NEEDED, pl.max_horizontal("telling", "weak") >= _LITERAL).select(
        "row", "harm", "words"
    )


def _evidence(harmful: pl.DataFrame) -> pl.DataFrame:
    """(row, harm, points, words). Weak terms at most double the strong ones, and other harms' terms count half."""
    distinct = harmful.group_by("row", "phrase").agg(_POINTS.max(), _WEIGHT.max())
    of_page = distinct.group_by("row").agg(total=_POINTS.sum(), telling=_WEIGHT.filter(_WEIGHT > 1).sum())
    of_harm = harmful.group_by("row", "harm").agg(
        strong=_POINTS.filter(_WEIGHT > 1).sum(),
        weak=_POINTS.filter(_WEIGHT == 1).sum(),
        words=pl.col("phrase")
        .sort_by(-_POINTS, "phrase")
        .head(_WORDS_SHOWN)
        .str.strip_chars()
        .str.replace_all(" +", " "),
    )
    own = pl.col("strong") + pl.min_horizontal("strong", "weak")
    others = pl.col("total") - pl.col("strong") - pl.col("weak")
    return of_harm.join(of_page, on="row").with_columns(points=own + pl.min_horizontal(own, others) / 2)


def _terms_in(wording: pl.Series) -> pl.DataFrame:
    """(row, harm, term, weight, phrase, uses)."""
    found = phrases_in(wording, _lexicon()["phrase"], longest_only=True).join(_lexicon(), on="phrase")
    return found.group_by("row", "harm", "term", "weight").agg(pl.col("phrase").min(), uses=pl.len())


@cache
def _lexicon() -> pl.DataFrame:
    """(harm, weight, term, phrase), with a row for each spelling."""
    text = (package_files("matching.ranking") / "data" / "harms.tsv").read_bytes()
    table = pl.read_csv(text, separator="\t", quote_char=None)
    terms = table.select("harm", "weight", term=pl.col("terms").str.split(", ")).explode("term")
    spellings = terms.with_columns(phrase=pl.col("term").str.split("/")).explode("phrase")
    return spellings.with_columns(phrase=spaced(spellings["phrase"]))
