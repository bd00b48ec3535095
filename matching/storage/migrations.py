"""How the tables of a format-1 run are read. The files are never rewritten."""

import polars as pl

_NO_TEXTS = pl.lit([], pl.List(pl.String))
_PLACED_BY = pl.when("fallback").then(pl.lit("house")).otherwise(pl.lit("relevance")).alias("placed_by")

ADDED_COLUMNS: dict[str, list[pl.Expr]] = {
    "ads": [
        *(_NO_TEXTS.alias(name) for name in ("target_pages", "target_categories", "target_keywords", "accepts")),
        pl.lit("standard").alias("priority"),
    ],
    "allocations": [
        pl.lit("paced").alias("served_as"),
        pl.lit(None, pl.Date).alias("until"),
        (pl.col("impressions") / pl.col("days") / pl.col("share")).alias("views"),
    ],
    "assignments": [pl.lit(None, pl.Float64).alias("sim_product"), _PLACED_BY],
    "candidates": [_PLACED_BY],
    "pages": [
        pl.lit(False).alias("noindex"),
        pl.lit(None, pl.String).alias("variant_of"),
        pl.lit(None, pl.String).alias("article_text"),
    ],
}
"""For each table, the columns that it may lack, from those that it has. Each may use the ones before it."""


def from_format_1(table: str, part: pl.DataFrame) -> pl.DataFrame:
    for column in ADDED_COLUMNS.get(table, ()):
        if column.meta.output_name() not in part.columns:
            part = part.with_columns(column)
    return part
