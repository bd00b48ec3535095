"""Text files in the encodings that spreadsheets and editors save, and CSV and its kin in batches.

Polars' and Arrow's own readers pad short rows or read on past an unclosed quote.
"""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, islice
from typing import BinaryIO, TextIO

import polars as pl
import pyarrow as pa

from matching.errors import InputError
from matching.tables.columns import HEADER_ROWS, ROW, Column, find_header, named_places

MAX_LINE = 16_000_000
_BLOCK = 4 << 20
_SAMPLE = 4 << 20
_READ = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
# Offered to chardet only so that it can tell them from the above. Windows-1250, -1251 and -1253 cannot be, since it
# takes a short Western table for them; the two Cyrillic ones here catch most such text. See benchmarks/decoding.py.
_REFUSED = ("cp1254", "cp1256", "kz1048", "koi8-r", "cp874", "cp932", "cp949", "gb18030", "big5hkscs")


@contextmanager
def open_text(content: BinaryIO, path: str) -> Iterator[TextIO]:
    """A stream of bytes that can be rewound, as text, with every kind of line end read as a newline."""
    import chardet

    encoding = chardet.detect(
        content.read(_SAMPLE + 1),
        max_bytes=_SAMPLE,
        include_encodings=_READ + _REFUSED,
        no_match_encoding=None,
        compat_names=False,
    )["encoding"]
    if encoding not in _READ:
        raise InputError(
            f"{path}: this is not text in UTF-8, UTF-16 or Windows-1252. "
            'Check the path, or save the file as UTF-8 ("CSV UTF-8" in Excel).'
        )
    content.seek(0)
    try:
        yield io.TextIOWrapper(content, "utf-8" if encoding == "ascii" else encoding)  # accents may follow the sample
    except UnicodeDecodeError as error:
        near = error.object[max(error.start - 30, 0) : error.end + 10].decode(error.encoding, "replace")
        raise InputError(
            f"{path}: a byte near {near!r} is not in the encoding of the rest. Save the whole file as UTF-8."
        ) from None


def read_line(text: TextIO, path: str) -> str:
    line = text.readline(MAX_LINE)
    if len(line) == MAX_LINE:
        raise InputError(f"{path}: a line is longer than the limit of {MAX_LINE:,} characters. Is this a table?")
    return line


def read_block(text: TextIO, path: str) -> str:
    """A few megabytes of whole lines; empty at the end."""
    return text.read(_BLOCK) + read_line(text, path)


_SEPARATORS = ",\t;|^~\x1f\x01"
_DECLARED = re.compile(r'"?sep=(.)', re.IGNORECASE)
_CELLS = pl.col("cells")


def read_delimited(block: str, text: TextIO, path: str, columns: Sequence[Column]) -> Iterator[pl.DataFrame]:
    """The rows below the header, as text under the user's own names. `block` is what has been read of `text`."""
    separator, above, header = _layout(block, columns)
    places = named_places(header, path)
    widths = range(max(places.values(), default=0) + 1, len(header) + 1)  # a row may lack columns that have no name
    row = 1
    while block:
        records = _split(block, text, separator, path, row)
        frame = pl.DataFrame({"cells": records}).with_row_index(ROW, row).filter(pl.col(ROW) > above + 1)
        frame = frame.filter(_CELLS.list.join("").str.contains(r"[^\s\x1a]"))
        if row == 1 and frame.height and (frame["cells"].list.len() == len(header) + 1).all():
            widths = range(len(header) + 1, len(header) + 2)  # every row may end with a separator
        _refuse_ragged(frame, widths, len(header), separator, path)
        frame = frame.select(*(_CELLS.list.get(place).alias(name) for name, place in places.items()), ROW)
        yield _without_headers(frame)
        row += len(records)
        block = read_block(text, path)


def _without_headers(frame: pl.DataFrame) -> pl.DataFrame:
    """Files that were joined end to end repeat their header."""
    first = frame.get_columns()[:-1][:3]
    same = [cells.str.strip_chars("\ufeff ").eq_missing(cells.name.strip()).alias("same") for cells in first]
    return frame.filter(~pl.all_horizontal(same)) if len(same) > 1 else frame


def _layout(block: str, columns: Sequence[Column]) -> tuple[str, int, list[str]]:
    """The separator, the number of rows above the header, and the header."""
    declared = _DECLARED.match(block)
    layouts = []
    for separator in declared[1] if declared else _SEPARATORS:
        lines = islice(io.StringIO(block[: 1 << 20]), HEADER_ROWS * 10)
        rows = list(islice(csv.reader(lines, delimiter=separator, skipinitialspace=True), HEADER_ROWS))
        if declared:
            rows[0] = []
        index, named = find_header(rows, columns)
        header = rows[index]
        alike = sum(len(row) == len(header) > 1 for row in rows[index:])
        layouts.append(((named, alike, len(header)), (separator, index, header or [""])))
    return max(layouts, key=lambda layout: layout[0])[1]


def _split(block: str, text: TextIO, separator: str, path: str, first_row: int) -> pl.Series:
    """The cells of each row that starts in `block`. A quoted cell may read on in `text`."""
    if '"' not in block:
        return pl.Series([block.removesuffix("\n")]).str.split("\n").explode().str.split(separator)
    lines = io.StringIO(block).readlines()
    rest = iter(lambda: read_line(text, path), "")
    reader = csv.reader(chain(lines, rest), delimiter=separator, skipinitialspace=True, strict=True)
    records = []
    while (start := reader.line_num) < len(lines):
        try:
            records.append(next(reader))
        except csv.Error:
            # `"Best" shoes`, typed with no thought of CSV, is plain if no quote reaches past its own cell.
            cells = lines[start].removesuffix("\n").split(separator)
            if reader.line_num > start + 1 or any(cell.count('"') % 2 for cell in cells):
                raise InputError(
                    f"{path}, row {first_row + len(records)}: a quote is not closed where its cell ends, in "
                    f'{lines[start].strip()[:80]!r}. Close it, and write a quote inside a quoted cell as "".'
                ) from None
            records.append(
                [cell[1:-1].replace('""', '"') if re.fullmatch('"([^"]|"")*"', cell) else cell for cell in cells]
            )
    return pl.Series(pa.array(records, pa.large_list(pa.large_string())))


def _refuse_ragged(frame: pl.DataFrame, widths: range, expected: int, separator: str, path: str) -> None:
    width = _CELLS.list.len()
    spills = (width > expected) & (_CELLS.list.last().str.strip_chars() != "")
    ragged = frame.filter(~width.is_between(widths[0], widths[-1]) | spills)
    if ragged.height:
        row, cells = ragged.select(ROW, "cells").row(0)
        fix = (
            f"Put quotes around a cell that holds {separator!r}."
            if len(cells) > expected
            else "Add the missing cells, even if empty, or delete the row if it is a note or a total."
        )
        raise InputError(
            f"{path}, row {row}: {len(cells)} cells where the header has {expected}, "
            f"in {separator.join(cells)[:80]!r}. {fix}"
        )
