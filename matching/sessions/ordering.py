"""Sorting and numbering rows by hashes, the same however the log's lines were ordered."""

import numpy as np
import pyarrow as pa

from matching.storage.intrinsics import inlined, kernel


def runs_of(values: np.ndarray) -> np.ndarray:
    """Where each run of equal values starts, and at the end their number."""
    changes = np.ones(len(values) + 1, np.bool_)
    np.not_equal(values[1:], values[:-1], out=changes[1:-1])
    return np.flatnonzero(changes)


def numbered(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A number for each distinct value, from 0, and for each number a row that has it."""
    encoded = pa.array(values).dictionary_encode()
    numbers, rows = encoded.indices.to_numpy(), np.empty(len(encoded.dictionary), np.uint32)
    rows[numbers] = np.arange(len(numbers), dtype=np.uint32)
    return numbers, rows


def order_by_user(user: np.ndarray, time: np.ndarray, tie: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows in order of user, time and `tie`, and where each user's start in that order."""
    order = np.argsort(user)
    starts = runs_of(user.take(order))
    _sort_within(starts, order, time.take(order), tie)
    return order, starts


@kernel
def _sort_within(starts: np.ndarray, order: np.ndarray, time: np.ndarray, tie: np.ndarray) -> None:
    """Shell sort: most users have a handful of rows, and NumPy cannot sort many short runs in one call."""
    for user in range(len(starts) - 1):
        first, stop = starts[user], starts[user + 1]
        gap = 1
        while 9 * gap < stop - first:
            gap = 3 * gap + 1
        while gap:
            for row in range(first + gap, stop):
                _insert(order, time, tie, first, row, gap)
            gap //= 3


@inlined
def _insert(order: np.ndarray, time: np.ndarray, tie: np.ndarray, first: int, place: int, gap: int) -> None:
    row, when = order[place], time[place]
    while place - gap >= first:
        before = np.uint64(place - gap)
        if time[before] < when or (time[before] == when and tie[order[before]] <= tie[row]):
            break
        order[np.uint64(place)], time[np.uint64(place)] = order[before], time[before]
        place -= gap
    order[np.uint64(place)], time[np.uint64(place)] = row, when
