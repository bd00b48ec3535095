"""How the tables of a format-1 run are read. The files are never rewritten."""

import polars as pl

ADDED_COLUMNS: dict[str, list[pl.Expr]] = {
    "pages": [pl.lit(None, pl.String).alias("variant_of")],
}
"""For each table, the columns that it may lack, from those that it has. Each may use the ones before it."""


def from_format_1(table: str, part: pl.DataFrame) -> pl.DataFrame:
    for column in ADDED_COLUMNS.get(table, ()):
        if column.meta.output_name() not in part.columns:
            part = part.with_columns(column)
    return part
