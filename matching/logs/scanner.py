"""The one parser: it cuts a buffer into lines, and finds where the fields of each lie. Compiled by Numba."""

from enum import IntEnum
from functools import lru_cache
from typing import Any

import numpy as np

from matching.kernels.intrinsics import inlined, kernel, load_word
from matching.logs.formats import Slot
from matching.logs.json_scanner import MAX_DEPTH, compile_keys, read_object, unescape
from matching.logs.layouts import Grammar
from matching.logs.spans import (
    QUOTE,
    SLASH,
    SPACE,
    end_before_port,
    find,
    is_blank,
    number,
    take_fraction,
    take_seconds,
)
from matching.logs.text_scanner import compile_layouts, follow_layout

MAX_LINE = 1 << 20
"""Bytes. Servers cap a request's headers far below this."""


class Outcome(IntEnum):
    """What became of a line. From `IDLE_CONNECTION` on it is rejected, and the name in lower case is the reason."""

    REQUEST = 0
    SKIPPED = 1
    IDLE_CONNECTION = 2
    SERVER_MESSAGE = 3
    UNKNOWN_FORMAT = 4  # the first that is a sign of a wrong format
    TOO_LONG = 5
    BAD_REQUEST = 6
    BAD_TIME = 7
    NO_STATUS = 8
    NO_TIME = 9
    NO_ADDRESS = 10
    NO_REQUEST = 11


SLOTS = len(Slot) + 1  # the last is for the fields that are passed over
MOST_WRAPPERS = 4
FIELDS_DIRECTIVE = b"#Fields:"
_FIELDS_WORD = np.frombuffer(FIELDS_DIRECTIVE, np.uint64)[0]
_HTTP = np.frombuffer(b"HTTP", np.uint32)[0]
_SHORTEST_LINE, _USUAL_TIME = 16, 30
_NEWLINE, _COMMENT, _OPEN_OBJECT, _QUESTION, _PLUS, _MINUS, _BRACKET = b"\n#{?+-["
_REQUEST, _METHOD, _URI, _PATH, _QUERY = map(int, (Slot.REQUEST, Slot.METHOD, Slot.URI, Slot.PATH, Slot.QUERY))
_TIME, _STATUS, _BYTES, _HOST, _MESSAGE = map(int, (Slot.TIME, Slot.STATUS, Slot.BYTES, Slot.HOST, Slot.MESSAGE))
_CLIENT, _FORWARDED, _PEER = map(int, (Slot.CLIENT, Slot.FORWARDED, Slot.PEER))
_UNKNOWN = Outcome.UNKNOWN_FORMAT.value


@lru_cache(64)
def compiled(grammar: Grammar) -> tuple[np.ndarray, np.ndarray]:
    return compile_layouts(grammar.layouts), compile_keys(grammar.json_keys)


def scratch_space() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For `scan`: in JSON, the key path at each depth and the rank of the key that filled each slot; and the route."""
    return np.zeros(MAX_DEPTH + 1, np.uint64), np.zeros(len(Slot), np.int32), np.zeros(MOST_WRAPPERS + 1, np.int64)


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
    starts, outcomes = lines[:2]
    scratch[2][:] = 0
    line = seen = 0
    while at < stop and line < min(len(spans), len(starts)):
        line_end = find(buffer, at, size, _NEWLINE)
        if line_end == size:
            break
        starts[line] = at
        start, end = _trimmed(buffer, at, line_end)
        at, fields = line_end + 1, spans[line]
        if end - start > MAX_LINE:
            outcome = Outcome.TOO_LONG.value
        elif start == end or buffer[np.uint64(start)] == _COMMENT:
            outcome = Outcome.SKIPPED.value
        elif end - start < _SHORTEST_LINE:
            outcome = _UNKNOWN
        else:
            outcome, slots = _read_line(buffer, start, end, program, scratch, fields, line, lines)
            seen |= slots
        if outcome != Outcome.REQUEST.value:
            _clear(fields)
        outcomes[line] = outcome
        line += 1
        if outcome == Outcome.SKIPPED.value and start < end and load_word(buffer, start) == _FIELDS_WORD:
            break
    return line, at, seen


@inlined
def _trimmed(buffer: np.ndarray, start: int, end: int) -> tuple[int, int]:
    """Without blanks, and the NUL bytes that rotation by copy and truncate leaves before a line."""
    while start < end and buffer[np.uint64(start)] <= SPACE:
        start += 1
    while start < end and buffer[np.uint64(end - 1)] <= SPACE:
        end -= 1
    return start, end


@inlined
def _read_line(
    buffer: np.ndarray,
    start: int,
    end: int,
    program: tuple,
    scratch: tuple,
    fields: np.ndarray,
    line: int,
    lines: tuple,
) -> tuple[int, int]:
    """Takes off wrappers until a format fits. Returns the outcome, and a bit for each slot that may be filled.

    The `route` of layouts that read the last line goes first. Only if that fails are all layouts searched.
    """
    steps, keys = program
    route = scratch[2]
    depth, searching, host, cause = 0, False, (0, 0), _UNKNOWN
    restart = start, end, depth
    while depth <= MOST_WRAPPERS:
        if start < end and buffer[np.uint64(start)] == _OPEN_OBJECT:
            _clear(fields)
            if read_object(buffer, start, end, keys, scratch[:2], fields):
                cause = _finish(buffer, fields, line, lines)
                if cause < _UNKNOWN:
                    return cause, _slots_in(fields)
                if fields[_MESSAGE].end and cause in (_UNKNOWN, Outcome.NO_STATUS.value):
                    start, end = _span(fields, _MESSAGE)
                    start, end = _trimmed(buffer, start, unescape(buffer, start, end))
                    depth, cause = depth + 1, _UNKNOWN
                    restart = start, end, depth
                    continue
        layout = 0 if searching else route[depth]
        while layout < len(steps):
            _clear(fields)
            if follow_layout(buffer, start, end, steps, layout, fields):
                if not steps[layout].slots >> _STATUS & 1:
                    break
                if not fields[_HOST].end:
                    fields[_HOST].start, fields[_HOST].end = host
                outcome = _finish(buffer, fields, line, lines)
                if outcome != _UNKNOWN:
                    route[depth] = layout
                    return outcome, int(steps[layout].slots) | 1 << _CLIENT | (host[1] > 0) << _HOST
            layout = steps[layout].next_layout if searching else len(steps)
        if layout == len(steps):
            if searching:
                break
            (start, end, depth), searching, host = restart, True, (0, 0)
        elif not fields[_MESSAGE].end:
            return Outcome.SERVER_MESSAGE.value, 0
        else:
            if fields[_HOST].end:
                host = _span(fields, _HOST)
            route[depth] = layout
            start, end = _trimmed(buffer, *_span(fields, _MESSAGE))
            depth += 1
    # What a wrapper holds beside requests is the server's talk, which has no quotation mark and no protocol.
    is_talk = depth > 0 and find(buffer, start, end, QUOTE) == end
    while is_talk and start < end:
        start = find(buffer, start + 1, end, SLASH)
        is_talk = start == end or np.uint32(load_word(buffer, max(start - 4, 0))) != _HTTP
    return Outcome.SERVER_MESSAGE.value if is_talk else cause, 0


@inlined
def _span(fields: np.ndarray, slot: int) -> tuple[Any, Any]:
    return np.int64(fields[slot].start), np.int64(fields[slot].end)


@inlined
def _clear(fields: np.ndarray) -> None:
    for slot in range(SLOTS):
        fields[slot].start = fields[slot].end = 0


@inlined
def _finish(buffer: np.ndarray, fields: np.ndarray, line: int, lines: tuple) -> int:
    """Reads the numbers, and keeps one form of the request where a line has several."""
    status = number(buffer, fields[_STATUS].start, fields[_STATUS].end)
    size = number(buffer, fields[_BYTES].start, fields[_BYTES].end)
    if not fields[_STATUS].end:
        return Outcome.NO_STATUS.value
    if min(status, size) < -1:
        # HAProxy writes -1 for no answer, and a plus before a size that is not final.
        status = -1 if buffer[fields[_STATUS].start] == _MINUS else status
        size = number(buffer, fields[_BYTES].start + (buffer[fields[_BYTES].start] == _PLUS), fields[_BYTES].end)
    if not -1 <= status <= 999 or size < -1:
        return _UNKNOWN
    time, client = fields[_TIME], fields[_CLIENT]
    if client.end - client.start <= 1:
        for other in (_FORWARDED, _PEER):
            if is_blank(buffer, client.start, client.end) and fields[other].end:
                client.start, client.end = fields[other].start, fields[other].end
    if not time.end or not client.end:
        return Outcome.NO_ADDRESS.value if time.end else Outcome.NO_TIME.value
    if time.end - time.start > _USUAL_TIME and find(buffer, time.start, time.end, _BRACKET) < time.end:
        return _UNKNOWN  # it was taken to start at the bracket of an IPv6 address
    statuses, sizes, fractions = lines[2:]
    statuses[line], sizes[line] = status, size
    start, end = np.int64(time.start), np.int64(time.end)
    fractions[line] = 1_000_000 * take_seconds(buffer, start, end) + take_fraction(buffer, start, end)
    client.end = end_before_port(buffer, np.int64(client.start), np.int64(client.end))
    path = fields[_PATH]
    if not is_blank(buffer, fields[_REQUEST].start, fields[_REQUEST].end):
        fields[_METHOD].end = fields[_URI].end = path.end = fields[_QUERY].end = 0
    elif not is_blank(buffer, fields[_URI].start, fields[_URI].end):
        path.end = fields[_QUERY].end = 0
    elif is_blank(buffer, path.start, path.end):
        if not (fields[_REQUEST].end or fields[_URI].end or path.end):
            return Outcome.NO_REQUEST.value
        return Outcome.IDLE_CONNECTION.value if status in (400, 408) else Outcome.BAD_REQUEST.value
    elif find(buffer, path.start, path.end, _QUESTION) < path.end:
        fields[_QUERY].end = 0
    return Outcome.REQUEST.value


@inlined
def _slots_in(fields: np.ndarray) -> int:
    seen = 0
    for slot in range(SLOTS):
        seen |= int(fields[slot].end != 0) << slot
    return seen
