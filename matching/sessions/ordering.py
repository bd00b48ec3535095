"""Sorting and numbering rows by hashes, the same however the log's lines were ordered.

Polars takes several times the CPU time for either job: see benchmarks/session_ordering.py.
"""

import numpy as np

from matching.kernels.intrinsics import folded_product, inlined, kernel, prefetch


def runs_of(values: np.ndarray) -> np.ndarray:
    """Where each run of equal values starts, and at the end their number."""
    changes = np.ones(len(values) + 1, np.bool_)
    np.not_equal(values[1:], values[:-1], out=changes[1:-1])
    return np.flatnonzero(changes)


def numbered(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A number for each distinct integer, from 0 in order of appearance, and for each number its first row."""
    numbers, rows = np.empty(len(values), np.int32), np.empty(len(values), np.uint32)
    table = np.zeros(1 << (len(values) + len(values) // 4).bit_length(), np.uint32)
    return numbers, rows[: _number(np.array(values, np.uint64), numbers, rows, table)]


@kernel
def _number(values: np.ndarray, numbers: np.ndarray, rows: np.ndarray, table: np.ndarray) -> int:
    """The distinct values collect at the start of `values`."""
    count, mask = 0, np.uint64(len(table) - 1)
    for row in range(len(values)):
        prefetch(table, np.int64(_spread(values[np.uint64(min(row + 16, len(values) - 1))]) & mask))
        value = values[row]
        place = _spread(value) & mask
        while table[place] and values[np.uint32(table[place] - 1)] != value:
            place = (place + np.uint64(1)) & mask
        if not table[place]:
            values[count], rows[count] = value, row
            count += 1
            table[place] = count
        numbers[row] = table[place] - 1
    return count


@inlined
def _spread(value: np.uint64) -> np.uint64:
    return folded_product(value, np.uint64(0x9E3779B97F4A7C15))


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
