"""Log lines as columnar batches. A column is a code for each line, and a frame with one row for each distinct value."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import polars as pl

from matching.kernels.intrinsics import kernel
from matching.logs.dictionary import Dictionary
from matching.logs.files import Piece, open_log
from matching.logs.formats import Slot
from matching.logs.layouts import Dialect, Grammar, w3c_grammar
from matching.logs.scanner import FIELDS_DIRECTIVE, SLOTS, Outcome, compiled, scan, scratch_space
from matching.logs.settings import LogSettings
from matching.logs.spans import SPAN
from matching.logs.values import unescaped
from matching.logs.window import OverlapSearch, Window, directive_before
from matching.storage.files import FileSystem

BATCH_LINES = 1 << 19
_SCAN_LINES = 1 << 14
_MOST_VALUES = 1 << 19  # that a column remembers from batch to batch

COLUMNS: dict[str, tuple[Slot, ...]] = {
    "time": (Slot.DATE, Slot.TIME),
    "target": (Slot.REQUEST, Slot.METHOD, Slot.URI, Slot.PATH, Slot.QUERY),
    "client": (Slot.CLIENT,),
    "forwarded": (Slot.FORWARDED, Slot.TRAILER),
    "cookie": (Slot.COOKIE, Slot.TRAILER),
    "user": (Slot.USER,),
    "host": (Slot.HOST,),
    "referrer": (Slot.REFERRER,),
    "agent": (Slot.AGENT,),
    "purpose": (Slot.PURPOSE,),
    "content_type": (Slot.CONTENT_TYPE,),
    "trailer": (Slot.TRAILER,),
    "peer": (Slot.PEER,),
}
_SHORT_LIVED = ("time", "client", "forwarded", "cookie")  # few of their values come again in the next batch

Decoder = Callable[[pl.Series], pl.DataFrame]
"""Distinct texts → a row for each. A null is a line without the field, and a dash has become the empty text.

Where the decoder of `target` calls a value `ignored`, later lines with it may have no column but that and `time`.
"""


class CodedColumn(NamedTuple):
    codes: np.ndarray
    values: pl.DataFrame

    def array(self, name: str) -> np.ndarray:
        """A value for each line."""
        return self.values[name].to_numpy().take(self.codes)

    def series(self, name: str) -> pl.Series:
        return self.values[name].gather(self.codes)


class Lines(dict[str, CodedColumn]):
    """The columns of some lines of a batch, each made when it is first asked for."""

    def __init__(self, batch: "Batch", lines: np.ndarray) -> None:
        self.all = batch.columns
        self.count = len(lines)
        self._fraction, self._lines = batch.fraction, lines

    def times(self) -> np.ndarray:
        """Microseconds since 1970."""
        return self["time"].array("time") + self._fraction.take(self._lines)

    def __missing__(self, name: str) -> CodedColumn:
        codes, values = self.all[name]
        return self.setdefault(name, CodedColumn(codes.take(self._lines).astype(np.intp), values))


@dataclass(frozen=True)
class Batch:
    """Its arrays are overwritten by the next batch, so use it before asking for that."""

    paths: list[str]
    path_starts: np.ndarray
    """The first line that comes from each of `paths`."""
    offset: np.ndarray
    outcome: np.ndarray
    status: np.ndarray
    size: np.ndarray
    fraction: np.ndarray
    """The microseconds that were taken out of the column `time`, so that it has few distinct values."""
    columns: dict[str, CodedColumn]

    def __getitem__(self, column: str) -> CodedColumn:
        return self.columns[column]

    def pick(self, lines: np.ndarray) -> Lines:
        return Lines(self, lines)

    def files(self, lines: np.ndarray) -> pl.Series:
        return pl.Series("file", self.paths, pl.String).gather(np.searchsorted(self.path_starts, lines, "right") - 1)


def read_batches(
    files: FileSystem,
    piece: Piece,
    settings: LogSettings,
    grammar: Grammar,
    decoders: Mapping[str, Decoder],
    overlaps: OverlapSearch,
) -> Iterator[Batch]:
    """Every line of a piece, with the columns that `decoders` names. There is at least one batch."""
    window = Window()
    collectors: dict[Dialect, _Collector] = {}
    for range_ in piece.ranges:
        with open_log(files, range_.path) as content:
            current = replace(grammar, dialect=Dialect.CLOUDFRONT) if range_.is_cloudfront else grammar
            directive = directive_before(content, range_.start) if range_.has_directives else None
            window.open(content, range_)
            overlaps.check(window, range_.path)
            while not window.finished:
                if directive:
                    current, directive = w3c_grammar(directive.decode(errors="replace"), settings, range_.path), None
                if current.dialect not in collectors:
                    collectors[current.dialect] = _Collector(current.dialect, decoders)
                collector = collectors[current.dialect]
                if window.has_line:
                    directive = collector.scan(window, range_.path, current)
                else:
                    if not window.refill():
                        collector.add_too_long(window, range_.path)
                        window.pass_line()
                    overlaps.check(window, range_.path)
                if collector.count == BATCH_LINES:
                    yield collector.batch()
    for collector in list(collectors.values()) or [_Collector(grammar.dialect, decoders)]:
        yield collector.batch()


class _Scanned(NamedTuple):
    """What `scan` fills in for each line."""

    offset: np.ndarray
    outcome: np.ndarray
    status: np.ndarray
    size: np.ndarray
    fraction: np.ndarray

    def rows(self, start: int, stop: int | None = None) -> "_Scanned":
        return _Scanned(*(array[start:stop] for array in self))


class _Collector:
    """Gathers the lines of one dialect, from any number of files, into batches."""

    def __init__(self, dialect: Dialect, decoders: Mapping[str, Decoder]) -> None:
        self._dialect, self._decoders = dialect, decoders
        self._spans = np.empty((_SCAN_LINES, SLOTS), SPAN)
        self._every_line, self._wanted = np.arange(_SCAN_LINES, dtype=np.uint32), np.empty(_SCAN_LINES, np.uint32)
        self._ignored = np.zeros(0, np.bool_)
        self._scratch = scratch_space()
        kinds = np.int64, np.uint8, np.int16, np.int64, np.int32
        self._lines = _Scanned(*(np.empty(BATCH_LINES, kind) for kind in kinds))
        self._codes = {name: np.zeros(BATCH_LINES, np.uint32) for name in decoders}
        self._dictionaries = {name: Dictionary(slots) for name, slots in COLUMNS.items() if name in decoders}
        self._values = {name: decode(pl.Series([None], dtype=pl.String)) for name, decode in decoders.items()}
        self._paths: list[tuple[str, int]] = []
        self.count = 0

    def scan(self, window: Window, path: str, grammar: Grammar) -> bytes | None:
        """Takes lines from the window. Returns the last one if it is a `#Fields:` line."""
        lines = self._lines.rows(self.count)
        place, room = (window.at, window.stop, window.size), (self._scratch, self._spans, tuple(lines))
        count, window.at, seen = scan(window.buffer, *place, compiled(grammar), *room)
        window.note_lines(count, any_request=lines.outcome[:count].min() == Outcome.REQUEST)
        self._encode(window.buffer, count, seen)
        last = window.line_at(lines.offset[count - 1]) if lines.outcome[count - 1] == Outcome.SKIPPED else b""
        lines.offset[:count] += window.offset
        self._add(path, count)
        return last if last.startswith(FIELDS_DIRECTIVE) else None

    def add_too_long(self, window: Window, path: str) -> None:
        self._lines.offset[self.count] = window.offset + window.at
        self._lines.outcome[self.count] = Outcome.TOO_LONG
        self._add(path, 1)

    def batch(self) -> Batch:
        columns = {name: CodedColumn(codes[: self.count], self._decoded(name)) for name, codes in self._codes.items()}
        paths, starts = [path for path, _ in self._paths], np.array([start for _, start in self._paths], np.int64)
        lines = self._lines.rows(0, self.count)
        self._paths, self.count = [], 0
        self._codes = {name: np.zeros(BATCH_LINES, np.uint32) for name in self._codes}
        if "ignored" in self._values["target"].columns:
            self._ignored = self._values["target"]["ignored"].to_numpy()
        return Batch(paths, starts, *lines, columns)

    def _encode(self, buffer: np.ndarray, count: int, seen: int) -> None:
        lines = self._every_line[:count]
        for name, dictionary in self._dictionaries.items():
            codes = self._codes[name][self.count : self.count + count]
            dictionary.encode(buffer, self._spans, seen, lines, codes)
            if name == "target":
                lines = self._wanted[: _find_wanted(codes, self._ignored, self._wanted)]

    def _add(self, path: str, count: int) -> None:
        if not self._paths or self._paths[-1][0] != path:
            self._paths.append((path, self.count))
        self.count += count

    def _decoded(self, name: str) -> pl.DataFrame:
        dictionary, values = self._dictionaries[name], self._values[name]
        if dictionary.size >= values.height:
            new = self._decoders[name](unescaped(dictionary.new_values(), name, self._dialect))
            values = self._values[name] = pl.concat([values, new], rechunk=True)
        if name in _SHORT_LIVED or dictionary.size > _MOST_VALUES:
            dictionary.forget()
            self._values[name] = self._decoders[name](pl.Series([None], dtype=pl.String))
        return values


@kernel
def _find_wanted(targets: np.ndarray, ignored: np.ndarray, wanted: np.ndarray) -> int:
    count = 0
    for line in range(len(targets)):
        wanted[np.uint64(count)] = line
        count += not (targets[line] < len(ignored) and ignored[targets[line]])
    return count
