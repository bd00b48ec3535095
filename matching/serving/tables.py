"""Parts of a finished run's tables, as `explain`, the report and the exports read them."""

from collections.abc import Sequence

import polars as pl

from matching.storage.runs import StoredRun


def rows_where(run: StoredRun, table: str, keep: pl.Expr, columns: Sequence[str] | None = None) -> pl.DataFrame:
    # Filtered texts still point into those of the whole file, and would keep them all. The way through Arrow copies.
    return pl.concat(pl.DataFrame(part.filter(keep).to_arrow()) for part in run.parts(table, columns))


def labels_hiding(segments: pl.DataFrame, pages: pl.Series) -> pl.DataFrame:
    """The `segments` table, with a plain label in place of each that names one of these pages."""
    typical = segments.select("segment", "label", page="top_pages").explode("page")
    revealing = typical.filter(
        pl.col("page").is_in(pages.implode()), pl.col("label").str.contains(pl.col("page"), literal=True)
    )
    reveals = pl.col("segment").is_in(revealing["segment"].implode())
    return segments.with_columns(label=pl.when(reveals).then(pl.format("Segment {}", "segment")).otherwise("label"))
