"""Numbering the distinct values of a field, so that all later work is done once for each value, not for each line."""

import codecs
from collections.abc import Sequence

import numpy as np
import polars as pl

from matching.logs.formats import Slot
from matching.logs.spans import is_blank
from matching.storage.hashing import combine, hash_bytes
from matching.storage.intrinsics import kernel, prefetch

# A value is known by its hash alone: among a million values, the odds that any two share one are 1 in 18 million.
_ENTRY = np.dtype([("hash", np.uint64), ("code", np.uint32)])
_SPARE = 3  # places in the table for each value
_LOOK_AHEAD = 16
_SEPARATOR = ord("\n")
_JOINERS = {Slot.QUERY: ord("?")}

# A byte that is not UTF-8 becomes what a browser would have sent for it, so two such paths stay apart.
codecs.register_error("percent", lambda error: (f"%{error.object[error.start]:02X}", error.start + 1))  # type: ignore[attr-defined]


class Lexicon:
    """Codes count from 1 in order of appearance; 0 is for a line without the field. Several slots make one value."""

    def __init__(self, slots: Sequence[Slot]) -> None:
        self._slots = slots
        self._table = np.zeros(1 << 10, _ENTRY)
        self._text = np.empty(1 << 16, np.uint8)
        self._text_size = 0
        self.size = 0

    def encode(self, buffer: np.ndarray, spans: np.ndarray, seen: int, hashes: np.ndarray, codes: np.ndarray) -> None:
        """Fills in `codes` for the scanned lines. `seen` has a bit for each slot in use; `hashes` is scratch space."""
        parts = [(slot, _JOINERS.get(slot, ord(" "))) for slot in self._slots if seen >> slot & 1]
        if not parts:
            codes[:] = 0
            return
        done, joined = 0, np.array(parts, np.int32)
        _hash_values(buffer, spans, joined, hashes[: len(codes)])
        while True:
            state = done, self.size, self._text_size
            done, self.size, self._text_size = _encode(
                buffer, spans, joined, hashes, codes, self._table, self._text, *state
            )
            if done == len(codes):
                return
            self._grow()

    def new_values(self) -> pl.Series:
        """The values that got a code since the last call."""
        text = str(self._text[: self._text_size].data, "utf-8", "percent")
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


@kernel
def _hash_values(buffer: np.ndarray, spans: np.ndarray, parts: np.ndarray, hashes: np.ndarray) -> None:
    for part in range(len(parts)):
        slot = np.uint32(parts[part, 0])
        for line in range(np.uint64(len(hashes))):
            start, end = spans[line, slot].start, spans[line, slot].end
            so_far = hashes[line] if part else np.uint64(0)
            if end:
                value = hash_bytes(buffer, start, end)
                so_far = (combine(so_far, value) if so_far else value) | np.uint64(1 << 63)
            hashes[line] = so_far


@kernel
def _encode(
    buffer: np.ndarray,
    spans: np.ndarray,
    parts: np.ndarray,
    hashes: np.ndarray,
    codes: np.ndarray,
    table: np.ndarray,
    text: np.ndarray,
    first: int,
    size: int,
    text_size: int,
) -> tuple[int, int, int]:
    """Stops early where the table or the text needs more room."""
    mask = np.uint64(len(table) - 1)
    for line in range(first, len(codes)):
        prefetch(table, np.int64(hashes[np.uint64(min(line + _LOOK_AHEAD, len(codes) - 1))] & mask))
        value = hashes[np.uint64(line)]
        place = value & mask
        while table[place].hash != value and table[place].hash != 0:
            place = (place + np.uint64(1)) & mask
        if table[place].hash != value:
            needed = 1
            for slot in parts[:, 0]:
                needed += max(spans[line, slot].end - spans[line, slot].start, 0) + 1
            if _SPARE * size >= len(table) or text_size + needed > len(text):
                return line, size, text_size
            value_start = text_size
            for part in range(len(parts)):
                start, end = spans[line, parts[part, 0]].start, spans[line, parts[part, 0]].end
                if not is_blank(buffer, start, end):
                    if text_size > value_start:
                        text[text_size] = parts[part, 1]
                        text_size += 1
                    for i in range(end - start):
                        text[np.uint64(text_size + i)] = buffer[np.uint64(start + i)]
                    text_size += end - start
            text[text_size] = _SEPARATOR
            text_size, size = text_size + 1, size + 1
            table[place].hash, table[place].code = value, size
        codes[np.uint64(line)] = table[place].code if value else 0
    return len(codes), size, text_size


@kernel
def _rehash(old: np.ndarray, table: np.ndarray) -> None:
    mask = np.uint64(len(table) - 1)
    for entry in old:
        if entry.hash:
            place = entry.hash & mask
            while table[place].hash:
                place = (place + np.uint64(1)) & mask
            table[place].hash, table[place].code = entry.hash, entry.code
