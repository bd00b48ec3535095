"""What the scanners share: where each field of a line lies, and how to find, read and trim one.

Trimming takes out what makes a field differ on every line, so that its distinct values stay few.
"""

import string

import numpy as np

from matching.kernels.intrinsics import VECTOR, inlined, load_word, lowest_bit, positions_of
from matching.logs.formats import Shape

SPAN = np.dtype([("start", np.int32), ("end", np.int32)])
"""Where a field lies in the buffer. An end of 0 says that the line has no such field."""
QUOTE, BACKSLASH, SPACE, TAB, DASH, COMMA = b'"\\ \t-,'
COLON, DOT, SLASH, _ZERO, _ONE, _FIVE, _NINE = b":./0159"
_EPOCH_DIGITS = 10
_DIGIT, _HEX, _LETTER, _POINT, _COLONS, _COMMAS, _SPACES, _BRACKET, _SYMBOL, _QUOTES = (1 << bit for bit in range(10))
_CLASSES = np.full(256, _SYMBOL, np.int32)
for _class, _characters in (
    (_LETTER, string.ascii_letters + "-_"),
    (_HEX, "abcdefABCDEF"),
    (_DIGIT, string.digits),
    *zip((_POINT, _COLONS, _COMMAS, _SPACES, _BRACKET, _QUOTES), (".", ":", ",", " \t", "[]", '"{}'), strict=True),
):
    _CLASSES[list(_characters.encode())] = _class
_BLANK, _NUMBER, _IP, _LIST, _DOTTED, _WORD, _WORDS, _SYMBOLS, _STAMP, _PHRASE, _QUOTED = map(int, Shape)
_FROM_DOT, _PAST_NINE, _TOP_BITS = np.frombuffer(bytes([128 - DOT] * 8 + [127 - _NINE] * 8 + [128] * 8), np.uint64)
_BAR, _T = b"|T"
_UNIX = int.from_bytes(b"unix:", "little")  # nginx's name for a client on a socket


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


@inlined
def take_seconds(buffer: np.ndarray, start: int, end: int) -> int:
    """The seconds of a time, whose digits then read as zeros. Only in spellings where their place is sure."""
    if end - start == 8:  # 13:55:36
        clock = start
    elif end - start >= 20 and buffer[start + 2] == SLASH and buffer[start + 11] == COLON:  # 10/Oct/2000:13:55:36
        clock = start + 12
    elif end - start >= 19 and buffer[start + 4] == DASH and buffer[start + 7] == DASH:  # 2000-10-10T13:55:36
        clock = start + 11
    else:
        return 0
    tens, ones = buffer[clock + 6], buffer[clock + 7]
    is_clock = buffer[clock + 2] == COLON and buffer[clock + 5] == COLON
    if not (is_clock and _ZERO <= tens <= _FIVE and _ZERO <= ones <= _NINE):
        return 0
    buffer[clock + 6] = buffer[clock + 7] = _ZERO
    return 10 * (tens - _ZERO) + ones - _ZERO


@inlined
def take_fraction(buffer: np.ndarray, start: int, end: int) -> int:
    """The microseconds of a time, whose digits then read as zeros. Handles `:05.250` and epochs of any unit."""
    at = find(buffer, start, end, DOT) + 1
    if at > end:
        if end - start not in (13, 16, 19) or buffer[start] != _ONE or not _all_digits(buffer, start, end):
            return 0
        at = start + _EPOCH_DIGITS
    elif not ((at - start > 3 and buffer[at - 4] == COLON) or _all_digits(buffer, start, start + _EPOCH_DIGITS)):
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
    colon = find(buffer, start, end, COLON)
    return colon if start < colon < end and find(buffer, colon + 1, end, COLON) == end else end


@inlined
def is_dotted_number(buffer: np.ndarray, start: int, end: int) -> bool:
    """Whether a field of 8 to 16 bytes has only those from the dot to the nine. It spares `shape_of` most addresses."""
    if not 8 <= end - start <= 16:
        return False
    first, last = load_word(buffer, start), load_word(buffer, end - 8)
    # Each sum sets the top bit of the bytes from some value up.
    inside = (first + _FROM_DOT) & (last + _FROM_DOT) & ~((first + _PAST_NINE) | (last + _PAST_NINE) | first | last)
    return inside & _TOP_BITS == _TOP_BITS


@inlined
def shape_of(buffer: np.ndarray, start: int, end: int) -> int:
    """The `Shape` of a field."""
    if is_blank(buffer, start, end):
        return _BLANK
    seen = 0
    for at in range(start, end):
        seen |= _CLASSES[buffer[np.uint64(at)]]
    if seen == _DIGIT | _POINT:
        return _IP
    if seen & _QUOTES:  # Apache writes an empty login as two of them
        return _BLANK if end == start + 2 and buffer[start] == buffer[start + 1] == QUOTE else _QUOTED
    if seen == _DIGIT:
        return _NUMBER
    if seen & _COMMAS and seen & (_POINT | _COLONS) and not seen & _SYMBOL:
        return _LIST
    if seen & _SPACES:
        return _WORDS if not seen & (_COLONS | _BRACKET) and _are_plain_words(buffer, start, end) else _PHRASE
    colon = find(buffer, start, end, COLON)
    if not seen & (_LETTER | _SYMBOL) and (
        find(buffer, colon + 1, end, COLON) < end or seen == _DIGIT | _POINT | _COLONS
    ):
        return _IP
    if end - start >= 19 and buffer[start + 4] == DASH and buffer[start + 10] == _T and colon == start + 13:
        return _STAMP
    if (
        seen & _BRACKET
        or buffer[end - 1] == _BAR
        or (buffer[end - 1] == COLON and np.int64(load_word(buffer, start)) & 0xFFFFFFFFFF != _UNIX)
    ):
        return _PHRASE
    return _SYMBOLS if seen & _SYMBOL or buffer[end - 1] == DOT else _DOTTED if seen & _POINT else _WORD


@inlined
def _are_plain_words(buffer: np.ndarray, start: int, end: int) -> bool:
    """None is a dash or has a dot within it, as an empty field or a site's name would."""
    for at in range(start, end):
        ends_word = at + 1 == end or buffer[at + 1] == SPACE
        if (buffer[at] == DOT and not ends_word) or (buffer[at] == DASH and ends_word):
            return False
    return True
