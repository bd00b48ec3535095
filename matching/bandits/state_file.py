"""A state on disk: one zip file of JSON and Parquet, replaced whole, so a reader sees the old state or the new."""

import io
import json
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path

import polars as pl
from filelock import FileLock, Timeout

from matching.bandits.settings import BanditSettings
from matching.bandits.state import State
from matching.errors import InputError
from matching.storage.files import LOCAL, FileSystem

FORMAT_VERSION = 1
STATE_FILE = "bandit.zip"
LOCK_WAIT_S = 600
_FACTS = "state.json"
_TABLES = ("choices", "archive", "pools", "ads")


def find_state(folder: str, files: FileSystem = LOCAL) -> State | None:
    path = f"{folder.rstrip('/')}/{STATE_FILE}"
    if not files.find(path):
        return None
    try:
        with files.open(path) as content, zipfile.ZipFile(content) as archive:
            facts = json.loads(archive.read(_FACTS))
            if (version := facts.pop("format_version")) > FORMAT_VERSION:
                raise InputError(
                    f"{path} has format version {version}; this admatch reads {FORMAT_VERSION}. Upgrade admatch."
                )
            facts |= {name: pl.read_parquet(archive.read(f"{name}.parquet")) for name in _TABLES}
        settings = facts.pop("settings")
        return State(BanditSettings(**settings | {"categorical": tuple(settings["categorical"])}), **facts)
    except (zipfile.BadZipFile, pl.exceptions.PolarsError, KeyError, TypeError, ValueError, EOFError):
        raise InputError(f"{path} is damaged, or is no bandit state. Restore a copy, or name another folder.") from None


def read_state(folder: str, files: FileSystem = LOCAL) -> State:
    if (state := find_state(folder, files)) is None:
        raise _no_state(folder)
    return state


def write_state(folder: str, state: State) -> None:
    facts = {name: value for name, value in vars(state).items() if name not in _TABLES}
    facts = {"format_version": FORMAT_VERSION, **facts, "settings": asdict(state.settings)}
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_FACTS), json.dumps(facts, indent=1))
        for name in _TABLES:
            table = io.BytesIO()
            getattr(state, name).write_parquet(table)
            archive.writestr(zipfile.ZipInfo(f"{name}.parquet"), table.getbuffer())
    LOCAL.write(f"{folder}/{STATE_FILE}", content.getbuffer())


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
    path.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(path / ".bandit.lock").acquire(LOCK_WAIT_S)
    except Timeout:
        raise InputError(f"{folder}: another process has held this state for 10 minutes. Wait, or stop it.") from None
    with lock:
        for left_by_a_kill in path.glob(f".{STATE_FILE}.*.part"):
            left_by_a_kill.unlink()
        yield


def _no_state(folder: str) -> InputError:
    return InputError(f"{folder} holds no {STATE_FILE}. Name the folder that `admatch bandit choose` had as --state.")
