"""A table of any length, as a bounded sample that keeps the rare clicks."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from matching.ctr.settings import DataSettings
from matching.errors import InputError
from matching.storage.cells import Cells, as_flag
from matching.storage.columns import ROW, Column, plain_name
from matching.storage.files import FileSystem
from matching.storage.formats import read_batches
from matching.storage.tables import table_files

MAX_COLUMNS = 500
MAX_CELLS = 20_000_000
MAX_BYTES = 300_000_000
_CLICKED, _DRAW = " clicked", " draw"  # like ROW, no name that a header can have


@dataclass(frozen=True)
class Table:
    """Rows as the user gave them, with what it takes to point at a cell."""

    frame: pl.DataFrame
    source: str = "the table"

    @property
    def columns(self) -> list[str]:
        return [name for name in self.frame.columns if name.strip() and not name.startswith(" ")]

    @property
    def row_numbers(self) -> pl.Series:
        return self.frame[ROW] if ROW in self.frame else pl.int_range(1, self.frame.height + 1, eager=True)

    def find(self, name: str) -> str | None:
        """The table's own spelling of a column's name."""
        columns = self.columns
        if name in columns:
            return name
        alike = [column for column in columns if plain_name(column) == plain_name(name)]
        if len(alike) > 1:
            raise InputError(f"{self.source}: {alike[0]!r} and {alike[1]!r} could both be {name!r}. Keep one.")
        return alike[0] if alike else None

    def require(self, names: Sequence[str], needed_by: str) -> list[str]:
        found = [self.find(name) for name in names]
        if missing := [repr(name) for name, spelt in zip(names, found, strict=True) if spelt is None]:
            shown = ", ".join(repr(name[:40]) for name in self.columns[:30])
            raise InputError(
                f"{self.source}: there is no column {', '.join(missing)}, which {needed_by}. The header has {shown}."
            )
        return [name for name in found if name]

    def cells(self, name: str) -> Cells:
        return Cells(self.frame.get_column(self.find(name) or name), self.row_numbers, self.source)


@dataclass(frozen=True)
class Sample:
    table: Table
    """Without the label and the ignored columns."""
    clicked: np.ndarray
    weights: tuple[float, float]
    """How many rows of the whole table a non-click, and a click, stands for."""
    unlabelled: int = 0

    def take(self, rows: np.ndarray) -> "Sample":
        return replace(self, table=replace(self.table, frame=self.table.frame[rows]), clicked=self.clicked[rows])


def read_tables(files: FileSystem, path: str, expected: Iterable[str | Column]) -> Iterator[Table]:
    """A file, folder or glob in batches. The `expected` columns show which row is the header."""
    columns = [Column(column) if isinstance(column, str) else column for column in expected]
    for part in table_files(files, path):
        for batch in read_batches(files, part, columns):
            table = Table(batch, part)
            if repeated := [name.strip() for name in table.columns if name.endswith(" ") and name.strip() in batch]:
                raise InputError(f"{part}: several columns are named {repeated[0]!r}. Keep one.")
            yield table


def sample_table(files: FileSystem, path: str, settings: DataSettings) -> Sample:
    return draw_sample(read_tables(files, path, [settings.label]), settings, path)


def draw_sample(batches: Iterable[Table], settings: DataSettings, source: str = "the table") -> Sample:
    """Each row draws a number, and the lowest draws of the clicks and of the others are kept."""
    random = np.random.default_rng(settings.seed)
    kept: list[pl.DataFrame] = []
    spellings: dict[str, str] = {}
    seen, unlabelled, size = np.zeros(2, np.int64), 0, 0.0
    limit, ceilings = settings.max_rows, np.ones(2)
    for batch in batches:
        frame = _labelled(batch, settings)
        # The files of one table may spell a name differently.
        frame = frame.rename({name: spellings.get(plain_name(name), name) for name in _respelt(frame, spellings)})
        spellings |= {plain_name(name): name for name in Table(frame).columns}
        unlabelled += batch.frame.height - frame.height
        clicked, draws = frame[_CLICKED].to_numpy().astype(int), random.random(frame.height)
        seen += np.bincount(clicked, minlength=2)
        size += frame.estimated_size()
        limit = min(limit, MAX_CELLS // max(len(spellings), 1))
        if size > MAX_BYTES:
            limit = min(limit, int(MAX_BYTES * seen.sum() / size))
        kept.append(_detached(frame.with_columns(pl.Series(_DRAW, draws)).filter(draws <= ceilings[clicked])))
        if sum(part.height for part in kept) > 1.25 * limit:
            kept = [_lowest_draws(kept, limit, ceilings)]
    frame = _lowest_draws(kept, limit, ceilings)
    clicked = frame[_CLICKED].to_numpy()
    weights = seen / np.maximum(np.bincount(clicked, minlength=2), 1)
    table = Table(frame.drop(_CLICKED, _DRAW), source)
    return Sample(table, clicked, (float(weights[0]), float(weights[1])), unlabelled)


def _respelt(frame: pl.DataFrame, spellings: dict[str, str]) -> list[str]:
    return [name for name in Table(frame).columns if spellings.get(plain_name(name), name) not in frame]


def _labelled(batch: Table, settings: DataSettings) -> pl.DataFrame:
    [label] = batch.require([settings.label], "--label names")
    left_out = {label, *batch.require(settings.ignore, "--ignore names")}
    columns = [batch.frame.get_column(name) for name in batch.columns if name not in left_out]
    if len(columns) > MAX_COLUMNS:
        raise InputError(f"{batch.source}: {len(columns):,} columns are over the limit of {MAX_COLUMNS}. Drop some.")
    cells = batch.cells(label)
    spelt = cells.values.unique(maintain_order=True)
    distinct = Cells(spelt, cells.rows.gather(cells.values.arg_unique()), cells.source)
    distinct.refuse(
        (spelt.cast(pl.Float64, strict=False) > 1).fill_null(False),
        "is neither yes nor no. Training needs a row for each impression; give counts to `admatch run --clicks`.",
    )
    flags = as_flag(distinct)
    clicked = cells.values.cast(pl.String).replace_strict(spelt.cast(pl.String), flags, return_dtype=pl.Boolean)
    frame = pl.DataFrame([*columns, cells.rows.cast(pl.Int64).alias(ROW), clicked.cast(pl.Boolean).alias(_CLICKED)])
    return frame.drop_nulls(_CLICKED)


def _lowest_draws(parts: list[pl.DataFrame], limit: int, ceilings: np.ndarray) -> pl.DataFrame:
    """Clicks may fill half of the sample, or what the others leave. Lowers `ceilings` to the highest draws kept."""
    frame = pl.concat(parts, how="diagonal_relaxed")
    clicked, draws = frame[_CLICKED].to_numpy().astype(int), frame[_DRAW].to_numpy()
    counts = np.bincount(clicked, minlength=2)
    for kind in (0, 1):
        room = max(limit // 2, limit - counts[1 - kind])
        if counts[kind] > room:
            ceilings[kind] = np.partition(draws[clicked == kind], room - 1)[room - 1]
    return _detached(frame.filter(draws <= ceilings[clicked]))


def _detached(frame: pl.DataFrame) -> pl.DataFrame:
    """Filtered text still points into the buffers that it came from, which would keep the whole file in memory."""
    texts = (values for values in frame if values.dtype == pl.String)
    return frame.with_columns(pl.Series(values.name, values.to_arrow()) for values in texts)
