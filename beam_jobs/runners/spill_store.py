"""Where a local run keeps frames between steps. FnApiRunner holds a whole shuffle in memory, so it gets references."""

import io
import itertools
import pickle
import tempfile
import threading
from contextlib import suppress
from typing import IO, Any

import numpy as np
import polars as pl
import pyarrow as pa

from matching.storage.files import cannot_write

MEMORY_BUDGET = 600_000_000
_LASTING_SHARE = 0.1


def to_bytes(frame: pl.DataFrame, compressed: bool = True) -> bytes:
    return frame.write_ipc_stream(None, compression="lz4" if compressed else "uncompressed").getvalue()


def from_bytes(content: bytes | np.ndarray) -> pl.DataFrame:
    """Arrow's reader, unlike Polars's, leaves uncompressed columns where they lie and does not check their text."""
    return pl.DataFrame(pa.ipc.open_stream(pa.py_buffer(content)).read_all())


class SpillStore:
    """Holds frames and other large objects in memory up to a budget, and past it in a nameless file, which even a
    killed run does not leave. Whoever gets one must not change it.
    """

    def __init__(self, budget: int = MEMORY_BUDGET) -> None:
        self._budget = budget
        self._lock = threading.Lock()
        self._references = itertools.count()
        self._held: dict[int, tuple[Any, int]] = {}
        self._held_bytes = 0
        self._spilled: dict[int, tuple[int, list[int]]] = {}
        self._file: IO[bytes] | None = None

    @property
    def has_spilled(self) -> bool:
        return self._file is not None

    def put(self, content: Any, lasting: bool = False) -> int:
        """What is `lasting` stays to the end of the run, so it gets only a share of the budget. It is read several
        times, and so is not compressed.
        """
        is_frame = isinstance(content, pl.DataFrame)
        parts = [] if is_frame else _parts_of(content, compressed=not lasting)
        size = int(content.estimated_size()) if is_frame else sum(map(len, parts))
        with self._lock:
            reference = next(self._references)
            if self._held_bytes + size <= self._budget * (_LASTING_SHARE if lasting else 1):
                self._held[reference] = content, size
                self._held_bytes += size
                return reference
        parts = parts or _parts_of(content, compressed=not lasting)
        with self._lock:
            try:
                self._file = self._file or tempfile.TemporaryFile(prefix="admatch-")  # noqa: SIM115 (see `clear`)
                self._spilled[reference] = self._file.seek(0, 2), list(map(len, parts))
                self._file.writelines(parts)
                self._file.flush()
            except OSError as error:
                raise cannot_write(f"the temporary folder {tempfile.gettempdir()} (TMPDIR)", error) from None
        return reference

    def get(self, reference: int) -> Any:
        with self._lock:
            if reference in self._held:
                return self._held[reference][0]
            start, lengths = self._spilled[reference]
            assert self._file is not None
            self._file.seek(start)
            pickled, *buffers = parts = [np.empty(length, np.uint8) for length in lengths]
            for part in parts:
                self._file.readinto(part.data)  # type: ignore[attr-defined]
        return pickle.loads(pickled.data, buffers=buffers)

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


def _parts_of(content: Any, compressed: bool) -> list[memoryview]:
    """A pickle, and apart from it each array and column, which can then be used just as it is read."""

    def by_column(frame: pl.DataFrame) -> tuple:
        """Uncompressed, a column that a step keeps would keep all that was read with it."""
        parts = [frame] if compressed else [column.to_frame() for column in frame]
        return _frame_of, tuple(pickle.PickleBuffer(to_bytes(part, compressed)) for part in parts)

    buffers: list[pickle.PickleBuffer] = []
    pickler = pickle.Pickler(pickled := io.BytesIO(), protocol=5, buffer_callback=buffers.append)
    pickler.dispatch_table = {pl.DataFrame: by_column}
    pickler.dump(content)
    return [pickled.getbuffer(), *(buffer.raw() for buffer in buffers)]


def _frame_of(*parts: np.ndarray) -> pl.DataFrame:
    return pl.DataFrame([column for part in parts for column in from_bytes(part)])


SPILL_STORE = SpillStore()
