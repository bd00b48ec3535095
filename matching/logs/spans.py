"""What the scanners share: where each field of a line lies, and how to find the end of one."""

import numpy as np

from matching.kernels.intrinsics import VECTOR, inlined, lowest_bit, positions_of

SPAN = np.dtype([("start", np.int32), ("end", np.int32)])
"""Where a field lies in the buffer. An end of 0 says that the line has no such field."""
QUOTE, BACKSLASH, SPACE, TAB, DASH, COMMA = b'"\\ \t-,'


@inlined
def find(buffer: np.ndarray, at: int, end: int, byte: int) -> int:
    """The first place of `byte` from `at`, or else `end`."""
    while at < end:
        bits = positions_of(buffer, at, np.uint8(byte))
        if bits:
            return min(at + lowest_bit(bits), end)
        at += VECTOR
    return end


@inlined
def is_escaped(buffer: np.ndarray, start: int, at: int) -> bool:
    backslashes = 0
    while at - backslashes > start and buffer[at - backslashes - 1] == BACKSLASH:
        backslashes += 1
    return backslashes % 2 == 1


@inlined
def is_blank(buffer: np.ndarray, start: int, end: int) -> bool:
    """Whether a field is missing, empty or a dash."""
    return end <= start or (end == start + 1 and buffer[np.uint64(start)] == DASH)


@inlined
def number(buffer: np.ndarray, start: int, end: int) -> int:
    """The value of up to 18 digits; -1 for a blank field and -2 for anything else."""
    if is_blank(buffer, start, end):
        return -1
    value = 0
    while start < end:
        digit = buffer[np.uint64(start)] - 48
        if not 0 <= digit <= 9 or value >= 10**17:
            return -2
        value, start = value * 10 + digit, start + 1
    return value
