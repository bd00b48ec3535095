"""The one reader of users' tables: any format, under any spelling of the header, to a typed frame."""

import os
import re
from collections.abc import Iterator, Sequence

import polars as pl

from matching.errors import InputError, Mistakes
from matching.storage.files import FileSystem, find_inputs
from matching.tables.cells import READERS, Cells
from matching.tables.columns import ROW, Column, match_header, plain_name, spellings
from matching.tables.formats import read_batches

__all__ = ["Column", "conform", "read_cells", "read_table", "readable_columns", "stream_table", "table_files"]

MAX_TABLE_BYTES = 8 << 30
_TOTAL = re.compile(r"(?i)(?:grand )?(?:totals?|sum|gesamt|summe|totale|totaal):?")
_FIGURE = re.compile(r"[\W\d]+")


def read_table(files: FileSystem, path: str, columns: Sequence[Column], keep_others: bool = False) -> pl.DataFrame:
    """A file, or every file of a folder or glob, as `conform` gives it."""
    parts = [
        conform(read_cells(files, part, columns, keep_others), columns, part, keep_others)
        for part in table_files(files, path)
    ]
    return pl.concat(parts, how="diagonal_relaxed")


def stream_table(files: FileSystem, path: str, columns: Sequence[Column]) -> Iterator[pl.DataFrame]:
    """One file in batches of some megabytes. Each batch decides the spelling of its numbers and dates alone."""
    for batch in read_batches(files, path, columns):
        yield conform(without_total(batch), columns, path)


def conform(frame: pl.DataFrame, columns: Sequence[Column], source: str, keep_others: bool = False) -> pl.DataFrame:
    """Every declared column, typed, and `row`: the row's number as the user sees it. Empty rows are dropped.

    An empty cell, and each cell of an absent column, is null, or in a list column an empty list. Other columns, if
    kept, have the user's names and the types that they came with, which for CSV is text. The mistakes of all
    columns are reported together.
    """
    with Mistakes() as mistakes:
        return readable_columns(frame, columns, source, mistakes, keep_others)


def readable_columns(
    frame: pl.DataFrame, columns: Sequence[Column], source: str, mistakes: Mistakes, keep_others: bool = False
) -> pl.DataFrame:
    """`conform` for a reader with checks of its own. A column with a bad cell is left out, and added to `mistakes`."""
    found = match_header(frame.columns, columns, source)
    if ROW not in frame.columns:
        frame = frame.with_row_index(ROW, 1)
    frame = frame.filter(pl.any_horizontal(False, *(_has_value(frame[name]) for name in frame.columns if name != ROW)))
    rows = frame[ROW].cast(pl.Int64).alias("row")
    absent = pl.repeat(None, frame.height, dtype=pl.String, eager=True)
    typed = {}
    for column in columns:
        alike = (other.name for other in columns if other != column and other.kind == column.kind)
        peers = tuple(frame[found[name]] for name in alike if name in found)
        values = frame[found[column.name]] if column.name in found else absent
        if (read := mistakes.attempt(READERS[column.kind], Cells(values, rows, source, peers))) is not None:
            typed[column.name] = read
    for name in frame.columns if keep_others else ():
        if name.strip() and name != ROW and name not in found.values():
            kept = name.strip()
            while kept in typed or kept == "row":
                kept += "_"
            typed[kept] = frame[name].alias("text").replace("", None) if frame[name].dtype == pl.String else frame[name]
    return pl.DataFrame({**typed, "row": rows})


def read_cells(files: FileSystem, path: str, columns: Sequence[Column], keep_others: bool = True) -> pl.DataFrame:
    """One file, not yet typed, for a reader that must see the header before it knows what to `conform` it to."""
    known = spellings(columns)
    batches, size = [], 0
    for batch in read_batches(files, path, columns):
        if not keep_others:
            match_header(batch.columns, columns, path)  # while the message can still show all names
            batch = batch.drop(name for name in batch.columns if name != ROW and plain_name(name) not in known)
        batches.append(batch)
        size += int(batch.estimated_size())
        if size > MAX_TABLE_BYTES:
            raise InputError(
                f"{path}: unpacked, this is over the limit of 8 GB for a table. Leave out rows or columns."
            )
    return without_total(pl.concat(batches, how="diagonal_relaxed"))


def table_files(files: FileSystem, path: str) -> list[str]:
    """The parts of a table, without the markers that Spark, and the lock files that Excel, leave beside them."""
    paths = [found.path for found in find_inputs(files, [path])]
    return [part for part in paths if not os.path.basename(part).startswith(("_", "~$"))] or paths


def without_total(frame: pl.DataFrame) -> pl.DataFrame:
    """Without a last row that says `Total`, and otherwise holds only figures."""
    if frame.is_empty():
        return frame
    last = [str(cell).strip() for name, cell in frame.row(-1, named=True).items() if name != ROW and cell is not None]
    words = [cell for cell in last if cell and not _FIGURE.fullmatch(cell)]
    return frame.head(-1) if len(words) == 1 and _TOTAL.fullmatch(words[0]) else frame


def _has_value(values: pl.Series) -> pl.Series:
    values = values.alias("filled")  # Polars takes a name such as `^a$` for a pattern
    return values.str.contains(r"\S").fill_null(False) if values.dtype == pl.String else values.is_not_null()
