"""Each kind of table file, known by its content, as batches under the user's own column names."""

import io
import json
import logging
import re
import zipfile
from collections.abc import Iterator, Sequence
from typing import BinaryIO, TextIO
from urllib.parse import unquote

import polars as pl

from matching.errors import InputError
from matching.storage.columns import HEADER_ROWS, ROW, Column, distinct_names, find_header
from matching.storage.compression import open_decompressed
from matching.storage.delimited import read_delimited
from matching.storage.files import FileSystem
from matching.storage.text import open_text, read_block

MAX_UNPACKED = 1 << 30  # for formats that must be read whole
_PARQUET_BATCH = 32 << 20
_JSON = re.compile(r'(?:(?:#|//|```).*\n){0,20}\s*(?:\[\s*)?\{\s*["}]')
_MARKUP = re.compile(r"\s*<(?:!doctype|html|\?xml)", re.IGNORECASE)


def read_batches(files: FileSystem, path: str, columns: Sequence[Column]) -> Iterator[pl.DataFrame]:
    """At least one batch, each with the row numbers in `ROW`. `columns` only help to find the header."""
    with open_decompressed(files, path) as content:
        yield from _read(content, path, columns)


def _read(content: BinaryIO, path: str, columns: Sequence[Column]) -> Iterator[pl.DataFrame]:
    magic = content.read(4)
    content.seek(0)
    if magic == b"PAR1":
        yield from _read_parquet(content, path)
    elif magic == b"PK\x03\x04":
        yield from _read_zip(content, path, columns)
    elif magic == b"\xd0\xcf\x11\xe0":
        yield _read_workbook(content, path, columns)
    else:
        with open_text(content, path) as text:
            block = read_block(text, path)
            if not block.strip():
                raise InputError(f"{path}: the file is empty. It needs a header and rows.")
            if _MARKUP.match(block) or block[:1000].count("\0") > 3:
                raise InputError(f"{path}: this is not a table. Save it as CSV, Excel, JSON Lines or Parquet.")
            if _JSON.match(block):
                yield from _read_json(block, text, path)
            else:
                yield from read_delimited(block, text, path, columns)


def _read_parquet(content: BinaryIO, path: str) -> Iterator[pl.DataFrame]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        table = pq.ParquetFile(content, buffer_size=1 << 20, pre_buffer=False)
        facts = table.metadata
        if not facts.num_rows:
            yield pl.DataFrame(table.read()).with_row_index(ROW, 1)
            return
        size = sum(facts.row_group(group).total_byte_size for group in range(facts.num_row_groups))
        row = 1
        for batch in table.iter_batches(min(max(_PARQUET_BATCH * facts.num_rows // max(size, 1), 1), 1 << 18)):
            frame = pl.DataFrame(batch).with_row_index(ROW, row)
            yield frame.with_columns(
                pl.lit(value, pl.String).alias(name) for name, value in _partitions(path) if name not in frame
            )
            row += len(batch)
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{path}: the Parquet file is truncated or damaged ({error}). Copy it again.") from None


def _partitions(path: str) -> list[tuple[str, str | None]]:
    """Spark and Hive keep some columns in the names of folders: `status=paused/part-0.parquet`."""
    pairs = dict(re.findall(r"(?:^|/)(\w+)=([^/]*)(?=/)", path))
    return [(name, None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value)) for name, value in pairs.items()]


def _read_zip(content: BinaryIO, path: str, columns: Sequence[Column]) -> Iterator[pl.DataFrame]:
    """A workbook is a zip file too."""
    try:
        with zipfile.ZipFile(content) as archive:
            members = [m for m in archive.infolist() if not m.is_dir() and not re.search(r"(^|/)\.\w", m.filename)]
            if len(members) == 1:
                with archive.open(members[0]) as member:
                    yield from _read(member, path, columns)  # type: ignore[arg-type]
                return
    except (zipfile.BadZipFile, RuntimeError, EOFError) as error:
        raise InputError(f"{path}: the file is truncated, damaged or locked ({error}). Save it again.") from None
    if sum(member.file_size for member in members) > MAX_UNPACKED:
        raise InputError(f"{path}: unpacked, this is over the limit of 1 GB for a workbook. Save it as CSV.")
    content.seek(0)
    yield _read_workbook(content, path, columns)


def _read_workbook(content: BinaryIO, path: str, columns: Sequence[Column]) -> pl.DataFrame:
    """The visible sheet whose header has the most known names."""
    import fastexcel

    logging.getLogger("fastexcel.types.dtype").setLevel(logging.ERROR)  # it warns of every empty column
    try:
        book = fastexcel.read_excel(content.read())
        sheets = []
        for name in book.sheet_names:
            top = book.load_sheet(name, header_row=None, skip_rows=0, n_rows=HEADER_ROWS, dtypes="string")
            if top.visible == "visible" and (rows := top.to_polars().rows()):
                index, named = find_header(rows, columns)
                sheets.append((named, name, index, rows[index]))
        if not sheets:
            raise InputError(f"{path}: the workbook is empty. It needs a header and rows.")
        named, name, index, header = max(sheets, key=lambda sheet: sheet[0])
        if len(rivals := [repr(sheet[1]) for sheet in sheets if sheet[0] == named > 0]) > 1:
            raise InputError(f"{path}: the sheets {' and '.join(rivals)} both fit. Keep one, or hide the others.")
        sheet = book.load_sheet(name, header_row=None, skip_rows=index + 1, schema_sample_rows=None)
        cells, errors = sheet.to_arrow_with_errors()
    except fastexcel.FastExcelError as error:
        cause = str(error).partition("\n")[0]
        raise InputError(f"{path}: cannot be read as a workbook ({cause}). Save one table as .xlsx or CSV.") from None
    frame = pl.DataFrame(cells)
    failed: dict[int, list[int]] = {}
    for cell in errors.errors if errors else ():
        if "Error(" in cell.detail:
            failed.setdefault(cell.offset_position[1], []).append(cell.offset_position[0])
    for place, failed_rows in failed.items():  # a formula that failed is not an empty cell
        frame.replace_column(place, frame.to_series(place).cast(pl.String).scatter(sorted(failed_rows), "#N/A"))
    frame.columns = distinct_names(header)
    return frame.with_row_index(ROW, index + 2)


def _read_json(block: str, text: TextIO, path: str) -> Iterator[pl.DataFrame]:
    if block.lstrip().startswith("["):
        whole = block + text.read(MAX_UNPACKED)
        if text.read(1):
            raise InputError(f"{path}: this is over the limit of 1 GB for a JSON array. Save it as JSON Lines.")
        try:
            yield pl.read_json(io.StringIO(whole), infer_schema_length=None).with_row_index(ROW, 1)
        except pl.exceptions.PolarsError as error:
            raise _bad_json([(1, whole)], path, error) from None
        return
    row = 1
    seen: dict[str, None] = {}
    while block:
        lines = pl.Series("line", block.removesuffix("\n").split("\n")).to_frame().with_row_index(ROW, row)
        row += lines.height
        lines = lines.filter(pl.col("line").str.contains(r"\S"))
        if lines.height:
            try:
                frame = pl.read_ndjson(io.StringIO(lines["line"].str.join("\n").item()), infer_schema_length=None)
                frame = frame.with_columns(lines[ROW])
            except pl.exceptions.PolarsError as error:
                raise _bad_json(lines.rows(), path, error) from None
            seen |= dict.fromkeys(frame.columns)  # a key may be left out wherever it is empty
            yield frame.with_columns(pl.lit(None).alias(name) for name in seen if name not in frame)
        block = read_block(text, path)


def _bad_json(pieces: Sequence[tuple[int, str]], path: str, cause: Exception) -> InputError:
    """Polars does not say where JSON is broken; Python does."""
    fix = "Write one whole JSON object on each line."
    for row, piece in pieces:
        try:
            if not isinstance(json.loads(piece), dict | list):
                return InputError(f"{path}, line {row}: {piece[:80]!r} is not a JSON object. {fix}")
        except RecursionError:
            return InputError(f"{path}, line {row}: the JSON is nested about 1,000 deep or more. {fix}")
        except json.JSONDecodeError as error:
            return InputError(f"{path}, line {row + error.lineno - 1}: this is not JSON ({error.msg}). {fix}")
    return InputError(
        f"{path}: cannot be read as a table ({str(cause)[:200]}). "
        "Give each key one type of value, and write null for NaN."
    )
