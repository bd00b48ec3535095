"""Brand safety: finding the pages that are about death, disaster, crime, hate or sex."""

from functools import cache
from importlib.resources import files as package_files

import polars as pl

from matching.ranking.phrases import page_wording, phrases_in, spaced


def harms_in(pages: pl.DataFrame) -> pl.DataFrame:
    """(row, harm, words) for each harm that a page is about."""
    terms = _terms()
    wording = page_wording(pages)
    length = wording.str.count_matches(" ", literal=True).to_frame("length").with_row_index("row")
    found = phrases_in(wording, terms["phrase"]).unique().join(terms, on="phrase")
    evidence = found.group_by("row", "harm").agg(
        pl.col("weight").sum(), words=pl.col("phrase").str.strip_chars().sort()
    )
    return (
        evidence.join(length, on="row")
        .filter(pl.col("weight") >= 0.9 * pl.col("length") ** 0.4)
        .select("row", "harm", "words")
    )


@cache
def _terms() -> pl.DataFrame:
    text = (package_files("matching.ranking") / "data" / "harms.tsv").read_bytes()
    table = pl.read_csv(text, separator="\t", quote_char=None).with_columns(pl.col("phrases").str.split(", "))
    table = table.explode("phrases")
    return table.select("harm", "weight", phrase=spaced(table["phrases"]))
