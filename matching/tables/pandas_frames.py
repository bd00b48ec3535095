"""A Python caller's pandas frame, as the table that its file would be."""

import pandas as pd
import pyarrow as pa

from matching.errors import InputError


def as_arrow(frame: pd.DataFrame, source: str) -> pa.Table:
    """A named index counts as columns."""
    if not isinstance(frame, pd.DataFrame):
        raise InputError(f"{source} is of type {type(frame).__name__}: give a pandas or Polars frame.")
    frame = frame.reset_index(drop=not any(frame.index.names) or frame.index.name in frame.columns)
    if frame.columns.has_duplicates:
        raise InputError(f"{source} has two columns {frame.columns[frame.columns.duplicated()][0]!r}. Drop one.")
    # Arrow takes one type in a column, and a spreadsheet's ids are often numbers and text mixed.
    mixed = [
        column
        for column in frame.select_dtypes("object", "string")
        if not frame[column].map(pd.api.types.is_list_like).any()
    ]
    return pa.Table.from_pandas(frame.astype(dict.fromkeys(mixed, "string")).rename(columns=str), preserve_index=False)
