"""Some rows of a table that may be too large to hold."""

from collections.abc import Sequence

import polars as pl

from matching.storage.runs import StoredRun


def rows_where(run: StoredRun, table: str, keep: pl.Expr, columns: Sequence[str] | None = None) -> pl.DataFrame:
    # Filtered texts still point into those of the whole file, and would keep them all. The way through Arrow copies.
    return pl.concat(pl.DataFrame(part.filter(keep).to_arrow()) for part in run.parts(table, columns))
