"""Finding the log files, counting each once, and dividing them into pieces of work."""

import hashlib
import io
import os
import re
import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, BinaryIO, NamedTuple

import polars as pl

from matching.errors import InputError
from matching.kernels.hashing import hash_of_bytes
from matching.logs.formats import FORWARDING_HEADERS, W3C_FIELDS
from matching.storage.compression import is_archive, open_decompressed
from matching.storage.files import FileSystem, find_inputs

BYTE_ORDER_MARK = b"\xef\xbb\xbf"
_HEAD = 1 << 14
_CHUNK = 1 << 20
_EXPANSION = 10  # about what an archived log grows by
_MOST_W3C_RANGES = 4  # each must search back for the #Fields line that governs it
_OPENING_LINES = 4
_PARQUET = b"PAR1"
_AS_W3C: dict[str, Any] = {"separator": "\t", "quote_style": "never", "null_value": "-"}
# What AWS's load balancers and Cloudflare's Logpush write to a bucket, to see that they may.
_TEST_FILE_NAME = re.compile(r"ELB\w*LogTestFile|aws-programmatic-access-test-object|ownership-challenge-\w+\.txt")
_TEST_FILE_TEXT = re.compile(rb'\s*(Enable \w+Log for ELB: [^\n]*|\{"content": ?"tests?"[^\n]*\})\s*')
_CLOUDFRONT_JSON = re.compile(rb'\{.*"cs-uri-stem" ?:')


class Opening(NamedTuple):
    """Enough to know a file's first lines again in another file."""

    path: str
    offset: int
    size: int
    checksum: int
    first_line_hash: int


class LogFile(NamedTuple):
    path: str
    size: int
    archived: bool
    has_directives: bool
    first_lines: tuple[bytes, ...]
    """A few, below any header."""
    first_offset: int
    is_test_file: bool

    def range(self, start: int, stop: int | None) -> "Range":
        is_cloudfront = any(map(_CLOUDFRONT_JSON.match, self.first_lines[:1]))
        return Range(self.path, start, stop, self.has_directives, is_cloudfront)

    @property
    def weight(self) -> int:
        """About how many bytes of lines it holds."""
        return self.size * (_EXPANSION if self.archived else 1)

    @property
    def opening(self) -> Opening | None:
        """None if the file is so short, or its first lines so alike, that another could hold them by chance."""
        if len(self.first_lines) < _OPENING_LINES or len(set(self.first_lines)) == 1:
            return None
        text = b"\n".join(self.first_lines)
        return Opening(self.path, self.first_offset, len(text), zlib.crc32(text), hash_of_bytes(self.first_lines[0]))


class Range(NamedTuple):
    """The lines of a file that start from `start` and before `stop`, or to its end."""

    path: str
    start: int = 0
    stop: int | None = None
    has_directives: bool = False
    is_cloudfront: bool = False


class Piece(NamedTuple):
    number: int
    ranges: tuple[Range, ...]


@dataclass(frozen=True)
class LogFiles:
    files: tuple[LogFile, ...]
    notes: frozenset[str]
    """Of the files that are left out."""

    @property
    def weight(self) -> int:
        return sum(file.weight for file in self.files)

    @property
    def openings(self) -> tuple[Opening, ...]:
        """None are needed for one file."""
        return tuple(filter(None, (file.opening for file in self.files))) if len(self.files) > 1 else ()

    def pieces(self, size: int) -> list[Piece]:
        """Large plain files are cut into byte ranges, and small ones are bundled, to about `size` bytes a piece."""
        pieces: list[list[Range]] = []
        room = 0
        for file in sorted(self.files, key=lambda file: -file.weight):
            ranges = list(_ranges(file, size))
            for range_ in ranges:
                if room < file.weight / len(ranges) / 2 or not pieces:
                    pieces.append([])
                    room = size
                pieces[-1].append(range_)
                room -= file.weight // len(ranges)
        return [Piece(number, tuple(ranges)) for number, ranges in enumerate(pieces)]


def find_logs(files: FileSystem, patterns: Sequence[str]) -> LogFiles:
    found = {_normal(file.path): file for file in find_inputs(files, patterns)}.values()
    with ThreadPoolExecutor(16) as pool:  # on an object store, each look is mostly waiting
        logs = list(pool.map(lambda file: _look_at(files, *file), found))
    notes = {f"{log.path} was left out: it only tests that logs can be delivered." for log in logs if log.is_test_file}
    logs, alike = [log for log in logs if not log.is_test_file], defaultdict(list)
    for log in logs:
        if log.first_lines:
            alike[log.first_lines[0].strip()].append(log.path)
    copies = dict(pair for paths in alike.values() if len(paths) > 1 for pair in _copies(files, paths))
    notes |= {f"{copy} was left out: {original} holds the same lines." for copy, original in copies.items()}
    if not logs:
        raise InputError(f"{' '.join(patterns)}: there is no log yet, only a file that tests their delivery.")
    return LogFiles(tuple(log for log in logs if log.path not in copies), frozenset(notes))


@contextmanager
def open_log(files: FileSystem, path: str) -> Iterator[BinaryIO]:
    """The lines of a file, plain or compressed. The rows of CloudFront's Parquet are given as its W3C lines."""
    with open_decompressed(files, path) as content:
        is_table = content.read(len(_PARQUET)) == _PARQUET
        content.seek(0)
        yield io.BufferedReader(_ParquetLines(content, path)) if is_table else content


class _ParquetLines(io.RawIOBase):
    def __init__(self, content: BinaryIO, path: str) -> None:
        self._chunks, self._unread, self._position = self._rendered(content, path), memoryview(b""), 0

    @staticmethod
    def _rendered(content: BinaryIO, path: str) -> Iterator[bytes]:
        try:
            table = pl.scan_parquet(content)
            known = {_letters(name): name for names in (*W3C_FIELDS.values(), FORWARDING_HEADERS) for name in names}
            names = [name for name in table.collect_schema() if _letters(name) in known]
            # The first field marks the lines as CloudFront's.
            yield f"#Fields: x-edge- {' '.join(known[_letters(name)] for name in names)}\n".encode()
            for rows in table.select(pl.lit("-"), *names).collect_batches(chunk_size=1 << 14):
                rows.write_csv(lines := io.BytesIO(), include_header=False, **_AS_W3C)
                yield lines.getvalue()
        except (OSError, pl.exceptions.PolarsError) as error:
            raise InputError(f"{path}: the Parquet file is cut short or damaged ({error}). Copy it again.") from None

    def readinto(self, buffer: Any) -> int:
        self._unread = self._unread or memoryview(next(self._chunks, b""))
        size = min(len(buffer), len(self._unread))
        buffer[:size], self._unread = self._unread[:size], self._unread[size:]
        self._position += size
        return size

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        """Only forwards."""
        while whence == io.SEEK_SET and self._position < offset and self.read(min(offset - self._position, _CHUNK)):
            pass
        return self._position

    def readable(self) -> bool:
        return True

    seekable = readable


def _letters(name: str) -> str:
    """CloudFront's Parquet files spell cs(User-Agent) as cs_User_Agent."""
    return re.sub("[^a-z]", "", name.lower())


def _normal(path: str) -> str:
    return path if "://" in path else os.path.realpath(path)


def _look_at(files: FileSystem, path: str, size: int) -> LogFile:
    with files.open(path) as stored:
        head = stored.read(_HEAD)
    if archived := is_archive(head) or head.startswith(_PARQUET):
        with open_log(files, path) as content:
            head = content.read(_HEAD)
    _check_container(path, head)
    lines = [line for line in head.removeprefix(BYTE_ORDER_MARK).split(b"\n") if line.strip()]
    entries = [line for line in lines if not line.lstrip().startswith(b"#")]
    _check_lines(path, entries)
    has_directives, offset = len(entries) < len(lines), head.index(entries[0]) if entries else 0
    is_test_file = bool(_TEST_FILE_NAME.fullmatch(os.path.basename(path)) or _TEST_FILE_TEXT.fullmatch(head))
    return LogFile(path, size, archived, has_directives, tuple(entries[:_OPENING_LINES]), offset, is_test_file)


def _copies(files: FileSystem, paths: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Of files that start alike, those whose whole content is the start of another: a copy, or an earlier copy."""
    contents = {path: _digests(files, path, ()) for path in paths}
    lengths = sorted({max(digests) for digests in contents.values()})
    holders: dict[bytes, str] = {}
    for path in sorted(paths, key=lambda path: (-max(contents[path]), len(path), path)):
        ((length, digest),) = contents[path].items()
        if digest in holders:
            yield path, holders[digest]
            continue
        holders[digest] = path
        if shorter := lengths[: lengths.index(length)]:
            holders = dict.fromkeys(_digests(files, path, shorter).values(), path) | holders


def _digests(files: FileSystem, path: str, lengths: Sequence[int]) -> dict[int, bytes]:
    """The digest of the first so many bytes, for each of the rising `lengths`; with none, of the whole."""
    digests, digest, read = {}, hashlib.sha256(), 0
    with open_log(files, path) as content:
        for length in lengths or [1 << 62]:
            while chunk := content.read(min(_CHUNK, length - read)):
                digest.update(chunk)
                read += len(chunk)
            digests[read] = digest.digest()
    return digests


def _ranges(file: LogFile, size: int) -> Iterator[Range]:
    count = 1 if file.archived else max(round(file.size / size), 1)
    count = min(count, _MOST_W3C_RANGES) if file.has_directives else count
    for part in range(count):
        stop = None if part == count - 1 else file.size * (part + 1) // count
        yield file.range(file.size * part // count, stop)


_COMBINED = rb"\S+ \S+ \S+ \[\d"
_ADDRESS = rb"(?:\d{1,3}(?:\.\d{1,3}){3} |[0-9a-f]*:[0-9a-f]*:)"
# Read as they are, the first two would put something else in the place of the address, the host or the path.
_MANGLED = {
    rb".*\x1b\[[0-9;]*m": "hold colour codes. Save them again with `--no-color` (Docker) or `--color=never` (grep)",
    rb"(?:[^\s:]*[./_][^\s:]*:(?=%s|[\w.-]*[a-z]|\d+:|\{)|\d+:(?=\d+\.))(?:(?:\S+ )?%s|\S*\{\")"
    % (_ADDRESS, _COMBINED): "start with a file's name or a line's number, as grep writes. Run `grep -h`, without -n",
    rb'\s+"[^"]+": |\[ ?\{ ?"|\{ ?"records"': (
        "hold a list of JSON, not a request each. Convert it with `jq -c '.[]'`, or Azure's with `jq -c '.records[]'`"
    ),
}
_START = 2_000  # bytes of a line, which keeps the patterns quick


def _check_container(path: str, head: bytes) -> None:
    """By the first bytes of the file's content."""
    if head.startswith((b"\xff\xfe", b"\xfe\xff")):
        raise InputError(f"{path} is UTF-16, as PowerShell's `>` writes. Give the original, or save it as UTF-8.")
    if head.startswith(b"PK\x03\x04") or head[257:262] == b"ustar":
        raise InputError(f"{path} is a zip or tar archive. Unpack it, and give the logs that it holds.")
    if b"\n" not in head and b"\r" in head.strip():
        raise InputError(f"{path}: its lines end in a carriage return alone. Save it with Unix or Windows line ends.")


def _check_lines(path: str, lines: list[bytes]) -> None:
    """By the file's first lines. Most must agree, so that no visitor's request can fail a run."""
    for pattern, complaint in _MANGLED.items():
        if 2 * sum(bool(re.match(pattern, line[:_START])) for line in lines) > len(lines):
            raise InputError(f"{path}: its lines {complaint}.")
