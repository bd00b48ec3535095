"""Dictionary encoding: numbering the distinct values of a field, so that later work is done once for each value."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from matching.kernels.hashing import combine, hash_bytes
from matching.kernels.intrinsics import compiled_with, inlined, kernel, prefetch
from matching.logs.formats import Slot
from matching.logs.spans import is_blank
from matching.logs.values import PERCENT

# A value is known by its hash alone: among a million values, the odds that any two share one are 1 in 18 million.
_ENTRY = np.dtype([("hash", np.uint64), ("code", np.uint32)])
_SPARE = 3  # places in the table for each value
_GROUP = 32
_SEPARATOR = ord("\n")
_JOINERS = {Slot.QUERY: ord("?")}


class Dictionary:
    """Codes count from 1 in order of appearance; 0 is for a line without the field. Several slots make one value."""

    def __init__(self, slots: Sequence[Slot]) -> None:
        self._slots = slots
        self._table = np.zeros(1 << 10, _ENTRY)
        self._text = np.empty(1 << 16, np.uint8)
        self._text_size = 0
        self._seen, self._parts = 0, np.empty((0, 2), np.uint32)
        self.size = 0

    def encode(self, buffer: np.ndarray, spans: np.ndarray, seen: int, lines: np.ndarray, codes: np.ndarray) -> None:
        """Fills in the `codes` of these scanned lines. `seen` has a bit for each slot in use."""
        if seen != self._seen:
            parts = [(slot, _JOINERS.get(slot, ord(" "))) for slot in self._slots if seen >> slot & 1]
            self._seen, self._parts = seen, np.array(parts, np.uint32).reshape(-1, 2)
        done = 0
        while len(self._parts) and done < len(lines):
            state = self._table, self._text, self.size, self._text_size
            count, self.size, self._text_size = _encode(buffer, spans, self._parts, lines[done:], codes, *state)
            done += count
            if done < len(lines):
                self._grow()

    def new_values(self) -> pl.Series:
        """The values that got a code since the last call."""
        text = str(self._text[: self._text_size].data, "utf-8", PERCENT)
        self._text_size = 0
        return pl.Series([text]).str.split("\n").explode(empty_as_null=False).head(-1)

    def forget(self) -> None:
        self._table.view(np.uint8).fill(0)
        self.size = 0

    def _grow(self) -> None:
        if _SPARE * self.size >= len(self._table):
            old, self._table = self._table, np.zeros(2 * len(self._table), _ENTRY)
            _rehash(old, self._table)
        else:
            self._text = np.concatenate([self._text, np.empty_like(self._text)])


@compiled_with(error_model="numpy")
def _encode(
    buffer: np.ndarray,
    spans: np.ndarray,
    parts: np.ndarray,
    lines: np.ndarray,
    codes: np.ndarray,
    table: np.ndarray,
    text: np.ndarray,
    size: int,
    text_size: int,
) -> tuple[int, int, int]:
    """Stops early where the table or the text needs more room. Returns the lines done, and the two new sizes."""
    mask, hashes = np.uint64(len(table) - 1), np.empty(_GROUP, np.uint64)
    for first in range(0, len(lines), _GROUP):
        group = min(_GROUP, len(lines) - first)
        # While the rest of a group is hashed, the table's entries are on their way from memory.
        for i in range(np.uint64(group)):
            hashes[i] = _hash_value(buffer, spans, lines[np.uint64(first) + i], parts)
            prefetch(table, np.int64(hashes[i] & mask))
        for i in range(np.uint64(group)):
            line, value = lines[np.uint64(first) + i], hashes[i]
            place = value & mask
            while table[place].hash != value and table[place].hash != 0:
                place = (place + np.uint64(1)) & mask
            if table[place].hash != value:
                end = _append(buffer, spans, line, parts, text, text_size) if _SPARE * size < len(table) else -1
                if end < 0:
                    return first + int(i), size, text_size
                text_size, size = end, size + 1
                table[place].hash, table[place].code = value, size
            codes[line] = table[place].code if value else 0
    return len(lines), size, text_size


@inlined
def _hash_value(buffer: np.ndarray, spans: np.ndarray, line: int, parts: np.ndarray) -> np.uint64:
    """0 for a line that has none of the parts."""
    value = np.uint64(0)
    for part in range(np.uint64(len(parts))):
        span = spans[line, parts[part, 0]]
        if span.end:
            own = hash_bytes(buffer, np.int64(span.start), np.int64(span.end))
            value = (combine(value, own) if value else own) | np.uint64(1 << 63)
    return value


@inlined
def _append(buffer: np.ndarray, spans: np.ndarray, line: int, parts: np.ndarray, text: np.ndarray, start: int) -> int:
    """Writes a value at `text[start]`. Returns where it ends, or -1 if there is no room."""
    at = start
    for part in range(len(parts)):
        span = spans[line, parts[part, 0]]
        first, size = np.int64(span.start), np.int64(span.end) - span.start
        if at + max(size, 0) + 2 > len(text):
            return -1
        if not is_blank(buffer, first, first + size):
            if at > start:
                text[at] = parts[part, 1]
                at += 1
            for i in range(size):
                text[np.uint64(at + i)] = buffer[np.uint64(first + i)]
            at += size
    text[at] = _SEPARATOR
    return at + 1


@kernel
def _rehash(old: np.ndarray, table: np.ndarray) -> None:
    mask = np.uint64(len(table) - 1)
    for entry in old:
        if entry.hash:
            place = entry.hash & mask
            while table[place].hash:
                place = (place + np.uint64(1)) & mask
            table[place].hash, table[place].code = entry.hash, entry.code
