"""What sets a segment apart from the other users."""

import polars as pl

EXCESS = pl.col("inside") - pl.col("outside")


def contrasted(counts: pl.DataFrame, item: str, count: str, totals: dict[int, int]) -> pl.DataFrame:
    """Adds `inside`, a row's count as a share of its segment's total, and `outside`, the same for all the others."""
    total = pl.col("segment").replace_strict(totals, return_dtype=pl.Int64)
    elsewhere = pl.col(count).sum().over(item) - pl.col(count)
    return counts.with_columns(
        inside=pl.col(count) / total, outside=elsewhere / (sum(totals.values()) - total).clip(lower_bound=1)
    )
