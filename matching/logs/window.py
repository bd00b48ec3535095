"""A byte range of a log, seen through one buffer that is used again and again."""

from typing import BinaryIO

import numpy as np

from matching.errors import InputError
from matching.logs.plan import BYTE_ORDER_MARK, Range
from matching.logs.scanner import FIELDS_DIRECTIVE, MAX_LINE
from matching.storage.hashing import PADDING

READ_SIZE = 1 << 21
ENDLESS_LINE = 1 << 28
"""A file with a line of this many bytes is no log, and reading on would take long."""


class Window:
    """`buffer[at:size]` is unread, and `buffer[0]` is byte `offset` of the file's content."""

    def __init__(self) -> None:
        self._bytes = bytearray(MAX_LINE + READ_SIZE + PADDING)
        self.buffer = np.frombuffer(self._bytes, np.uint8)

    def open(self, content: BinaryIO, range_: Range) -> None:
        self._content, self._range, self._ended = content, range_, False
        self.at = self.size = 0
        self.offset = max(range_.start - 1, 0)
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
        return bytes(self._bytes[start : self._bytes.find(b"\n", start)].lstrip(b"\0 \t"))

    def refill(self) -> bool:
        """Reads on. False if the line under way is too long to hold."""
        unread = self._bytes[self.at : self.size]
        if unread.startswith(b"\0\0"):
            # Rotation by copy and truncate can leave gigabytes of NUL before a line. One stays, to mark its start.
            kept = b"\0" + unread.lstrip(b"\0")
            self._range = self._stretched(len(unread) - len(kept))
            unread = bytearray(kept)
        if len(unread) > MAX_LINE:
            return False
        self._bytes[: len(unread)] = unread
        self.offset += self.size - len(unread)
        read = self._content.readinto(self.buffer[len(unread) : len(unread) + READ_SIZE].data)  # type: ignore[attr-defined]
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

    def _stretched(self, dropped: int) -> Range:
        """The range, still holding the start of the line under way after `dropped` bytes of it are forgotten."""
        stop = self._range.stop
        return (
            self._range if stop is None else self._range._replace(stop=max(stop, self.offset + self.at + dropped + 1))
        )


def directive_before(content: BinaryIO, start: int) -> bytes | None:
    """The last `#Fields:` line that starts before byte `start`."""
    for stop in range(start, 0, -READ_SIZE):
        begin = max(stop - READ_SIZE, 0)
        content.seek(begin)
        block = content.read(stop - begin + (1 << 16))
        found = stop - begin
        while (found := block.rfind(b"#", 0, found)) >= 0:
            at_line_start = found == 0 or block[found - 1] in b"\n\0" + BYTE_ORDER_MARK[-1:]
            if at_line_start and block.startswith(FIELDS_DIRECTIVE, found):
                return block[found:].partition(b"\n")[0]
    return None
