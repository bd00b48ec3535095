"""An SQLite database with each table indexed for the lookups of an ad server."""

import sqlite3
from contextlib import closing

import polars as pl
import polars.selectors as cs

from matching.errors import InputError
from matching.exports.tables import ExportTables
from matching.storage.files import FileSystem

_APPLICATION_ID = b"adma"
_APPLICATION_ID_AT = 68  # in the file's header
_INDEXES = {
    "assignments": "page, rank",
    "segment_assignments": "page, segment, rank",
    "allocations": "page",
    "segments": "segment",
    "ads": "ad_id",
}


def database(source: ExportTables) -> bytes:
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.execute(f"PRAGMA application_id = {int.from_bytes(_APPLICATION_ID)}")
        for name, table in source.tables.items():
            columns = ", ".join(f'"{column}" {_affinity(kind)}' for column, kind in table.schema.items())
            connection.execute(f"CREATE TABLE {name} ({columns})")
            rows = table.with_columns(cs.date().cast(pl.String)).iter_rows()
            connection.executemany(f"INSERT INTO {name} VALUES ({', '.join('?' * table.width)})", rows)
            connection.execute(f"CREATE INDEX {name}_lookup ON {name} ({_INDEXES[name]})")
        connection.commit()
        return connection.serialize()


def check_replaceable(files: FileSystem, path: str) -> None:
    """Somebody who names their own database expects tables to be added to it, not to lose it."""
    if not files.find(path):
        return
    with files.open(path) as content:
        header = content.read(_APPLICATION_ID_AT + len(_APPLICATION_ID))
    if header and header[_APPLICATION_ID_AT:] != _APPLICATION_ID:
        raise InputError(f"{path} was not written by admatch, and an export replaces the whole file. Name another.")
    # SQLite would apply the old file's journal to the new one.
    if files.find(f"{path}-wal") or files.find(f"{path}-journal"):
        raise InputError(f"{path} is open for writing in another program. Close it there, or name another file.")


def _affinity(kind: pl.DataType) -> str:
    return "REAL" if kind.is_float() else "INTEGER" if kind.is_integer() or kind == pl.Boolean else "TEXT"
