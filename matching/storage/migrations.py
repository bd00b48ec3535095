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


def with_format_1_risks(pages: pl.DataFrame, unassigned: pl.DataFrame | None) -> pl.DataFrame:
    """Format 1 told a page's risks only in `unassigned`, as in `crime: stabbed, police; death: died`."""
    if unassigned is None:
        unassigned = pl.DataFrame(schema=dict.fromkeys(["page", "reason", "detail"], pl.String))
    found = unassigned.filter(reason="brand_safety").select("page", pl.col("detail").str.split("; ")).explode("detail")
    risk, evidence = (pl.col("detail").str.splitn(": ", 2).struct[part] for part in (0, 1))
    found = found.select("page", risk=risk, probability=1.0, evidence=evidence)
    by_page = found.group_by("page").agg(risks="risk", risk_evidence=pl.struct("risk", "probability", "evidence"))
    judged = pages.join(by_page, on="page", how="left", maintain_order="left")
    return judged.with_columns(pl.col("risks", "risk_evidence").fill_null([]))
