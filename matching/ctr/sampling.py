"""A table of any length, as a bounded sample that keeps the rare clicks."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from matching.ctr.click_reports import counted_rows, impressions_beside, is_result
from matching.ctr.settings import DataSettings
from matching.errors import InputError
from matching.kernels.hashing import combine_hashes, hash_text, reseeded
from matching.storage.files import FileSystem
from matching.tables.cells import Cells, as_flag, as_text
from matching.tables.columns import ROW, Column, plain_name
from matching.tables.formats import read_batches
from matching.tables.reader import table_files

if TYPE_CHECKING:
    import pandas as pd

MAX_COLUMNS = 500
MAX_CELLS = 20_000_000
MAX_BYTES = 300_000_000
# Like ROW, no names that a header can have.
_CLICKED, _COPIES, _DRAW, _BYTES = " clicked", " copies", " draw", " bytes"
_LONGEST_RUN = 1 << 22  # merging takes twice the memory of what is merged


@dataclass(frozen=True)
class Table:
    """Rows as the user gave them, with what it takes to point at a cell."""

    frame: pl.DataFrame
    source: str = "the table"

    @property
    def columns(self) -> list[str]:
        return [name for name in self.frame.columns if name.strip() and not name.startswith(" ")]

    @property
    def plain_columns(self) -> list[str]:
        """Those of a type that a model can read."""
        schema = self.frame.schema
        return [name for name in self.columns if schema[name] not in (pl.Struct, pl.Binary, pl.Object, pl.Duration)]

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


def as_table(frame: "pl.DataFrame | pd.DataFrame", source: str = "the table") -> Table:
    return Table(frame if isinstance(frame, pl.DataFrame) else _from_pandas(frame, source), source)


def _from_pandas(frame: "pd.DataFrame", source: str) -> pl.DataFrame:
    from matching.tables.pandas_frames import as_arrow

    return pl.DataFrame(as_arrow(frame, source)).with_columns(pl.col(pl.Categorical).cast(pl.String))


@dataclass(frozen=True)
class Sample:
    table: Table
    """Without the label and the ignored columns."""
    clicked: np.ndarray
    weights: tuple[float, float]
    """How many rows of the whole table a non-click, and a click, stands for."""
    unlabelled: int = 0
    overclicked: int = 0
    """Rows of counts that were left out, since they have more clicks than impressions."""
    results: tuple[str, ...] = ()
    """Columns beside counts that were left out, since they follow from them."""

    def take(self, rows: np.ndarray, source: str) -> "Sample":
        return replace(self, table=Table(self.table.frame[rows], source), clicked=self.clicked[rows])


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
    """Each impression draws a number, and the lowest draws of the clicks and of the others are kept.

    The same rows are kept however the table is ordered, or split into batches.
    """
    draws, lowest = Draws(settings.seed), _Lowest(settings.max_rows)
    spellings: dict[str, str] = {}
    seen, outcomes = np.zeros(2), _Outcomes(settings)
    for batch in batches:
        frame = _respelt(outcomes.read(batch), spellings)
        spellings |= {plain_name(name): name for name in Table(frame).columns}
        seen += np.bincount(frame[_CLICKED].to_numpy(), frame[_COPIES].to_numpy(), minlength=2)
        lowest.most_rows = min(settings.max_rows, MAX_CELLS // max(len(spellings), 1))
        lowest.add(_with_draws(Table(frame, batch.source), draws))
    if outcomes.overclicked > outcomes.possible:
        raise InputError(f"{source}: most rows have more clicks than impressions. Are the two columns swapped?")
    frame = lowest.rows()
    clicked = frame[_CLICKED].to_numpy()
    weights = seen / np.maximum(np.bincount(clicked, minlength=2), 1)
    table = Table(frame.drop(_CLICKED, _DRAW, _BYTES), source)
    left_out = outcomes.unlabelled, outcomes.overclicked, tuple(sorted(outcomes.results))
    return Sample(table, clicked, (float(weights[0]), float(weights[1])), *left_out)


class _Outcomes:
    """Reads a table's label, or its counts, and keeps a record of what it leaves out."""

    def __init__(self, settings: DataSettings) -> None:
        self._settings = settings
        self.unlabelled = self.overclicked = self.possible = 0
        self.results: set[str] = set()

    def read(self, batch: Table) -> pl.DataFrame:
        """The columns to learn from, with each row's outcome and how many impressions had it."""
        settings = self._settings
        [label] = batch.require([settings.label], "--label names")
        if settings.impressions_column:
            impressions: str | None = batch.require([settings.impressions_column], "--impressions-column names")[0]
        else:
            impressions = impressions_beside(label, batch.columns)
        left_out = {label, impressions, *batch.require(settings.ignore, "--ignore names")}
        names = [name for name in batch.columns if name not in left_out]
        if len(names) > MAX_COLUMNS:
            raise InputError(f"{batch.source}: {len(names):,} columns are over the limit of {MAX_COLUMNS}. Drop some.")
        batch = replace(batch, frame=batch.frame.with_columns(batch.row_numbers.cast(pl.Int64).alias(ROW)))
        if impressions:
            return self._counted(batch, names, impressions, label)
        frame = _with_only(batch.frame, names).with_columns(_flags(batch.cells(label)), pl.lit(1).alias(_COPIES))
        self.unlabelled += frame[_CLICKED].null_count()
        return frame.drop_nulls(_CLICKED)

    def _counted(self, batch: Table, names: list[str], impressions: str, clicks: str) -> pl.DataFrame:
        self.results.update(filter(is_result, names))
        frame, counts = counted_rows(batch.frame, impressions, clicks, batch.source)
        frame = _with_only(frame, [name for name in names if name not in self.results])
        others = counts["impressions"] - counts["clicks"]
        self.overclicked += int((others < 0).sum())
        self.possible += int((others >= 0).sum())
        return pl.concat(
            frame.with_columns(pl.lit(clicked).alias(_CLICKED), copies.alias(_COPIES)).filter(others >= 0, copies > 0)
            for clicked, copies in ((False, others), (True, counts["clicks"]))
        )


class Draws:
    """A random number for each row of a stream, which depends on what the row holds and not on where it stands.

    Equal rows must not share a number, or all would be sampled or none. So each copy draws by its count.
    Counting them takes 8 bytes for each row of the stream.
    """

    def __init__(self, seed: int) -> None:
        self._seed = seed
        self._runs: list[np.ndarray] = []
        """The hashes of all rows so far, in a few sorted arrays."""

    def next(self, texts: Sequence[pl.Series]) -> np.ndarray:
        """From 0 to 1, for the rows of these columns. An empty cell is the same as an absent column."""
        hashes = np.zeros(len(texts[0]), np.uint64)
        for text in texts:
            [name] = hash_text(pl.Series([plain_name(text.name)]))
            hashes += reseeded(hash_text(text), int(name)) * text.is_not_null().to_numpy()
        return reseeded(combine_hashes(hashes, self._earlier_copies(hashes)), self._seed) / 2.0**64

    def _earlier_copies(self, hashes: np.ndarray) -> np.ndarray:
        order = np.argsort(hashes)
        run = hashes[order]
        counts = np.arange(len(run)) - np.searchsorted(run, run)
        for earlier in self._runs:
            firsts = np.searchsorted(earlier, run)
            met = np.flatnonzero(earlier.take(firsts, mode="clip") == run)
            counts[met] += np.searchsorted(earlier, run[met], "right") - firsts[met]
        self._remember(run)
        copies = np.empty_like(hashes)
        copies[order] = counts
        return copies

    def _remember(self, run: np.ndarray) -> None:
        while self._runs and len(self._runs[-1]) <= min(2 * len(run), _LONGEST_RUN):
            run = np.concatenate([self._runs.pop(), run])
            run.sort()
        if len(run):
            self._runs.append(run)


class _Lowest:
    """The rows with the lowest draws that fit. Clicks may fill half of the room, or what the others leave."""

    def __init__(self, most_rows: int) -> None:
        self.most_rows = most_rows
        self._parts: list[pl.DataFrame] = []
        self._ceilings = np.full(2, np.inf)
        """The lowest draw that was left out, of the non-clicks and of the clicks."""

    def add(self, frame: pl.DataFrame) -> None:
        self._parts.append(self._under_ceilings(self._spread(frame)))
        if sum(self._costs(part).sum() for part in self._parts) > 1.25 * self.most_rows:
            self._parts = [self.rows()]

    def rows(self) -> pl.DataFrame:
        frame = pl.concat(self._parts, how="diagonal_relaxed")
        clicked, draws, costs = frame[_CLICKED].to_numpy(), frame[_DRAW].to_numpy(), self._costs(frame)
        for kind in (0, 1):
            others = costs[clicked != kind].sum() if self._ceilings[1 - kind] == np.inf else np.inf
            room = max(self.most_rows // 2, self.most_rows - others)
            own = np.flatnonzero(clicked == kind)
            rising = own[np.argsort(draws[own])]
            if len(left_out := rising[costs[rising].cumsum() > room]):
                self._ceilings[kind] = draws[left_out[0]]
        return self._under_ceilings(frame)

    def _spread(self, frame: pl.DataFrame) -> pl.DataFrame:
        """A row for each copy that could be kept. The draws of a row's n copies are 1/n apart, so they need no list."""
        copies, frame = frame[_COPIES].to_numpy().astype(float), frame.drop(_COPIES)
        if (copies == 1).all():
            return frame
        clicked, draws = frame[_CLICKED].to_numpy(), frame[_DRAW].to_numpy()
        # Under this draw, the batch alone has more copies of an outcome than fit.
        enough = (self.most_rows + len(frame) + 1) / np.maximum(np.bincount(clicked, copies, 2), 1)
        ceilings = np.minimum(self._ceilings, enough).clip(max=1).take(clicked)
        kept = np.ceil(ceilings * copies - draws).astype(np.int64)
        rows = np.repeat(np.arange(len(frame)), kept)
        earlier = np.arange(len(rows)) - (kept.cumsum() - kept)[rows]
        return frame[rows].with_columns(pl.Series(_DRAW, (earlier + draws[rows]) / copies[rows]))

    def _costs(self, frame: pl.DataFrame) -> np.ndarray:
        """A row with more than its share of `MAX_BYTES` counts as several. Sixteenths add up exactly in any order."""
        return np.maximum(frame[_BYTES].to_numpy() * (16 * self.most_rows) // MAX_BYTES / 16, 1)

    def _under_ceilings(self, frame: pl.DataFrame) -> pl.DataFrame:
        return _detached(frame.filter(frame[_DRAW].to_numpy() < self._ceilings.take(frame[_CLICKED].to_numpy())))


def _with_draws(table: Table, draws: Draws) -> pl.DataFrame:
    """With each row's draw, and the length of its text."""
    columns = map(table.cells, table.plain_columns)
    texts = [as_text(cells) if cells.values.dtype.is_nested() else cells.values.cast(pl.String) for cells in columns]
    texts.append(table.frame[_CLICKED].cast(pl.String))
    lengths = pl.DataFrame([text.str.len_bytes().cast(pl.Int64) for text in texts]).sum_horizontal()
    if (several := table.frame[_COPIES] > 1).any():
        texts.append(table.frame[_COPIES].cast(pl.String).set(~several, None))
    return table.frame.with_columns(pl.Series(_DRAW, draws.next(texts)), lengths.alias(_BYTES))


def _respelt(frame: pl.DataFrame, spellings: dict[str, str]) -> pl.DataFrame:
    """The files of one table may spell a name differently. The first spelling stands."""
    earlier = {name: spellings.get(plain_name(name), name) for name in Table(frame).columns}
    return frame.rename({name: spelt for name, spelt in earlier.items() if spelt not in frame})


def _with_only(frame: pl.DataFrame, names: list[str]) -> pl.DataFrame:
    """Not by `select`, since Polars would take a name such as `^a$` for a pattern."""
    return pl.DataFrame([frame.get_column(name) for name in (*names, ROW)])


def _flags(cells: Cells) -> pl.Series:
    spelt = cells.values.unique(maintain_order=True)
    distinct = Cells(spelt, cells.rows.gather(cells.values.arg_unique()), cells.source)
    distinct.refuse(
        (spelt.cast(pl.Float64, strict=False) > 1).fill_null(False),
        "is neither yes nor no. If it is a count of clicks, name the count of impressions with --impressions-column.",
    )
    flags = as_flag(distinct)
    clicked = cells.values.cast(pl.String).replace_strict(spelt.cast(pl.String), flags, return_dtype=pl.Boolean)
    return clicked.cast(pl.Boolean).alias(_CLICKED)


def _detached(frame: pl.DataFrame) -> pl.DataFrame:
    """Filtered text still points into the buffers that it came from, which would keep the whole file in memory."""
    texts = (values for values in frame if values.dtype == pl.String)
    return frame.with_columns(pl.Series(values.name, values.to_arrow()) for values in texts)
