"""One writer at a time for a local folder. The system frees the lock of a process that dies."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

from filelock import FileLock, Timeout

from matching.errors import InputError
from matching.storage.files import cannot_write

_BRIEF_LOCK = ".update.lock"
_BRIEF_WAIT_S = 600


@contextmanager
def sole_writer(folder: str, wait_s: float = 0) -> Iterator[None]:
    """Always waits for a `brief_writer`, so that an update every few minutes never costs the night's run."""
    has_brief_writers = os.path.exists(_path(folder, _BRIEF_LOCK))
    with _locked(folder, _BRIEF_LOCK, _BRIEF_WAIT_S) if has_brief_writers else nullcontext():
        lock = _locked(folder, ".lock", wait_s)
    with lock:
        yield


@contextmanager
def brief_writer(folder: str) -> Iterator[None]:
    with _locked(folder, _BRIEF_LOCK, 0), _locked(folder, ".lock", 0):
        yield


def _locked(folder: str, name: str, wait_s: float) -> AbstractContextManager[object]:
    try:
        return FileLock(_path(folder, name)).acquire(wait_s)
    except Timeout:
        raise InputError(f"{folder}: another admatch is writing here. Wait for it, or name another folder.") from None
    except OSError as error:
        raise cannot_write(folder, error) from None


def _path(folder: str, name: str) -> str:
    return os.path.join(os.path.expanduser(folder), name)
