"""One writer at a time for a local folder. The system frees the lock of a process that dies."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from filelock import FileLock, Timeout

from matching.errors import InputError
from matching.storage.files import cannot_write


@contextmanager
def sole_writer(folder: str, wait_s: float = 0) -> Iterator[None]:
    try:
        lock = FileLock(os.path.join(os.path.expanduser(folder), ".lock")).acquire(wait_s)
    except Timeout:
        raise InputError(f"{folder}: another admatch is writing here. Wait for it, or name another folder.") from None
    except OSError as error:
        raise cannot_write(folder, error) from None
    with lock:
        yield
