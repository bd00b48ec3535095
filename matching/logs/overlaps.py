"""Finding a log that starts in the middle of another, so that no request counts twice."""

import zlib
from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from matching.errors import InputError
from matching.kernels.hashing import hash_bytes
from matching.kernels.intrinsics import kernel
from matching.logs.plan import Opening
from matching.logs.spans import find
from matching.logs.window import Window
from matching.storage.compression import open_decompressed
from matching.storage.files import FileSystem

_NEWLINE = ord("\n")
_TABLE_SIZE = 1 << 20
_CHUNK = 1 << 20


class OverlapSearch:
    """Looks among the lines that are being read for the opening of any other file."""

    def __init__(self, files: FileSystem, openings: Iterable[Opening]) -> None:
        self._files = files
        self._openings: dict[int, list[Opening]] = defaultdict(list)
        self._table = np.zeros(_TABLE_SIZE, np.bool_)
        for opening in openings:
            self._openings[opening.first_line_hash].append(opening)
            self._table[opening.first_line_hash % _TABLE_SIZE] = True

    def check(self, window: Window, path: str) -> None:
        """Call it before the window's lines are scanned, which changes them."""
        at = window.at
        while self._openings and at < window.stop:
            start, at, line_hash = _next_candidate(window.buffer, at, window.stop, window.size, self._table)
            for opening in self._openings.get(line_hash, ()):
                text = window.buffer[start : window.size][: opening.size]
                may_fit = len(text) < opening.size or zlib.crc32(text.data) == opening.checksum
                if may_fit and opening.path != path and self._agree(path, window.offset + start, opening):
                    raise InputError(
                        f"{opening.path} repeats the lines of {path} from byte {window.offset + start:,} on, so they "
                        "would count twice. Leave one of them out, or cut the repeated lines."
                    )

    def _agree(self, path: str, offset: int, opening: Opening) -> bool:
        """Whether the two files are the same until one ends. Two servers' logs may share a few health checks."""
        with open_decompressed(self._files, path) as one, open_decompressed(self._files, opening.path) as other:
            one.seek(offset)
            other.seek(opening.offset)
            agreed = 0
            while (chunk := one.read(_CHUNK)) and (other_chunk := other.read(len(chunk))):
                if not chunk.startswith(other_chunk):
                    return False
                agreed += len(other_chunk)
        return agreed >= opening.size


@kernel
def _next_candidate(buffer: np.ndarray, at: int, stop: int, size: int, table: np.ndarray) -> tuple[int, int, np.uint64]:
    """The next line whose hash is in the table: its start, the next line's start, and the hash. That is 0 for none."""
    while at < stop:
        end = find(buffer, at, size, _NEWLINE)
        line_hash = hash_bytes(buffer, at, end)
        if table[line_hash % np.uint64(_TABLE_SIZE)]:
            return at, end + 1, line_hash
        at = end + 1
    return at, at, np.uint64(0)
