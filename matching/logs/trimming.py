"""Taking out of a field what makes it differ on every line, so that its distinct values stay few."""

import numpy as np

from matching.kernels.intrinsics import inlined
from matching.logs.spans import find

_COLON, _DOT, _SLASH, _DASH, _ZERO, _ONE, _FIVE, _NINE = b":./-0159"
_EPOCH_DIGITS = 10


@inlined
def take_seconds(buffer: np.ndarray, start: int, end: int) -> int:
    """The seconds of a time, whose digits then read as zeros. Only in spellings where their place is sure."""
    if end - start == 8:  # 13:55:36
        clock = start
    elif end - start >= 20 and buffer[start + 2] == _SLASH and buffer[start + 11] == _COLON:  # 10/Oct/2000:13:55:36
        clock = start + 12
    elif end - start >= 19 and buffer[start + 4] == _DASH and buffer[start + 7] == _DASH:  # 2000-10-10T13:55:36
        clock = start + 11
    else:
        return 0
    tens, ones = buffer[clock + 6], buffer[clock + 7]
    is_clock = buffer[clock + 2] == _COLON and buffer[clock + 5] == _COLON
    if not (is_clock and _ZERO <= tens <= _FIVE and _ZERO <= ones <= _NINE):
        return 0
    buffer[clock + 6] = buffer[clock + 7] = _ZERO
    return 10 * (tens - _ZERO) + ones - _ZERO


@inlined
def take_fraction(buffer: np.ndarray, start: int, end: int) -> int:
    """The microseconds of a time, whose digits then read as zeros. Handles `:05.250` and epochs of any unit."""
    at = find(buffer, start, end, _DOT) + 1
    if at > end:
        if end - start not in (13, 16, 19) or buffer[start] != _ONE or not _all_digits(buffer, start, end):
            return 0
        at = start + _EPOCH_DIGITS
    elif not ((at - start > 3 and buffer[at - 4] == _COLON) or _all_digits(buffer, start, start + _EPOCH_DIGITS)):
        return 0  # the dot of a date
    microseconds, worth = 0, 100_000
    while at < end and _ZERO <= buffer[np.uint64(at)] <= _NINE:
        microseconds += (buffer[np.uint64(at)] - _ZERO) * worth
        buffer[np.uint64(at)] = _ZERO
        at, worth = at + 1, worth // 10
    return microseconds


@inlined
def _all_digits(buffer: np.ndarray, start: int, end: int) -> bool:
    while start < end and _ZERO <= buffer[np.uint64(start)] <= _NINE:
        start += 1
    return start == end


@inlined
def end_before_port(buffer: np.ndarray, start: int, end: int) -> int:
    """An address with just one colon has a port. An IPv6 address has more."""
    colon = find(buffer, start, end, _COLON)
    return colon if start < colon < end and find(buffer, colon + 1, end, _COLON) == end else end
