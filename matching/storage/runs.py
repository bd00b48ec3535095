"""Reading a run folder.

DIR/run.json                        names the current run in "folder"; replacing it is the commit
DIR/runs/<id>/<table>/*.parquet     never changed once written
"""

import json
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import polars as pl

from matching.errors import InputError
from matching.storage.files import LOCAL, FileSystem
from matching.storage.migrations import ADDED_COLUMNS, from_format_1, with_format_1_risks

if TYPE_CHECKING:
    import pandas as pd

FORMAT_VERSION = 2
MANIFEST = "run.json"
_BATCH_BYTES = 16_000_000
_PART = re.compile(r"[/\\]part-[\w-]+\.parquet$")


@dataclass(frozen=True)
class StoredRun:
    """The files of one run. `manifest` is the content of its `run.json`."""

    files: FileSystem
    folder: str
    manifest: dict[str, Any]

    def has(self, table: str) -> bool:
        return table in self.manifest["tables"]

    def parts(self, table: str, columns: Sequence[str] | None = None) -> Iterator[pl.DataFrame]:
        """A table one file at a time, for those too large to hold."""
        return (self.part(table, path, columns) for path in self.paths(table))

    def batches(self, table: str, columns: Sequence[str] | None = None) -> Iterator[pl.DataFrame]:
        """`parts`, with small ones joined."""
        from matching.storage.batches import joined_up_to  # here, since opening a run does without Polars

        return joined_up_to(_BATCH_BYTES, self.parts(table, columns))

    def part(self, table: str, path: str, columns: Sequence[str] | None = None) -> pl.DataFrame:
        """One of a table's `paths`, with today's columns."""
        with self.files.open(path) as content:
            try:
                if self.manifest["format_version"] == 1 and table in ADDED_COLUMNS:
                    part = from_format_1(table, pl.read_parquet(content))
                    if table == "pages" and not (columns and set(columns) <= set(part.columns)):
                        part = with_format_1_risks(part, self.frame("unassigned") if self.has("unassigned") else None)
                    return part.select(columns or pl.all())
                return pl.read_parquet(content, columns=list(columns) if columns else None)
            except pl.exceptions.ComputeError as error:
                raise InputError(f"{path} is damaged ({error}). Copy the run folder again, or rerun.") from None

    def paths(self, table: str) -> list[str]:
        if not self.has(table):
            raise InputError(f"{self.folder} has no table {table!r}. It has: {', '.join(self.manifest['tables'])}.")
        found = [file.path for file in self.files.find(f"{self.folder}/{table}") if _PART.search(file.path)]
        if len(found) != (written := self.manifest["parts"][table]):
            raise InputError(
                f"{self.folder}/{table} holds {len(found):,} of the table's {written:,} files. "
                "Copy the run folder again, or rerun."
            )
        return found

    def frame(self, table: str, columns: Sequence[str] | None = None) -> pl.DataFrame:
        """A whole table, as Polars."""
        return pl.concat(self.parts(table, columns))

    def table(self, table: str) -> "pd.DataFrame":
        """A whole table, as pandas."""
        return self.frame(table).to_pandas()

    def file_names(self) -> list[str]:
        """Of all the run's files, as `read` takes them."""
        own = f"/{self.manifest['id']}/"
        return [file.path.replace(os.sep, "/").rpartition(own)[2] for file in self.files.find(self.folder)]

    def read(self, name: str) -> bytes:
        """A file of the run that is no table."""
        with self.files.open(f"{self.folder}/{name}") as content:
            return content.read()


def find_run(out: str, files: FileSystem = LOCAL) -> StoredRun | None:
    """The current run of a run folder, if it has one."""
    out = out.rstrip("/")
    path = f"{out}/{MANIFEST}"
    if not files.find(path):
        return None
    try:
        with files.open(path) as content:
            manifest = json.load(content)
        version, folder = int(manifest["format_version"]), manifest["folder"]
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{path} was not written by admatch. Move it away, or name another folder.") from None
    if version > FORMAT_VERSION:
        raise InputError(f"{path} has format version {version}; this admatch reads {FORMAT_VERSION}. Upgrade admatch.")
    # Each run's own folder holds a copy of its manifest, so that a kept run opens too.
    return StoredRun(files, out if out.endswith(folder) else f"{out}/{folder}", manifest)


def open_run(out: str, files: FileSystem = LOCAL) -> StoredRun:
    if (run := find_run(out, files)) is None:
        raise InputError(f"{out} holds no {MANIFEST}. Name the folder that was given to --out.")
    return run
