"""A state on disk: one file of JSON and Parquet, and a lock for those who change it."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import polars as pl

from matching.bandits.settings import BanditSettings
from matching.bandits.state import State
from matching.ctr.bundle import read_bundle, write_bundle
from matching.errors import InputError
from matching.storage.files import LOCAL, FileSystem
from matching.storage.locks import sole_writer

FORMAT_VERSION = 1
STATE_FILE = "bandit.zip"
LOCK_WAIT_S = 600
_TABLES = ("choices", "archive", "pools", "ads")


def find_state(folder: str, files: FileSystem = LOCAL) -> State | None:
    if not files.find(_path(folder)):
        return None
    return read_bundle(files, _path(folder), FORMAT_VERSION, _assemble, "Restore a copy, or name another folder.")


def read_state(folder: str, files: FileSystem = LOCAL) -> State:
    if (state := find_state(folder, files)) is None:
        raise _no_state(folder)
    return state


def write_state(folder: str, state: State) -> None:
    facts = {name: value for name, value in vars(state).items() if name not in _TABLES}
    tables = {f"{name}.parquet": _parquet(getattr(state, name)) for name in _TABLES}
    write_bundle(LOCAL, _path(folder), FORMAT_VERSION, facts | {"settings": asdict(state.settings)}, tables)


@contextmanager
def locked(folder: str, create: bool = True) -> Iterator[None]:
    """Wait until no other process is changing the state. The system frees the lock of one that is killed."""
    if "://" in folder or not folder.strip():
        raise InputError(f"--state {folder}: name a folder on a disk, since a state must be locked while it changes.")
    path = Path(folder).expanduser()
    if path.is_file():
        raise InputError(f"{folder} is a file. Name a folder for the state.")
    if not create and not path.is_dir():
        raise _no_state(folder)
    with sole_writer(folder, LOCK_WAIT_S):
        yield


def _assemble(facts: dict[str, Any], parts: ZipFile) -> State:
    tables: dict[str, Any] = {name: pl.read_parquet(parts.read(f"{name}.parquet")) for name in _TABLES}
    settings = facts.pop("settings")
    return State(BanditSettings(**settings | {"categorical": tuple(settings["categorical"])}), **facts, **tables)


def _parquet(table: pl.DataFrame) -> bytes:
    content = io.BytesIO()
    table.write_parquet(content)
    return content.getvalue()


def _path(folder: str) -> str:
    return f"{folder.rstrip('/')}/{STATE_FILE}"


def _no_state(folder: str) -> InputError:
    return InputError(f"{folder} holds no {STATE_FILE}. Name the folder that `admatch bandit choose` had as --state.")
