"""A state on disk: one file of JSON and Parquet, and a lock for those who change it."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from zipfile import ZipFile

from matching.bandits.state import State
from matching.errors import InputError
from matching.storage.archive import ArchiveFormat
from matching.storage.files import LOCAL, FileSystem
from matching.storage.locks import sole_writer

STATE_FILE = "bandit.zip"
LOCK_WAIT_S = 600


def _from_format_1(stored: dict[str, Any], _: ZipFile) -> dict[str, Any]:
    return stored | {name: {"table": f"{name}.parquet"} for name in ("choices", "archive", "pools", "ads")}


FORMAT = ArchiveFormat(State, 2, "Restore a copy, or name another folder.", _from_format_1)


def find_state(folder: str, files: FileSystem = LOCAL) -> State | None:
    if not files.find(_path(folder)):
        return None
    return FORMAT.read(files, _path(folder))


def read_state(folder: str, files: FileSystem = LOCAL) -> State:
    if (state := find_state(folder, files)) is None:
        raise _no_state(folder)
    return state


def write_state(folder: str, state: State) -> None:
    LOCAL.write(_path(folder), FORMAT.pack(state))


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


def _path(folder: str) -> str:
    return f"{folder.rstrip('/')}/{STATE_FILE}"


def _no_state(folder: str) -> InputError:
    return InputError(f"{folder} holds no {STATE_FILE}. Name the folder that `admatch bandit choose` had as --state.")
