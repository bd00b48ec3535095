"""The little that admatch asks of a file system, and the local one. `beam_jobs` passes in Beam's for remote paths."""

import errno
import glob
import os
import shutil
import uuid
from collections.abc import Iterable, Mapping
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

    def write_all(self, contents: Mapping[str, bytes | memoryview]) -> None:
        """`write` each in turn. A disk that has no room for them all takes none."""

    def link(self, source: str, path: str) -> None:
        """Give a file that never changes a second name, without reading it where the store allows that."""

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
        self.write_all({path: data})

    def write_all(self, contents: Mapping[str, bytes | memoryview]) -> None:
        replacements = {path: _Replacement(path) for path in contents}
        try:
            for path, replacement in replacements.items():
                replacement.stage(contents[path])
            for path, replacement in replacements.items():  # noqa: B007 (the message names `path`)
                replacement.part.replace(replacement.target)
        except FileNotFoundError:
            raise OSError(f"{path}: another process wrote or removed it at the same time. Try again.") from None
        except OSError as error:
            raise cannot_write(path, error) from None
        finally:
            for replacement in replacements.values():
                shutil.rmtree(replacement.part.parent, ignore_errors=True)

    def link(self, source: str, path: str) -> None:
        original, target = Path(source).expanduser(), Path(path).expanduser()
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
            target.hardlink_to(original)
        except OSError:  # some disks have no links
            self.write(path, original.read_bytes())

    def delete(self, path: str) -> None:
        target = Path(path).expanduser()
        if target.is_dir():
            shutil.rmtree(target)
        else:
            target.unlink(missing_ok=True)
            shutil.rmtree(_parts_folder(target), ignore_errors=True)


LOCAL = LocalFiles()


def _parts_folder(target: Path) -> Path:
    """One for each file, so that what a killed writer left goes when that file is next written or deleted."""
    return target.with_name(f".{target.name}.parts")


class _Replacement:
    """A file, and the hidden part that is to replace it."""

    def __init__(self, path: str) -> None:
        self.target = Path(os.path.realpath(os.path.expanduser(path)))
        if os.path.exists(os.path.expanduser(path)) and not self.target.is_file():
            raise InputError(f"{path} is a folder or a device. Name a file.")
        self.part = _parts_folder(self.target) / f".{uuid.uuid4().hex}.part"

    def stage(self, data: bytes | memoryview) -> None:
        self.part.parent.mkdir(parents=True, exist_ok=True)
        self.part.touch()
        if self.target.exists():
            shutil.copymode(self.target, self.part)
        with self.part.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())


def cannot_write(path: str, error: OSError) -> Exception:
    """A path that cannot be written is the user's mistake; a full or failing disk is not."""
    fault = f"{path}: cannot be written ({error.strerror or error})."
    if error.errno in (errno.EACCES, errno.EPERM, errno.EROFS, errno.ENOTDIR, errno.EEXIST, errno.ENAMETOOLONG):
        return InputError(f"{fault} Check the path and its permissions, or name another.")
    return OSError(f"{fault} Make room on that disk, or name a path on another.")


def find_inputs(files: FileSystem, patterns: Iterable[str]) -> list[FileInfo]:
    """The distinct files that the user's paths name, less hidden files that only a folder or glob brought in."""
    found: set[FileInfo] = set()
    for pattern in patterns:
        matches = files.find(pattern)
        if len(matches) > 1:
            matches = [match for match in matches if not os.path.basename(match.path).startswith(".")]
        if not matches and os.path.isdir(os.path.expanduser(pattern)):
            raise InputError(f"{pattern}: the folder is empty. Check the path, and whatever should have filled it.")
        if not matches:
            raise InputError(f"{pattern}: no file matches. Check the path; it may be a file, a folder or a glob.")
        found.update(matches)
    return sorted(found)
