"""Text files in the encodings that spreadsheets and editors save, and CSV and its kin in batches.

Polars' and Arrow's own readers pad short rows or read on past an unclosed quote.
"""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import islice
from typing import BinaryIO, TextIO

import polars as pl
import pyarrow as pa

from matching.errors import InputError
from matching.tables.columns import HEADER_ROWS, ROW, Column, find_header, named_places

MAX_LINE = 16_000_000
_BLOCK = 4 << 20
_SAMPLE = 4 << 20
_UNICODE = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
_WESTERN = "cp1252"
# Offered to chardet only so that it can tell them from the above.
_REFUSED = (
    *("cp1250", "cp1251", "cp1253", "cp1254", "cp1255", "cp1256", "cp1257", "kz1048", "koi8-r"),
    *("cp874", "cp932", "cp949", "gb18030", "big5hkscs"),
)
# chardet narrowly takes some Western tables for another code page, most of all those with few kinds of accent.
_MARGIN, _MARGIN_IF_FEW, _FEW_ACCENTS = 1.2, 2, 3
_ASCII_LINES = re.compile(rb"(?<=\n)(?:[\x01-\t\x0b-\x7f]*+\n)++")  # chardet weighs only its first 16 KB
# How UTF-8's accents, quotes and other scripts look in a file that is not all UTF-8. Western text next to never does.
_UTF_8 = re.compile(
    rb"[\xc2-\xc5][\x80-\xbf]|\xe2[\x80-\x84][\x80-\xbf]|(?:[\xc6-\xdf][\x80-\xbf]|[\xe0-\xef][\x80-\xbf]{2}){2}"
)
_SEPARATORS = ",\t;|^~\x1f\x01"
_DECLARED = re.compile(r'"?sep=(.)', re.IGNORECASE)
_QUOTED = re.compile(r'"(?:[^"]|"")*+"')
_CELLS = pl.col("cells")

csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE))


@contextmanager
def open_text(content: BinaryIO, path: str) -> Iterator[TextIO]:
    """A stream of bytes that can be rewound, as text, with every kind of line end read as a newline."""
    encoding = _encoding(content.read(_SAMPLE), path)
    content.seek(0)
    try:
        yield io.TextIOWrapper(content, encoding)
    except UnicodeDecodeError as error:
        near = error.object[max(error.start - 30, 0) : error.end + 10].decode(error.encoding, "replace")
        raise InputError(
            f"{path}: a byte near {near!r} is not in the encoding of the rest. Save the whole file as UTF-8."
        ) from None


def _encoding(start: bytes, path: str) -> str:
    import chardet

    sample = _ASCII_LINES.sub(b"", start)
    guesses = chardet.detect_all(
        sample,
        ignore_threshold=True,
        max_bytes=_SAMPLE,
        include_encodings=(*_UNICODE, _WESTERN, *_REFUSED),
        no_match_encoding=None,
        compat_names=False,
    )
    best, likelihood = guesses[0]["encoding"], {guess["encoding"]: guess["confidence"] for guess in guesses}
    if best == "ascii" or (best not in _UNICODE and _UTF_8.search(sample)):
        return "utf-8"  # which names the stray byte, if there is one
    if best in _UNICODE:
        return str(best)
    margin = _MARGIN if sum(byte in sample for byte in range(0xC0, 0x100)) > _FEW_ACCENTS else _MARGIN_IF_FEW
    if best and (
        likelihood.get(_WESTERN, -1) * margin >= likelihood[best]
        or sample.decode(best, "replace") == sample.decode(_WESTERN, "replace")
    ):
        return _WESTERN
    raise InputError(
        f"{path}: this is not text in UTF-8, UTF-16 or Windows-1252. "
        'Check the path, or save the file as UTF-8 ("CSV UTF-8" in Excel).'
    )


def read_line(text: TextIO, path: str) -> str:
    line = text.readline(MAX_LINE)
    if len(line) == MAX_LINE:
        raise InputError(f"{path}: a line is longer than the limit of {MAX_LINE:,} characters. Is this a table?")
    return line


def read_block(text: TextIO, path: str) -> str:
    """A few megabytes of whole lines; empty at the end."""
    return text.read(_BLOCK) + read_line(text, path)


def read_delimited(block: str, text: TextIO, path: str, columns: Sequence[Column]) -> Iterator[pl.DataFrame]:
    """The rows below the header, as text under the user's own names. `block` is what has been read of `text`."""
    separator, above, header = _layout(block, columns)
    places = named_places(header, path)
    widths = range(max(places.values(), default=0) + 1, len(header) + 1)  # a row may lack columns that have no name
    row = 1
    while block:
        records = _split(block, text, separator, len(header), path, row)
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


def _split(block: str, text: TextIO, separator: str, width: int, path: str, first_row: int) -> pl.Series:
    """The cells of each row that starts in `block`. A quoted cell may read on in `text`."""
    if '"' not in block:
        return pl.Series([block.removesuffix("\n")]).str.split("\n").explode().str.split(separator)
    lines, place = io.StringIO(block).readlines(), 0

    def next_line() -> str:
        nonlocal place
        if place == len(lines) and (line := read_line(text, path)):
            lines.append(line)
        place += 1
        return lines[place - 1] if place <= len(lines) else ""

    def is_whole_row(line: str) -> bool:
        """Product feeds part their cells by tabs and quote nothing, so there a quote may be an inch mark."""
        return separator == "\t" and line.count("\t") == width - 1 > 0

    records, reader = [], None
    while (start := place) < len(lines):
        reader = reader or csv.reader(iter(next_line, ""), delimiter=separator, skipinitialspace=True, strict=True)
        with suppress(csv.Error):
            record = next(reader)
            if (place == start + 1 and len(record) >= width) or not all(map(is_whole_row, lines[start:place])):
                records.append(record)
                continue
        # `"Best" shoes`, typed with no thought of CSV, is plain if no quote reaches past its own cell.
        cells = lines[start].removesuffix("\n").split(separator)
        if not is_whole_row(lines[start]) and (place > start + 1 or any(cell.count('"') % 2 for cell in cells)):
            raise InputError(
                f"{path}, row {first_row + len(records)}: a quote is not closed where its cell ends, in "
                f'{lines[start].strip()[:80]!r}. Close it, and write a quote inside a quoted cell as "".'
            )
        records.append([cell[1:-1].replace('""', '"') if _QUOTED.fullmatch(cell) else cell for cell in cells])
        place, reader = start + 1, None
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
