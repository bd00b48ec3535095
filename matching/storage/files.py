"""The little that admatch asks of a file system, and the local one. `beam_jobs` passes in Beam's for remote paths."""

import glob
import os
import shutil
import uuid
from collections.abc import Iterable
from pathlib import Path
from typing import BinaryIO, NamedTuple, Protocol

from matching.errors import InputError


class FileInfo(NamedTuple):
    path: str
    size: int


class FileSystem(Protocol):
    def find(self, pattern: str) -> list[FileInfo]:
        """The file at `pattern`, every file below that folder, or every file that the glob matches; sorted."""

    def open(self, path: str) -> BinaryIO:
        """The stored bytes, seekable and never decompressed."""

    def write(self, path: str, data: bytes | memoryview) -> None:
        """Create or replace a file. A reader sees the old content or the new, never a part."""

    def delete(self, path: str) -> None:
        """Remove a file, or a folder with all that it holds, if it is there."""


class LocalFiles:
    def find(self, pattern: str) -> list[FileInfo]:
        pattern = os.path.expanduser(pattern)
        # A name such as `site[1].log` is taken literally when it exists.
        matches = map(Path, [pattern] if os.path.exists(pattern) else glob.glob(pattern, recursive=True))
        paths = {path for match in matches for path in (match.rglob("*") if match.is_dir() else [match])}
        return sorted(FileInfo(str(path), path.stat().st_size) for path in paths if path.is_file())

    def open(self, path: str) -> BinaryIO:
        try:
            return Path(path).expanduser().open("rb")
        except OSError as error:
            raise InputError(f"{path}: cannot be read ({error.strerror}). Check the path.") from None

    def write(self, path: str, data: bytes | memoryview) -> None:
        target = Path(path).expanduser()
        target.parent.mkdir(parents=True, exist_ok=True)
        draft = target.with_name(f".{target.name}.{uuid.uuid4().hex}.part")
        try:
            draft.write_bytes(data)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)

    def delete(self, path: str) -> None:
        target = Path(path).expanduser()
        if target.is_dir():
            shutil.rmtree(target)
        else:
            target.unlink(missing_ok=True)


LOCAL = LocalFiles()


def find_inputs(files: FileSystem, patterns: Iterable[str]) -> list[FileInfo]:
    """The distinct files that the user's paths name, less hidden files that only a folder or glob brought in."""
    found: set[FileInfo] = set()
    for pattern in patterns:
        matches = files.find(pattern)
        if len(matches) > 1:
            matches = [match for match in matches if not os.path.basename(match.path).startswith(".")]
        if not matches:
            raise InputError(f"{pattern}: no file matches. Check the path; it may be a file, a folder or a glob.")
        found.update(matches)
    return sorted(found)
