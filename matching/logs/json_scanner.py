"""Finding the wanted values in a line of JSON, without building the object."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from matching.kernels.hashing import combine, combine_hashes, hash_bytes, hash_text
from matching.kernels.intrinsics import inlined
from matching.logs.formats import Slot
from matching.logs.spans import BACKSLASH, COLON, COMMA, QUOTE, SLASH, SPACE, TAB, find, is_blank, is_escaped

MAX_DEPTH = 32
KEY = np.dtype([("hash", np.uint64), ("slot", np.int32), ("rank", np.int32)])
_TABLE_SIZE = 1 << 13
_OPEN_OBJECT, _CLOSE_OBJECT, _OPEN_LIST, _CLOSE_LIST, _NULL, _UNICODE, _H, _TAB, _ZERO = b"{}[]nuht0"
_REQUEST, _METHOD, _PATH = map(int, (Slot.REQUEST, Slot.METHOD, Slot.PATH))
_DATE, _TIME, _REFERRER = map(int, (Slot.DATE, Slot.TIME, Slot.REFERRER))
_LEAST_TRUSTED = 1 << 30


def compile_keys(keys: Sequence[tuple[str, Slot]]) -> np.ndarray:
    """A hash table of dotted key paths, each also as one key with dots. Of two keys for one slot, the earlier wins."""
    table = np.zeros(_TABLE_SIZE, KEY)
    paths = [parts for path, _ in keys for parts in (path.split("."), [path])]
    hashes = np.zeros(len(paths), np.uint64)
    for depth in range(max(map(len, paths), default=0)):
        rows = [row for row, path in enumerate(paths) if len(path) > depth]
        hashes[rows] = combine_hashes(hashes[rows], hash_text(pl.Series([paths[row][depth] for row in rows])))
    places = [0] * _TABLE_SIZE
    for row, path_hash in enumerate(hashes.tolist()):
        place = path_hash % _TABLE_SIZE
        while places[place] not in (0, path_hash):
            place = (place + 1) % _TABLE_SIZE
        if not places[place]:
            places[place], table[place] = path_hash, (path_hash, keys[row // 2][1], row)
    return table


@inlined
def read_object(buffer: np.ndarray, at: int, end: int, keys: np.ndarray, scratch: tuple, fields: np.ndarray) -> bool:
    """Whether the line is one whole JSON object. Fills in `fields`; of a list, the first value counts."""
    parents, ranks = scratch
    depth, path = 0, np.uint64(0)
    while at < end:
        byte = buffer[np.uint64(at)]
        start = stop = at = at + 1
        if byte == QUOTE:
            stop = find(buffer, start, end, QUOTE)
            while stop < end and is_escaped(buffer, start, stop):
                stop = find(buffer, stop + 1, end, QUOTE)
            at = stop + 1
            while at < end and buffer[np.uint64(at)] == SPACE:
                at += 1
            if at < end and buffer[np.uint64(at)] == COLON:
                path = combine(parents[depth], hash_bytes(buffer, start, stop))
                at += 1
                continue
        elif byte == _OPEN_OBJECT:
            depth += 1
            if depth > MAX_DEPTH:
                return False
            parents[depth] = path
            continue
        elif byte == _CLOSE_OBJECT:
            path = parents[depth]
            depth -= 1
            if depth == 0:
                break
            continue
        elif byte <= SPACE or byte in (COMMA, _OPEN_LIST, _CLOSE_LIST):
            continue
        else:
            while at < end and buffer[np.uint64(at)] not in (COMMA, _CLOSE_OBJECT, _CLOSE_LIST, SPACE):
                at += 1
            start, stop = start - 1, start - 1 if byte == _NULL else at
        _keep(buffer, start, stop, path, keys, ranks, fields)
    if fields[_REFERRER].end == 0:  # a header that was not sent has no key
        fields[_REFERRER].start = fields[_REFERRER].end = end
    _settle_namesakes(buffer, fields)
    return depth == 0 and at == end


@inlined
def _settle_namesakes(buffer: np.ndarray, fields: np.ndarray) -> None:
    """People use `date`, `time` and `request` for several things each. The value tells which."""
    date, time, request = fields[_DATE], fields[_TIME], fields[_REQUEST]
    is_clock = time.end - time.start >= 8 and buffer[time.start + 2] == COLON
    if date.end and not is_clock:
        if time.end - time.start < 10:  # it is how long the request took
            time.start, time.end = date.start, date.end
        date.end = 0
    if request.end > request.start and find(buffer, request.start, request.end, SPACE) == request.end:
        other = fields[_PATH if buffer[request.start] in (SLASH, _H) else _METHOD]
        if not other.end:
            other.start, other.end = request.start, request.end
        request.end = 0


@inlined
def unescape(buffer: np.ndarray, start: int, end: int) -> int:
    """Turns a JSON string into the line that it holds, in place. Returns the new end.

    Escapes of letters beyond ASCII are left for `values.unescaped`.
    """
    at = to = start
    while at < end:
        byte = buffer[np.uint64(at)]
        at += 1
        if byte == BACKSLASH and at < end:
            code = buffer[np.uint64(at)]
            if code != _UNICODE:
                byte, at = (
                    np.uint8(code if code in (QUOTE, BACKSLASH, SLASH) else TAB if code == _TAB else SPACE),
                    at + 1,
                )
            elif at + 5 <= end and buffer[at + 1] == buffer[at + 2] == _ZERO and 0 <= buffer[at + 3] - _ZERO < 8:
                low = buffer[at + 4]
                value = 16 * (buffer[at + 3] - _ZERO) + (low & 15) + 9 * (low >> 6)
                byte, at = np.uint8(value if value == TAB else max(value, SPACE)), at + 5
        buffer[np.uint64(to)] = byte
        to += 1
    return to


@inlined
def _keep(
    buffer: np.ndarray,
    start: int,
    stop: int,
    path: np.uint64,
    keys: np.ndarray,
    ranks: np.ndarray,
    fields: np.ndarray,
) -> None:
    place = path % np.uint64(_TABLE_SIZE)
    while keys[place].hash != 0 and keys[place].hash != path:
        place = (place + np.uint64(1)) % np.uint64(_TABLE_SIZE)
    key = keys[place]
    if key.hash == 0:
        return
    rank = _LEAST_TRUSTED if is_blank(buffer, start, stop) else key.rank
    if fields[key.slot].end == 0 or rank < ranks[key.slot]:
        fields[key.slot].start, fields[key.slot].end, ranks[key.slot] = start, stop, rank
