"""A byte range of a log, seen through one buffer that is used again and again, and searched for other files."""

import zlib
from collections import defaultdict
from collections.abc import Iterable
from typing import BinaryIO

import numpy as np

from matching.errors import InputError
from matching.kernels.hashing import PADDING, hash_bytes
from matching.kernels.intrinsics import kernel
from matching.logs.files import BYTE_ORDER_MARK, Opening, Range, open_log
from matching.logs.scanner import FIELDS_DIRECTIVE, MAX_LINE
from matching.logs.spans import find
from matching.storage.files import FileSystem

READ_SIZE = 1 << 21
_PAST_RANGE = 1 << 16  # enough for the line that ends a range
ENDLESS_LINE = 1 << 28
"""A file with a line of this many bytes is no log, and reading on would take long."""
BARREN_LINES, BARREN_BYTES = 10_000_000, 16 << 30
"""Nor is a file that goes on for so long without a request. The bytes leave room for what rotation leaves behind."""
_BLANKS = bytes(range(ord(" ") + 1))


class Window:
    """`buffer[at:size]` is unread, and `buffer[0]` is byte `offset` of the file's content."""

    def __init__(self) -> None:
        self._bytes = bytearray(MAX_LINE + READ_SIZE + PADDING)
        self.buffer = np.frombuffer(self._bytes, np.uint8)

    def open(self, content: BinaryIO, range_: Range) -> None:
        self._content, self._range, self._ended = content, range_, False
        self.at = self.size = 0
        self.offset = self._barren_from = max(range_.start - 1, 0)
        self._barren_lines = 0
        if range_.start:
            # The line that holds the byte before the range belongs to the range before.
            content.seek(self.offset)
            self.pass_line()
        elif self.refill() and self._bytes.startswith(BYTE_ORDER_MARK, 0, self.size):
            self.at = len(BYTE_ORDER_MARK)

    @property
    def stop(self) -> int:
        """Lines that start here or later belong to the next range."""
        return self.size if self._range.stop is None else min(self._range.stop - self.offset, self.size)

    @property
    def finished(self) -> bool:
        past_range = self._range.stop is not None and self.offset + self.at >= self._range.stop
        return past_range or (self._ended and self.at == self.size)

    @property
    def has_line(self) -> bool:
        return self._bytes.find(b"\n", self.at, self.size) >= 0

    def line_at(self, start: int) -> bytes:
        return bytes(self._bytes[start : self._bytes.find(b"\n", start)].lstrip(_BLANKS))

    def note_lines(self, count: int, any_request: bool) -> None:
        """Of those just taken from the window."""
        self._barren_lines += count
        if any_request:
            self._barren_lines, self._barren_from = 0, self.offset + self.at

    def refill(self) -> bool:
        """Reads on. False if the line under way is too long to hold."""
        self._check_not_barren()
        self._pass_nuls()
        unread = self._bytes[self.at : self.size]
        if len(unread) > MAX_LINE:
            return False
        self._bytes[: len(unread)] = unread
        self.offset += self.size - len(unread)
        wanted = READ_SIZE if self._range.stop is None else max(self._range.stop - self.offset, 0) + _PAST_RANGE
        room = self.buffer[len(unread) : len(unread) + min(wanted, READ_SIZE)]
        read = self._content.readinto(room.data)  # type: ignore[attr-defined]
        self.at, self.size, self._ended = 0, len(unread) + read, not read
        if self._ended and unread:
            self._bytes[self.size] = ord("\n")
            self.size += 1
        return True

    def pass_line(self) -> None:
        """Moves past the end of the line under way, however long."""
        start = self.offset + self.at
        while (end := self._bytes.find(b"\n", self.at, self.size)) < 0 and not self._ended:
            if self._bytes.startswith(b"\0", self.at, self.size):
                start = self.offset + self.size
            self.at = self.size
            if self.offset - start > ENDLESS_LINE:
                raise InputError(
                    f"{self._range.path}: the line at byte {start:,} is over {ENDLESS_LINE >> 20} MB long, "
                    "so this is no log. Leave it out."
                )
            if self.finished:
                return
            self.refill()
        self.at = end + 1 if end >= 0 else self.size

    def _check_not_barren(self) -> None:
        if self._barren_lines > BARREN_LINES or self.offset - self._barren_from > BARREN_BYTES:
            raise InputError(
                f"{self._range.path}: from byte {self._barren_from:,} on, no request can be read for over "
                f"{BARREN_LINES:,} lines or {BARREN_BYTES >> 30} GB. Leave the file out, or give its --log-format."
            )

    def _pass_nuls(self) -> None:
        """Rotation by copy and truncate can leave gigabytes of NUL before a line. One stays, to mark its start."""
        if not self._bytes.startswith(b"\0\0", self.at, self.size):
            return
        is_text = self.buffer[self.at : self.size] != 0
        self.at += int(is_text.argmax() if is_text.any() else len(is_text)) - 1
        if self._range.stop is not None:  # the line still belongs to this range
            self._range = self._range._replace(stop=max(self._range.stop, self.offset + self.at + 1))


def directive_before(content: BinaryIO, start: int) -> bytes | None:
    """The last `#Fields:` line that starts before byte `start`."""
    for stop in range(start, 0, -READ_SIZE):
        begin = max(stop - READ_SIZE, 0)
        content.seek(begin)
        block = content.read(stop - begin - 1) + content.readline(MAX_LINE) + b"\n"
        end = len(block)
        while (found := block.rfind(FIELDS_DIRECTIVE, 0, end)) >= 0:
            end = block.rfind(b"\n", 0, found) + 1
            line = block[end : block.find(b"\n", found)]
            line = (line if begin + end else line.removeprefix(BYTE_ORDER_MARK)).lstrip(_BLANKS)
            if line.startswith(FIELDS_DIRECTIVE):
                return line
    return None


_NEWLINE = ord("\n")
_TABLE_SIZE = 1 << 20
_CHUNK = 1 << 20


class OverlapSearch:
    """Looks among the lines that are being read for the opening of any other file."""

    def __init__(self, files: FileSystem, openings: Iterable[Opening]) -> None:
        self._files = files
        self._openings: dict[int, list[Opening]] = defaultdict(list)
        self._table = np.zeros(_TABLE_SIZE, np.bool_)
        for opening in openings:
            self._openings[opening.first_line_hash].append(opening)
            self._table[opening.first_line_hash % _TABLE_SIZE] = True

    def check(self, window: Window, path: str) -> None:
        """Call it before the window's lines are scanned, which changes them."""
        at = window.at
        while self._openings and at < window.stop:
            start, at, line_hash = _next_candidate(window.buffer, at, window.stop, window.size, self._table)
            for opening in self._openings.get(line_hash, ()):
                text = window.buffer[start : window.size][: opening.size]
                may_fit = len(text) < opening.size or zlib.crc32(text.data) == opening.checksum
                if may_fit and opening.path != path and self._agree(path, window.offset + start, opening):
                    raise InputError(
                        f"{opening.path} repeats the lines of {path} from byte {window.offset + start:,} on, so they "
                        "would count twice. Leave one of them out, or cut the repeated lines."
                    )

    def _agree(self, path: str, offset: int, opening: Opening) -> bool:
        """Whether the two files are the same until one ends. Two servers' logs may share a few health checks."""
        with open_log(self._files, path) as one, open_log(self._files, opening.path) as other:
            one.seek(offset)
            other.seek(opening.offset)
            agreed = 0
            while (chunk := one.read(_CHUNK)) and (other_chunk := other.read(len(chunk))):
                if not chunk.startswith(other_chunk):
                    return False
                agreed += len(other_chunk)
        return agreed >= opening.size


@kernel
def _next_candidate(buffer: np.ndarray, at: int, stop: int, size: int, table: np.ndarray) -> tuple[int, int, np.uint64]:
    """The next line whose hash is in the table: its start, the next line's start, and the hash. That is 0 for none."""
    while at < stop:
        end = find(buffer, at, size, _NEWLINE)
        line_hash = hash_bytes(buffer, at, end)
        if table[line_hash % np.uint64(_TABLE_SIZE)]:
            return at, end + 1, line_hash
        at = end + 1
    return at, at, np.uint64(0)
