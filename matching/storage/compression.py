"""Archives, known by their first bytes. Each reader here raises on a truncated one, which Beam's own do not."""

import bz2
import io
import lzma
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO, cast

from isal import igzip, isal_zlib

from matching.errors import InputError
from matching.storage.files import FileSystem

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

MAX_EXPANSION = 250
MAX_WHOLE = 1 << 30  # for formats that must be read whole
_HARMLESS = 64 << 20  # up to this size, an archive may expand by any factor
_LOOK_AHEAD = 1 << 20

_READERS: dict[tuple[bytes, ...], Callable[..., Any]] = {
    (b"\x1f\x8b",): igzip.open,
    tuple(b"BZh%d" % level for level in range(1, 10)): bz2.open,
    (b"\x28\xb5\x2f\xfd", b"\x50\x2a\x4d\x18"): zstd.open,  # the second is the frame that pzstd starts with
    (b"\xfd7zXZ",): lzma.open,
}
_DAMAGE: tuple[Any, ...] = (EOFError, igzip.BadGzipFile, isal_zlib.error, zstd.ZstdError, lzma.LZMAError)


def is_archive(head: bytes) -> bool:
    return any(map(head.startswith, _READERS))


@contextmanager
def open_decompressed(files: FileSystem, path: str) -> Iterator[BinaryIO]:
    """The content of a file, whether it is plain or gzip, bzip2, zstd or xz."""
    with files.open(path) as stored, _content_of(stored, path) as content:
        yield content


@contextmanager
def open_bounded(files: FileSystem, path: str) -> Iterator[BinaryIO]:
    """As `open_decompressed`, for readers that keep what they read: an archive may expand only so far."""
    with files.open(path) as stored, _content_of(stored, path) as content:
        if content is stored:
            yield stored
            return
        unpacked = Unpacked(content, stored, path)
        # Unpacking is far quicker than parsing, so a look ahead spares the wait for a refusal.
        while stored.tell() <= _LOOK_AHEAD and unpacked.read(_LOOK_AHEAD):
            pass
        unpacked.seek(0)
        yield cast(BinaryIO, unpacked)


def check_expansion(unpacked: int, stored: int, path: str, limit: int = MAX_EXPANSION) -> None:
    if unpacked > max(_HARMLESS, limit * stored):
        raise InputError(
            f"{path}: this unpacks to over the limit of {limit:,} times its size. "
            "Check that it is the right file; if it is, give its table as a plain CSV file."
        )


class Unpacked(io.BufferedIOBase):
    """The content of an archive, which is refused as soon as it outgrows the part of the archive that was read."""

    def __init__(self, content: BinaryIO, stored: BinaryIO, path: str) -> None:
        self._content, self._stored, self._path = content, stored, path

    def read(self, size: int | None = -1) -> bytes:
        if size is None or size < 0:
            return b"".join(iter(lambda: self.read(_HARMLESS), b""))
        chunk = self._content.read(size)
        check_expansion(self._content.tell(), self._stored.tell(), self._path)
        return chunk

    read1 = read

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        return self._content.seek(offset, whence)

    def readable(self) -> bool:
        return True


@contextmanager
def _content_of(stored: BinaryIO, path: str) -> Iterator[BinaryIO]:
    head = stored.read(8)
    stored.seek(0)
    reader = next((reader for magic, reader in _READERS.items() if head.startswith(magic)), None)
    if reader is None:
        yield stored
        return
    try:
        with reader(stored, "rb") as content:
            yield content
    except Exception as error:
        # bz2 reports damage as a bare OSError, which unlike the system's own has no errno.
        if not isinstance(error, _DAMAGE) and (type(error) is not OSError or error.errno):
            raise
        raise InputError(
            f"{path}: the archive is truncated or damaged ({error}). Copy it again, or leave it out."
        ) from None
