"""Archives, known by their first bytes. Each reader here raises on a truncated one, which Beam's own do not."""

import bz2
import lzma
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO

from isal import igzip, isal_zlib

from matching.errors import InputError
from matching.storage.files import FileSystem

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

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
    with files.open(path) as stored:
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
