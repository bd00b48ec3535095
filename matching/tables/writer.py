"""The one writer of a table that the user names: its format follows its extension."""

import io
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain
from typing import BinaryIO

import polars as pl
import polars.selectors as cs

from matching.errors import InputError
from matching.storage.files import FileSystem

# OWASP's list of what starts a formula, in full width too. Some spreadsheets skip spaces before it.
_FORMULA = r"^(?:[\t\r\n]|\s*[=+\-@＝＋－＠])"

_Writer = Callable[[Iterator[pl.DataFrame], BinaryIO], None]


def without_formulas(frame: pl.DataFrame) -> pl.DataFrame:
    """With an apostrophe before each text that a spreadsheet would run."""
    return frame.with_columns(cs.string().str.replace(_FORMULA, "'$0"))


def check_table_name(path: str) -> None:
    """For use before the work whose result could not be written."""
    _writer_for(path)


def write_table(files: FileSystem, path: str, table: pl.DataFrame | Iterable[pl.DataFrame]) -> None:
    """A frame, or one or more batches with the same columns. The file is replaced whole or not at all."""
    writer, content = _writer_for(path), io.BytesIO()
    batches = iter([table] if isinstance(table, pl.DataFrame) else table)
    if path.lower().endswith(".gz"):
        from isal import igzip

        with igzip.IGzipFile(fileobj=content, mode="wb", mtime=0) as packed:
            writer(batches, packed)  # type: ignore[arg-type]
    else:
        writer(batches, content)
    files.write(path, content.getbuffer())


def _write_delimited(separator: str, batches: Iterator[pl.DataFrame], out: BinaryIO) -> None:
    for place, batch in enumerate(batches):
        names = without_formulas(pl.DataFrame({"name": batch.columns}))["name"]
        safe = without_formulas(batch).rename(dict(zip(batch.columns, names, strict=True)))
        # Where a spreadsheet splits on semicolons, only quotes keep `a;=b` in one cell.
        out.write(safe.write_csv(separator=separator, include_header=not place, quote_style="non_numeric").encode())


def _write_json_lines(batches: Iterator[pl.DataFrame], out: BinaryIO) -> None:
    for batch in batches:
        out.write(batch.write_ndjson().encode())


def _write_parquet(batches: Iterator[pl.DataFrame], out: BinaryIO) -> None:
    import pyarrow.parquet as pq

    first = next(batches)
    with pq.ParquetWriter(out, first.head(0).to_arrow().schema, compression="zstd") as parquet:
        for batch in chain([first], batches):
            parquet.write_table(batch.to_arrow())


_TEXT_WRITERS: dict[str, _Writer] = {
    ".csv": partial(_write_delimited, ","),
    ".tsv": partial(_write_delimited, "\t"),
    ".jsonl": _write_json_lines,
    ".ndjson": _write_json_lines,
}


def _writer_for(path: str) -> _Writer:
    name = path.lower()
    if name.endswith(".parquet"):
        return _write_parquet
    for extension, writer in _TEXT_WRITERS.items():
        if name.endswith((extension, f"{extension}.gz")):
            return writer
    raise InputError(f"{path}: end the name in .csv, .tsv or .jsonl, with or without .gz, or in .parquet.")
