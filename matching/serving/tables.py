"""Parts of a finished run's tables, as `explain`, the report and the exports read them."""

from collections.abc import Sequence

import polars as pl

from matching.storage.runs import StoredRun


def rows_where(run: StoredRun, table: str, keep: pl.Expr, columns: Sequence[str] | None = None) -> pl.DataFrame:
    # Filtered texts still point into those of the whole file, and would keep them all. The way through Arrow copies.
    return pl.concat(pl.DataFrame(part.filter(keep).to_arrow()) for part in run.batches(table, columns))


def labels_hiding(segments: pl.DataFrame, pages: pl.Series) -> pl.DataFrame:
    """The `segments` table, with a plain label in place of each that names one of these pages."""
    typical = segments.select("segment", "label", page="top_pages").explode("page")
    revealing = typical.filter(
        pl.col("page").is_in(pages.implode()), pl.col("label").str.contains(pl.col("page"), literal=True)
    )
    reveals = pl.col("segment").is_in(revealing["segment"].implode())
    return segments.with_columns(label=pl.when(reveals).then(pl.format("Segment {}", "segment")).otherwise("label"))


def served_shares(run: StoredRun, keep: pl.Expr | None = None) -> pl.DataFrame:
    """(page, ad_id, share, score, served_as, until, views) from `allocations`.

    A run of format 1 may have planned only some pages, or none. The others show their first ad.
    """
    keep, columns = (
        pl.lit(True) if keep is None else keep,
        ["page", "ad_id", "share", "score", "served_as", "until", "views"],
    )
    planned = [rows_where(run, "allocations", keep, columns)] if run.has("allocations") else []
    if run.has("campaigns"):
        return planned[0]
    first = rows_where(run, "assignments", keep & (pl.col("rank") == 1), ["page", "rank", "ad_id", "score", "fallback"])
    for part in run.parts("allocations", ["page"]) if planned else ():
        first = first.join(part, on="page", how="anti")
    served_as = pl.when("fallback").then(pl.lit("house")).otherwise(pl.lit("open"))
    first = first.with_columns(
        share=1.0, served_as=served_as, until=pl.lit(None, pl.Date), views=pl.lit(None, pl.Float64)
    )
    return pl.concat([*planned, first.select(columns)], how="vertical_relaxed")
