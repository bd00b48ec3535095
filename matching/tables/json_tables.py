"""JSON Lines in batches, and a JSON array whole."""

import io
import json
import re
from collections.abc import Iterator, Sequence
from typing import TextIO

import numpy as np
import polars as pl

from matching.errors import InputError
from matching.storage.compression import MAX_WHOLE
from matching.tables.columns import MAX_COLUMNS, ROW
from matching.tables.text_files import read_block

MAX_DEPTH = 24  # Polars takes gigabytes for one value that is some hundreds deep
_BATCH_CELLS = 10_000_000
_START = re.compile(r'(?:(?:#|//|```).*\n){0,20}\s*(?:\[\s*)?\{\s*["}]')
_KEY = r'"[^"\\]*(?:\\[^"][^"\\]*)*"\s*:'
_ALL_BUT_BRACKETS = r'(?:"(?:[^"\\\n]|\\.)*"|[^\[\]{}"])+'


def is_json(block: str) -> bool:
    """Also below a comment, so that the message says what is wrong with the file."""
    return bool(_START.match(block))


def read_json(block: str, text: TextIO, path: str) -> Iterator[pl.DataFrame]:
    """`block` is what has been read of `text`."""
    if block.lstrip().startswith("["):
        yield _read_array(block, text, path)
        return
    seen: dict[str, None] = {}
    for lines in _numbered_lines(block, text, path):
        _refuse_deep(lines, path)
        for part in lines.iter_slices(_BATCH_CELLS // _count_keys(lines["line"], path)):
            try:
                frame = pl.read_ndjson(part["line"].str.join("\n").cast(pl.Binary).item(), infer_schema_length=None)
                frame = frame.with_columns(part[ROW])
            except pl.exceptions.PolarsError as error:
                raise _bad_json(part.rows(), path, error) from None
            seen |= dict.fromkeys(frame.columns)  # a key may be left out wherever it is empty
            _refuse_keys(len(seen) - 1, path)
            yield frame.with_columns(pl.lit(None).alias(name) for name in seen if name not in frame)


def _numbered_lines(block: str, text: TextIO, path: str) -> Iterator[pl.DataFrame]:
    row = 1
    while block:
        lines = pl.DataFrame({"line": block.removesuffix("\n").split("\n")}).with_row_index(ROW, row)
        yield lines.filter(pl.col("line").str.contains(r"\S"))
        row += lines.height
        block = read_block(text, path)


def _read_array(block: str, text: TextIO, path: str) -> pl.DataFrame:
    whole = block + text.read(MAX_WHOLE)
    if text.read(1):
        raise InputError(f"{path}: this is over the limit of 1 GB for a JSON array. Save it as JSON Lines.")
    lines = pl.DataFrame({ROW: 1, "line": [whole]})
    _refuse_deep(lines, path)
    _count_keys(lines["line"], path)
    try:
        return pl.read_json(io.StringIO(whole), infer_schema_length=None).with_row_index(ROW, 1)
    except pl.exceptions.PolarsError as error:
        raise _bad_json([(1, whole)], path, error) from None


def _refuse_deep(lines: pl.DataFrame, path: str) -> None:
    line = pl.col("line")
    openings = line.str.count_matches("{", literal=True) + line.str.count_matches("[", literal=True)
    suspects = lines.filter(openings > MAX_DEPTH).select(ROW, line.str.replace_all(_ALL_BUT_BRACKETS, ""))
    for row, brackets in suspects.iter_rows():
        codes = np.frombuffer(brackets.encode(), np.uint8)
        steps = np.isin(codes, list(b"[{")).astype(np.int8) - np.isin(codes, list(b"]}"))
        if steps.cumsum().max(initial=0) > MAX_DEPTH:
            raise InputError(
                f"{path}, line {row}: the JSON is nested over the limit of {MAX_DEPTH} deep. Leave out that value."
            )


def _count_keys(lines: pl.Series, path: str) -> int:
    """At any depth: each becomes a column, in every row."""
    count = max(lines.str.extract_all(_KEY).explode().drop_nulls().n_unique(), 1)
    _refuse_keys(count, path)
    return count


def _refuse_keys(count: int, path: str) -> None:
    if count > MAX_COLUMNS:
        raise InputError(
            f"{path}: the JSON has over the limit of {MAX_COLUMNS:,} different keys. Give every row the same few."
        )


def _bad_json(pieces: Sequence[tuple[int, str]], path: str, cause: Exception) -> InputError:
    """Polars does not say where JSON is broken; Python does."""
    fix = "Write one whole JSON object on each line."
    for row, piece in pieces:
        try:
            if not isinstance(json.loads(piece), dict | list):
                return InputError(f"{path}, line {row}: {piece[:80]!r} is not a JSON object. {fix}")
        except json.JSONDecodeError as error:
            what = f"{error.msg.removesuffix(' at')} at character {error.colno}"
            return InputError(f"{path}, line {row + error.lineno - 1}: this is not JSON ({what}). {fix}")
    return InputError(
        f"{path}: cannot be read as a table ({str(cause)[:200]}). "
        "Give each key one type of value, and write null for NaN."
    )
