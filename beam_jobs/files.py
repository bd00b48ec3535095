"""Local and remote files, in the shape that `matching` asks for."""

import io
import os
import re
from collections.abc import Mapping
from typing import Any, BinaryIO

from apache_beam.io.filesystem import FileSystem

from beam_jobs.runners.stores import reaching
from matching.errors import InputError
from matching.storage.files import LOCAL, FileInfo

LEAST_READ_AHEAD, MOST_READ_AHEAD = 2**15, 2**24


def is_remote(path: str) -> bool:
    return "://" in path


class BeamFiles:
    """A local path, s3:// or gs://. Local ones go to `LOCAL`, since Beam's local writes are not atomic.

    `shared_folder` is one that the launcher has made. A worker that cannot see it would write to a disk of its own.
    """

    def __init__(self, shared_folder: str | None = None) -> None:
        self._shared_folder = shared_folder
        self.local_inputs: set[str] = set()
        """Each local path that this process has asked for."""

    def __reduce__(self) -> tuple[type, tuple[str | None]]:
        return BeamFiles, (self._shared_folder,)

    def find(self, pattern: str) -> list[FileInfo]:
        if not is_remote(pattern):
            self.local_inputs.add(pattern)
            return LOCAL.find(pattern)
        # A name such as `site[1].log` is taken literally when it exists.
        literal = _at_or_below(pattern)
        wildcard = re.search(r"[*?[]", pattern)
        if literal or not wildcard:
            return literal
        # As on a disk, `**/` also matches no folder at all, and a folder that matches brings what it holds.
        glob = FileSystem.translate_pattern(pattern.rstrip("/")).replace(".*/", "(.*/)?").replace(r"\Z", r"(/|\Z)")
        return [file for file in _starting_with(pattern[: wildcard.start()]) if re.match(glob, file.path)]

    def open(self, path: str) -> BinaryIO:
        if not is_remote(path):
            self.local_inputs.add(path)
            return LOCAL.open(path)
        return io.BufferedReader(_RemoteFile(path))

    def write(self, path: str, data: bytes | memoryview) -> None:
        if is_remote(path):
            with reaching(path) as (store, bucket, name):
                store.write(bucket, name, data)
        elif self._shared_folder and not os.path.isdir(self._shared_folder):
            raise InputError(
                f"{self._shared_folder}: a worker cannot see this folder. "
                "Put --out on a disk that all workers mount, or on s3:// or gs://."
            )
        else:
            LOCAL.write(path, data)

    def write_all(self, contents: Mapping[str, bytes | memoryview]) -> None:
        if not any(map(is_remote, contents)):
            LOCAL.write_all(contents)
            return
        for path, data in contents.items():
            self.write(path, data)

    def link(self, source: str, path: str) -> None:
        if not is_remote(path):
            LOCAL.link(source, path)
            return
        with reaching(path) as (store, bucket, name):
            store.copy(bucket, source.split("/", 3)[3], name)

    def delete(self, path: str) -> None:
        if not is_remote(path):
            LOCAL.delete(path)
        elif found := _at_or_below(path):
            with reaching(path) as (store, bucket, _):
                store.delete(bucket, [file.path.split("/", 3)[3] for file in found])


def _at_or_below(path: str) -> list[FileInfo]:
    folder = path.rstrip("/") + "/"
    return [file for file in _starting_with(path) if file.path == path or file.path.startswith(folder)]


def _starting_with(prefix: str) -> list[FileInfo]:
    with reaching(prefix) as (store, bucket, start):
        root = f"{prefix.partition('://')[0]}://{bucket}/"
        # Consoles mark a folder with an empty object whose name ends in a slash.
        return sorted(FileInfo(root + name, size) for name, size in store.list(bucket, start) if not name.endswith("/"))


class _RemoteFile(io.RawIOBase):
    """Fetches little after a seek, and further ahead the longer the reading goes on in order."""

    def __init__(self, path: str) -> None:
        self._path = path
        with reaching(path) as (store, bucket, name):
            self._size = store.size(bucket, name)
        self._position = self._window_start = self._read_ahead = 0
        self._window = memoryview(b"")

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = max(offset + (0, self._position, self._size)[whence], 0)
        return self._position

    def readall(self) -> bytes:
        return bytes(self._take(self._size, whole=True))

    def readinto(self, buffer: Any) -> int:
        taken = self._take(len(buffer))
        buffer[: len(taken)] = taken
        return len(taken)

    def _take(self, wanted: int, whole: bool = False) -> memoryview:
        if self._position >= self._size:
            return memoryview(b"")
        window_end = self._window_start + len(self._window)
        if not self._window_start <= self._position < window_end or (whole and window_end < self._size):
            doubled = 2 * self._read_ahead if self._position == window_end else 0
            self._read_ahead = min(max(doubled, LEAST_READ_AHEAD), MOST_READ_AHEAD)
            self._fetch(max(wanted, self._read_ahead))
        taken = self._window[self._position - self._window_start :][:wanted]
        self._position += len(taken)
        return taken

    def _fetch(self, length: int) -> None:
        end = min(self._position + length, self._size)
        with reaching(self._path) as (store, bucket, name):
            content = store.read(bucket, name, self._position, end - 1)
        if len(content) != end - self._position:
            raise InputError(f"{self._path}: the file changed while it was read. Run again once it is complete.")
        self._window_start, self._window = self._position, memoryview(content)
