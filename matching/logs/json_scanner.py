"""Finding the wanted values in a line of JSON, without building the object."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from matching.kernels.hashing import combine, combine_hashes, hash_bytes, hash_text
from matching.kernels.intrinsics import inlined
from matching.logs.formats import Slot
from matching.logs.spans import COMMA, QUOTE, SPACE, find, is_blank, is_escaped

MAX_DEPTH = 32
KEY = np.dtype([("hash", np.uint64), ("slot", np.int32), ("rank", np.int32)])
_TABLE_SIZE = 2048
_COLON, _OPEN_OBJECT, _CLOSE_OBJECT, _OPEN_LIST, _CLOSE_LIST, _NULL = b":{}[]n"
_REFERRER = int(Slot.REFERRER)


def compile_keys(keys: Sequence[tuple[str, Slot]]) -> np.ndarray:
    """A hash table of dotted key paths. Of two keys for one slot, the earlier wins."""
    table = np.zeros(_TABLE_SIZE, KEY)
    paths = [path.split(".") for path, _ in keys]
    hashes = np.zeros(len(keys), np.uint64)
    for depth in range(max(map(len, paths), default=0)):
        rows = [row for row, path in enumerate(paths) if len(path) > depth]
        hashes[rows] = combine_hashes(hashes[rows], hash_text(pl.Series([paths[row][depth] for row in rows])))
    for rank, (path_hash, (_, slot)) in enumerate(zip(hashes.tolist(), keys, strict=True)):
        place = path_hash % _TABLE_SIZE
        while table["hash"][place]:
            place = (place + 1) % _TABLE_SIZE
        table[place] = path_hash, slot, rank
    return table


def scratch_space() -> tuple[np.ndarray, np.ndarray]:
    """For `read_object`: the key path at each depth, and the rank of the key that filled each slot."""
    return np.zeros(MAX_DEPTH + 1, np.uint64), np.zeros(len(Slot), np.int32)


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
            if at < end and buffer[np.uint64(at)] == _COLON:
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
    return depth == 0 and at == end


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
    if key.hash == 0 or is_blank(buffer, start, stop):
        return
    if fields[key.slot].end == 0 or key.rank < ranks[key.slot]:
        fields[key.slot].start, fields[key.slot].end, ranks[key.slot] = start, stop, key.rank
