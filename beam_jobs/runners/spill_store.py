"""Where a local run keeps frames between steps. FnApiRunner holds a whole shuffle in memory, so it gets references."""

import itertools
import tempfile
import threading
from contextlib import suppress
from typing import IO

import polars as pl

from matching.storage.files import cannot_write

MEMORY_BUDGET = 600_000_000
_LASTING_SHARE = 0.1


def to_bytes(frame: pl.DataFrame, compressed: bool = True) -> bytes:
    return frame.write_ipc_stream(None, compression="lz4" if compressed else "uncompressed").getvalue()


def from_bytes(content: bytes) -> pl.DataFrame:
    return pl.read_ipc_stream(content)


class SpillStore:
    """Holds frames in memory up to a budget, and past it in a nameless file, which even a killed run does not leave."""

    def __init__(self, budget: int = MEMORY_BUDGET) -> None:
        self._budget = budget
        self._lock = threading.Lock()
        self._references = itertools.count()
        self._held: dict[int, tuple[pl.DataFrame, int]] = {}
        self._held_bytes = 0
        self._spilled: dict[int, tuple[int, int]] = {}
        self._file: IO[bytes] | None = None

    @property
    def has_spilled(self) -> bool:
        return self._file is not None

    def put(self, frame: pl.DataFrame, lasting: bool = False) -> int:
        """A `lasting` frame stays to the end of the run, so it gets only a share of the budget."""
        size, budget = int(frame.estimated_size()), self._budget * (_LASTING_SHARE if lasting else 1)
        with self._lock:
            reference = next(self._references)
            if self._held_bytes + size <= budget:
                self._held[reference] = frame, size
                self._held_bytes += size
                return reference
        content = to_bytes(frame, compressed=not lasting)  # what lasts is read several times
        with self._lock:
            try:
                self._file = self._file or tempfile.TemporaryFile(prefix="admatch-")  # noqa: SIM115 (see `clear`)
                self._spilled[reference] = self._file.seek(0, 2), len(content)
                self._file.write(content)
                self._file.flush()
            except OSError as error:
                raise cannot_write(f"the temporary folder {tempfile.gettempdir()} (TMPDIR)", error) from None
        return reference

    def get(self, reference: int) -> pl.DataFrame:
        with self._lock:
            if reference in self._held:
                return self._held[reference][0]
            start, length = self._spilled[reference]
            assert self._file is not None
            self._file.seek(start)
            content = self._file.read(length)
        return from_bytes(content)

    def release(self, reference: int) -> None:
        with self._lock:
            if reference in self._held:
                self._held_bytes -= self._held.pop(reference)[1]

    def clear(self) -> None:
        with self._lock:
            if self._file:
                with suppress(OSError):  # on a full disk, closing tries the failed write again
                    self._file.close()
            self._held, self._held_bytes, self._spilled, self._file = {}, 0, {}, None


SPILL_STORE = SpillStore()
