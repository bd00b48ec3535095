"""The one parser: it cuts a buffer into lines, and finds where the fields of each lie. Compiled by Numba."""

from enum import IntEnum
from functools import lru_cache

import numpy as np

from matching.kernels.intrinsics import inlined, kernel, load_word
from matching.logs.formats import Slot
from matching.logs.json_scanner import compile_keys, read_object
from matching.logs.layouts import Grammar
from matching.logs.spans import SPACE, end_before_port, find, is_blank, number, take_fraction, take_seconds
from matching.logs.text_scanner import compile_layouts, follow_layout

MAX_LINE = 1 << 20
"""Bytes. Servers cap a request's headers far below this."""


class Outcome(IntEnum):
    """What became of a line. From `IDLE_CONNECTION` on it is rejected, and the name in lower case is the reason."""

    REQUEST = 0
    SKIPPED = 1
    IDLE_CONNECTION = 2
    UNKNOWN_FORMAT = 3
    TOO_LONG = 4
    BAD_REQUEST = 5
    BAD_TIME = 6


SLOTS = 20  # one more than there are, for the fields that are passed over
FIELDS_DIRECTIVE = b"#Fields:"
_FIELDS_WORD = np.frombuffer(FIELDS_DIRECTIVE, np.uint64)[0]
_NEWLINE, _COMMENT, _OPEN_OBJECT = b"\n#{"
_REQUEST, _METHOD, _URI, _PATH, _QUERY = map(int, (Slot.REQUEST, Slot.METHOD, Slot.URI, Slot.PATH, Slot.QUERY))
_TIME, _STATUS, _BYTES, _CLIENT = map(int, (Slot.TIME, Slot.STATUS, Slot.BYTES, Slot.CLIENT))


@lru_cache(64)
def compiled(grammar: Grammar) -> tuple[np.ndarray, np.ndarray]:
    return compile_layouts(grammar.layouts), compile_keys(grammar.json_keys)


@kernel
def scan(
    buffer: np.ndarray,
    at: int,
    stop: int,
    size: int,
    program: tuple,
    scratch: tuple,
    spans: np.ndarray,
    lines: tuple,
) -> tuple[int, int, int]:
    """Scans the whole lines of `buffer[at:size]` that start before `stop`, as far as `spans` and `lines` have room.

    `lines` is the arrays to fill: start, outcome, status, size and fraction. The scan ends after a `#Fields:` line.
    Returns the number of lines, the place reached, and a bit for each slot that a line may have had.
    """
    steps, keys = program
    starts, outcomes = lines[:2]
    line = seen = 0
    while at < stop and line < min(len(spans), len(starts)):
        line_end = find(buffer, at, size, _NEWLINE)
        if line_end == size:
            break
        starts[line] = start = at
        end, at = line_end, line_end + 1
        # Rotation by copy and truncate leaves NUL bytes before a line.
        while start < end and buffer[np.uint64(start)] <= SPACE:
            start += 1
        while start < end and buffer[np.uint64(end - 1)] <= SPACE:
            end -= 1
        fields = spans[line]
        outcome = Outcome.UNKNOWN_FORMAT.value
        if end - start > MAX_LINE:
            outcome = Outcome.TOO_LONG.value
        elif start == end or buffer[np.uint64(start)] == _COMMENT:
            outcome = Outcome.SKIPPED.value
        elif buffer[np.uint64(start)] == _OPEN_OBJECT:
            _clear(fields)
            if read_object(buffer, start, end, keys, scratch, fields):
                outcome = _finish(buffer, fields, line, lines)
                seen |= _slots_in(fields)
        layout = 0
        while outcome == Outcome.UNKNOWN_FORMAT.value and layout < len(steps):
            _clear(fields)
            if follow_layout(buffer, start, end, steps, layout, fields):
                outcome = _finish(buffer, fields, line, lines)
                seen |= steps[layout].slots
            layout = steps[layout].next_layout
        if outcome != Outcome.REQUEST.value:
            _clear(fields)
        outcomes[line] = outcome
        line += 1
        if outcome == Outcome.SKIPPED.value and start < end and load_word(buffer, start) == _FIELDS_WORD:
            break
    return line, at, seen


@inlined
def _clear(fields: np.ndarray) -> None:
    for slot in range(SLOTS):
        fields[slot].start = fields[slot].end = 0


@inlined
def _finish(buffer: np.ndarray, fields: np.ndarray, line: int, lines: tuple) -> int:
    """Reads the numbers, and keeps one form of the request where a line has several."""
    status = number(buffer, fields[_STATUS].start, fields[_STATUS].end)
    size = number(buffer, fields[_BYTES].start, fields[_BYTES].end)
    if fields[_STATUS].end <= fields[_STATUS].start or not -1 <= status <= 999 or size < -1:
        return Outcome.UNKNOWN_FORMAT.value
    statuses, sizes, fractions = lines[2:]
    time, client = fields[_TIME], fields[_CLIENT]
    statuses[line], sizes[line] = status, size
    start, end = np.int64(time.start), np.int64(time.end)
    fractions[line] = 1_000_000 * take_seconds(buffer, start, end) + take_fraction(buffer, start, end)
    client.end = end_before_port(buffer, np.int64(client.start), np.int64(client.end))
    if not is_blank(buffer, fields[_REQUEST].start, fields[_REQUEST].end):
        fields[_METHOD].end = fields[_URI].end = fields[_PATH].end = fields[_QUERY].end = 0
    elif not is_blank(buffer, fields[_URI].start, fields[_URI].end):
        fields[_PATH].end = fields[_QUERY].end = 0
    elif is_blank(buffer, fields[_PATH].start, fields[_PATH].end):
        return Outcome.IDLE_CONNECTION.value if status in (400, 408) else Outcome.BAD_REQUEST.value
    return Outcome.REQUEST.value


@inlined
def _slots_in(fields: np.ndarray) -> int:
    seen = 0
    for slot in range(SLOTS):
        seen |= int(fields[slot].end != 0) << slot
    return seen
