"""Writing a run folder, all or nothing: a run is a pending run that nobody reads until `run.json` names it."""

import io
import json
import re
import secrets
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Self

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from matching.errors import InputError
from matching.storage.counts import Counts
from matching.storage.files import LOCAL, FileSystem
from matching.storage.runs import FORMAT_VERSION, MANIFEST, StoredRun, find_run
from matching.storage.settings import OutputSettings

FIXED_COPIES = ("assignments.csv", "report.html")
_RUN_ID = re.compile(r"\d{8}T\d{6}Z-[0-9a-f]{8}")
_RUN_FOLDER = re.compile(rf"[/\\]runs[/\\]({_RUN_ID.pattern})[/\\]")


@dataclass(frozen=True)
class PendingRun:
    files: FileSystem
    settings: OutputSettings
    id: str
    replaces: StoredRun | None

    @classmethod
    def begin(cls, files: FileSystem, settings: OutputSettings) -> Self:
        """A pending run with nothing written yet."""
        replaces = find_run(settings.out, files)
        pending = cls(files, settings, f"{datetime.now(UTC):%Y%m%dT%H%M%SZ}-{secrets.token_hex(4)}", replaces)
        if replaces and replaces.folder == pending.out:
            raise InputError(f"--out {pending.out} is one run's own folder. Name the folder that holds runs/.")
        for name in filter(pending._is_the_users, FIXED_COPIES):
            raise InputError(f"{pending.out}/{name} was not written by admatch. Move it away, or name another --out.")
        return pending

    @property
    def out(self) -> str:
        return self.settings.out.rstrip("/")

    @property
    def folder(self) -> str:
        return f"{self.out}/runs/{self.id}"

    def write_table(self, table: str, part: int | str, frame: pl.DataFrame | pa.Table) -> Counts:
        """Write one file of a table. `part` must not depend on the attempt, so that a retry replaces its own file."""
        self.write_file(f"{table}/part-{str(part).zfill(5)}.parquet", _as_parquet(frame))
        return Counts(tables=Counter({table: len(frame)}), parts=Counter([table]))

    def link_table(self, table: str, part: str, path: str, rows: int) -> Counts:
        """Take over one file of another run's table."""
        self.files.link(path, f"{self.folder}/{table}/part-{part}.parquet")
        return Counts(tables=Counter({table: rows}), parts=Counter([table]))

    def write_file(self, name: str, content: bytes | memoryview) -> None:
        self.files.write(f"{self.folder}/{name}", content)

    def finished(self, counts: Counts, description: dict[str, Any]) -> StoredRun:
        """The run as it will read once committed. `description` holds the command, its settings and its inputs."""
        manifest = {
            "format_version": FORMAT_VERSION,
            "id": self.id,
            "folder": f"runs/{self.id}",
            "finished": f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}",
            **description,
            **counts.as_json(),
            **self.kept_runs(),
        }
        return StoredRun(self.files, self.folder, manifest)

    def kept_runs(self) -> dict[str, list[str]]:
        """Updates do not count towards `keep`. The one that is replaced stays a little longer, for its readers."""
        was_updated = self.replaces is not None and "update" in self.replaces.manifest and self.settings.keep > 1
        return {
            "earlier_runs": whole_run_ids(self.replaces)[: self.settings.keep - 1],
            "earlier_updates": _kept_ids(self.replaces)[:1] if was_updated else [],
        }

    def commit(self, run: StoredRun, copies: Sequence[str] = ()) -> None:
        """Make `run` the current run, with `copies` of its files at their fixed paths. Safe to repeat."""
        self._check_not_shrunk(run)
        manifest = json.dumps({**run.manifest, "copies": list(copies)}, indent=2, ensure_ascii=False).encode()
        contents = {MANIFEST: manifest} | {name: run.read(name) for name in copies}
        self._check_still_current()
        for table in run.manifest["tables"]:
            run.paths(table)
        self.write_file(MANIFEST, manifest)
        self.files.write_all({f"{self.out}/{name}": content for name, content in contents.items()})
        for name in FIXED_COPIES:
            if name not in copies and not self._is_the_users(name):
                self.files.delete(f"{self.out}/{name}")
        # The current run is read anew: on an object store, another may have been committed since.
        for old in self._stored_ids() - {self.id, *_kept_ids(find_run(self.out, self.files))}:
            self.files.delete(f"{self.out}/runs/{old}")

    @property
    def is_published(self) -> bool:
        current = find_run(self.out, self.files)
        return current is not None and current.manifest["id"] == self.id

    def discard(self) -> None:
        """Remove what a failed run wrote, unless it got as far as the commit."""
        if not self.is_published:
            self.files.delete(self.folder)

    def _stored_ids(self) -> set[str]:
        paths = (file.path for file in self.files.find(f"{self.out}/runs"))
        return {found[-1] for path in paths if (found := _RUN_FOLDER.findall("/" + path))}

    def _is_the_users(self, name: str) -> bool:
        """Whether a fixed path holds a file that is no run's copy. A kill in a commit can leave an earlier run's."""
        path = f"{self.out}/{name}"
        if (self.replaces and name in self.replaces.manifest["copies"]) or not self.files.find(path):
            return False
        originals = (f"{self.out}/runs/{run}/{name}" for run in self._stored_ids())
        return self._read(path) not in map(self._read, filter(self.files.find, originals))

    def _read(self, path: str) -> bytes:
        with self.files.open(path) as content:
            return content.read()

    def _check_still_current(self) -> None:
        current = _kept_ids(find_run(self.out, self.files))[:1]
        if current not in ([self.id], _kept_ids(self.replaces)[:1]):
            raise InputError(f"{self.out}: another run was published here while this one worked. Run this one again.")

    def _check_not_shrunk(self, run: StoredRun) -> None:
        before = self.replaces.manifest["counts"].get("assigned_pages", 0) if self.replaces else 0
        now = run.manifest["counts"].get("assigned_pages", 0)
        if 2 * now < before and not self.settings.force:
            raise InputError(
                f"{self.out}: this run gives ads to {now:,} pages, and the run it would replace to {before:,}. "
                "Nothing was published. Check the inputs, name another --out, or add --force."
            )


def clear_abandoned_runs(out: str) -> None:
    """For the sole writer of a local folder, before it starts: what a killed run left may be what fills the disk."""
    kept = _kept_ids(find_run(out))
    for folder in Path(out).expanduser().glob("runs/*"):
        if _RUN_ID.fullmatch(folder.name) and folder.name not in kept and not (folder / MANIFEST).exists():
            LOCAL.delete(str(folder))


def whole_run_ids(current: StoredRun | None) -> list[str]:
    """Of the kept runs that are no updates, newest first."""
    if current is None:
        return []
    return [current.manifest["id"]] * ("update" not in current.manifest) + current.manifest["earlier_runs"]


def _kept_ids(current: StoredRun | None) -> list[str]:
    """The current one first."""
    if current is None:
        return []
    return [current.manifest["id"], *current.manifest["earlier_runs"], *current.manifest.get("earlier_updates", ())]


def _as_parquet(frame: pl.DataFrame | pa.Table) -> memoryview:
    """Arrow is for the largest tables: its dictionary columns are written as they are, and read back as plain text."""
    if isinstance(frame, pl.DataFrame):
        content = io.BytesIO()
        frame.write_parquet(content, compression="snappy", statistics=False)
        return content.getbuffer()
    sink = pa.BufferOutputStream()
    coded = [field.name for field in frame.schema if pa.types.is_dictionary(field.type)]
    # Times hardly shrink, and take the longest to try.
    codecs = {field.name: "none" if pa.types.is_timestamp(field.type) else "snappy" for field in frame.schema}
    options = {"dictionary_pagesize_limit": 1 << 28, "write_statistics": False, "store_schema": False}
    pq.write_table(frame, sink, compression=codecs, use_dictionary=coded, write_batch_size=1 << 14, **options)
    return memoryview(sink.getvalue())
