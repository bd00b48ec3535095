"""What each column holds, and its cells as the codes and numbers that every model takes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import polars as pl

from matching.ctr.click_reports import SLOT
from matching.ctr.sampling import Table
from matching.kernels.hashing import hash_text
from matching.tables.cells import Cells, as_number, as_text
from matching.tables.column_types import amounts_in
from matching.tables.columns import plain_name, spellings
from matching.tables.personal_data import holds_contact_detail, without_personal_data
from matching.tables.times import as_time, holds_times

MAX_BINS = 64
MAX_VALUES = 100_000
_MAX_SLOTS = 16
RARE, EMPTY, FIRST_VALUE = 0, 1, 2

Kind = Literal["category", "number", "hour", "weekday", "date"]


@dataclass(frozen=True)
class Field:
    """One reading of a column. Numbers that repeat may be ids, so they get two fields, and the model decides."""

    column: str
    kind: Kind
    levels: np.ndarray
    """Sorted. For a category, the hashes of its values, so that no model holds a name; else the edges of its bins."""
    placeholders: tuple[str, ...] = ()
    """What stood for a missing number in training, such as `?`."""
    decimal_point: bool = False
    """Training showed that 1.234 is a little over one."""

    @property
    def size(self) -> int:
        return FIRST_VALUE + len(self.levels) + (self.kind != "category")

    def numbers(self, cells: Cells) -> np.ndarray:
        if self.kind == "number":
            return self._spelt_numbers(cells).to_numpy()
        times = as_time(cells).dt
        part = times.hour() if self.kind == "hour" else times.weekday() if self.kind == "weekday" else times.epoch("d")
        return part.cast(pl.Float64).to_numpy()

    def _spelt_numbers(self, cells: Cells) -> pl.Series:
        if cells.values.dtype.is_numeric() or cells.values.dtype == pl.Boolean:
            return as_number(cells)
        text = as_text(cells)
        text = text.set(text.is_in(self.placeholders), None) if self.placeholders else text
        plain = text.cast(pl.Float64, strict=False)
        if self.decimal_point and plain.null_count() == text.null_count():
            return as_number(replace(cells, values=plain))
        # Unlike other stray words, an address among the numbers cannot be kept as a placeholder.
        return as_number(replace(cells, values=text.set(holds_contact_detail(text), None)))


@dataclass(frozen=True)
class Rows:
    """Encoded rows."""

    codes: np.ndarray
    """Rows × fields. Each field has its own range of codes: rare or unseen, empty, and then its values or bins."""
    numbers: np.ndarray
    """Rows × the fields that are no categories. NaN where the cell is empty."""
    fields: tuple[Field, ...]
    clicked: np.ndarray
    times: np.ndarray | None = None
    """Only where the latest rows are the ones held out, so that a model may look back in time."""

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: np.ndarray | slice) -> "Rows":
        times = None if self.times is None else self.times[rows]
        return Rows(self.codes[rows], self.numbers[rows], self.fields, self.clicked[rows], times)

    @property
    def starts(self) -> np.ndarray:
        """Each field's first code, and last the number of codes."""
        return np.cumsum([0, *(field.size for field in self.fields)])

    def reads(self, columns: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
        """Which columns of `codes`, and of `numbers`, come from these of the table."""
        in_codes = np.array([field.column in columns for field in self.fields])
        return in_codes, in_codes[[field.kind != "category" for field in self.fields]]

    def unseen(self) -> dict[str, int]:
        """For each column of names, how many rows hold one that has no code of its own."""
        counts = (self.codes == self.starts[:-1] + RARE).sum(0)
        numeric = {field.column for field in self.fields if field.kind != "category"}
        return {f.column: int(count) for f, count in zip(self.fields, counts, strict=True) if f.column not in numeric}


@dataclass(frozen=True)
class SlotMix:
    """The slots that impressions stood in, and how often. A row whose slot is not known gets the mean over these."""

    columns: tuple[str, ...]
    codes: np.ndarray
    numbers: np.ndarray
    """As in `Rows`, of an impression from each slot."""
    shares: np.ndarray

    @classmethod
    def of(cls, rows: Rows, weights: np.ndarray) -> "SlotMix | None":
        names = spellings([SLOT])
        places = [place for place, field in enumerate(rows.fields) if plain_name(field.column) in names]
        if not places:
            return None
        _, firsts, slot = np.unique(rows.codes[:, places], axis=0, return_index=True, return_inverse=True)
        shares = np.bincount(slot, weights) / weights.sum()
        if len(shares) > _MAX_SLOTS:
            drawn = np.searchsorted(shares.cumsum(), (np.arange(_MAX_SLOTS) + 0.5) / _MAX_SLOTS)
            drawn, counts = np.unique(drawn, return_counts=True)
            firsts, shares = firsts[drawn], counts / _MAX_SLOTS
        columns = tuple(dict.fromkeys(rows.fields[place].column for place in places))
        in_codes, in_numbers = rows.reads(columns)
        return cls(columns, rows.codes[firsts] * in_codes, np.where(in_numbers, rows.numbers[firsts], 0), shares)

    def placed(self, rows: Rows, columns: Sequence[str]) -> Iterator[tuple[float, Rows]]:
        """Each slot's share, and the rows with these of their columns set to it."""
        in_codes, in_numbers = rows.reads(columns)
        for share, codes, numbers in zip(self.shares, self.codes, self.numbers, strict=True):
            own = np.where(in_codes, codes, rows.codes), np.where(in_numbers, numbers, rows.numbers)
            yield share, Rows(*own, rows.fields, rows.clicked)


def encode(table: Table, fields: tuple[Field, ...], clicked: np.ndarray | None = None) -> Rows:
    height = table.frame.height
    codes = np.empty((height, len(fields)), np.int32)
    numbers = np.empty((height, sum(field.kind != "category" for field in fields)), np.float32)
    start = filled = 0
    for place, field in enumerate(fields):
        cells = table.cells(field.column)
        if field.kind == "category":
            names = _names(cells)
            hashes, empty = hash_text(names), names.is_null().to_numpy()
            found = np.minimum(np.searchsorted(field.levels, hashes), len(field.levels) - 1)
            own = np.where(field.levels[found] == hashes, found + FIRST_VALUE, RARE)
        else:
            values = field.numbers(cells)
            own, empty = np.searchsorted(field.levels, values) + FIRST_VALUE, np.isnan(values)
            numbers[:, filled] = values.clip(-3e38, 3e38)
            filled += 1
        codes[:, place] = np.where(empty, EMPTY, own) + start
        start += field.size
    return Rows(codes, numbers, fields, np.zeros(height, bool) if clicked is None else clicked)


def find_fields(table: Table, categorical: Sequence[str], event_time: str | None) -> tuple[Field, ...]:
    """In order of name. A column that never varies, whose names never repeat, or that is personal, gets none."""
    fields: list[Field] = []
    for name in sorted(table.plain_columns, key=lambda name: (plain_name(name), name)):
        cells = without_personal_data(table.cells(name))
        if name in categorical:
            fields += category_field(cells)
        elif holds_times(cells):
            # A later day is one that the model has not seen, so of the event's time only what recurs is of use.
            for kind in ("hour", "weekday") if name == event_time else ("date",):
                blank = Field(name, kind, np.empty(0))
                fields += _binned(blank, blank.numbers(cells))
        else:
            fields += _plain_fields(cells)
    return tuple(fields)


def category_field(cells: Cells) -> Iterator[Field]:
    """Of cells that have been through `without_personal_data`."""
    names = _names(cells)
    hashes, counts = np.unique(hash_text(names.drop_nulls()), return_counts=True)
    commonest = np.argsort(-counts, kind="stable")[:MAX_VALUES]
    levels = np.sort(hashes[commonest[counts[commonest] > 1]])
    if len(levels) and counts.max() < len(names):
        yield Field(cells.values.name, "category", levels)


def _names(cells: Cells) -> pl.Series:
    """The same for 7, "7" and pandas' "7.0", and for True and TRUE."""
    if cells.values.dtype.is_integer():
        return cells.values.cast(pl.String)
    if cells.values.dtype.is_float():
        cells = replace(cells, values=cells.values.fill_nan(None).cast(pl.String))
    text = as_text(cells).str.normalize("NFC").str.replace(r"^(-?\d+)\.0+$", "$1")
    return text.replace({"True": "true", "TRUE": "true", "False": "false", "FALSE": "false"})


def _plain_fields(cells: Cells) -> Iterator[Field]:
    if (amounts := amounts_in(cells)) is None:
        yield from category_field(cells)
        return
    blank = Field(cells.values.name, "number", np.empty(0), amounts.strays, amounts.decimal_point)
    values = blank.numbers(cells)
    distinct = np.unique(values[~np.isnan(values)])
    if len(distinct) == len(values) and (np.diff(distinct) == 1).all():
        return  # a row counter
    yield from _binned(blank, values)
    if blank.placeholders or _bin_count(len(values)) < len(distinct) <= len(values) / 5:
        yield from category_field(cells)


def _binned(blank: Field, values: np.ndarray) -> Iterator[Field]:
    filled = values[~np.isnan(values)]
    distinct, bins = np.unique(filled), _bin_count(len(values))
    if len(distinct) + (len(filled) < len(values)) < 2:
        return
    if len(distinct) > bins:
        # Half of the edges go by rows and half by distinct values, or a column of mostly zeros would get few.
        shares = np.linspace(0, 1, bins // 2 + 1)
        distinct = np.unique([np.quantile(these, shares, method="lower") for these in (filled, distinct)])
    yield replace(blank, levels=distinct[:-1] / 2 + distinct[1:] / 2)


def _bin_count(rows: int) -> int:
    return int(np.clip(np.sqrt(rows) / 2, 24, MAX_BINS))
