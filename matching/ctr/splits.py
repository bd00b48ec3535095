"""The order of the rows, and which are held out."""

import math
from dataclasses import dataclass

import numpy as np

from matching.ctr.features import Field, Rows, encode, find_fields
from matching.ctr.sampling import Sample
from matching.ctr.settings import DataSettings
from matching.ctr.times import as_time, event_time, holds_times
from matching.errors import InputError
from matching.kernels.hashing import combine_hashes
from matching.tables.cells import Cells, as_number

MIN_EACH = 10
FOLDS = 5
_ENOUGH_HELD_OUT = 3_000
"""Of the rarer outcome, to weigh a blend and calibrate it."""


@dataclass(frozen=True)
class Arranged:
    """Rows by time, or else shuffled with the clicks spread evenly. The order that they came in plays no part."""

    rows: Rows
    order: np.ndarray
    """Where each row stands in the sample."""
    source: str
    time_column: str | None
    times: np.ndarray | None

    def cut(self, held_share: float) -> int:
        """Where the last rows start. Rows of one time stay together, if that comes near the share."""
        count = len(self.rows)
        cut = round(count * (1 - held_share))
        if self.times is not None and len(changes := np.flatnonzero(self.times[1:] != self.times[:-1]) + 1):
            nearest = int(changes[np.abs(changes - cut).argmin()])
            cut = nearest if abs(nearest - cut) <= count * min(held_share, 1 - held_share) * 0.75 else cut
        for side, clicked in (("earlier", self.rows.clicked[:cut]), ("latest", self.rows.clicked[cut:])):
            if clicked.all() or not clicked.any():
                cause = (
                    f"by {self.time_column!r}, the {side} rows all have one label. Give more rows, or --split random"
                    if self.time_column
                    else f"holding out {held_share:.1%} leaves one side with a single label. Give more rows"
                )
                raise InputError(f"{self.source}: {cause}.")
        return cut

    def held_out(self, most: int) -> list[slice]:
        """The latest fifth; or as many fifths as it takes to hold enough clicks."""
        count, clicks = len(self.rows), int(self.rows.clicked.sum())
        if self.times is not None:
            return [slice(self.cut(1 / FOLDS), count)]
        wanted = min(most, math.ceil(_ENOUGH_HELD_OUT * FOLDS / min(clicks, count - clicks)))
        return [slice(count * fold // FOLDS, count * (fold + 1) // FOLDS) for fold in range(wanted)]


def arrange(sample: Sample, settings: DataSettings, given: tuple[Field, ...] = ()) -> Arranged:
    """`given` are fields that take the place of those that their columns would get."""
    table, clicks = sample.table, int(sample.clicked.sum())
    if min(clicks, len(sample.clicked) - clicks) < MIN_EACH:
        raise InputError(
            f"{table.source}: {settings.label!r} has {clicks:,} clicks in {len(sample.clicked):,} rows. "
            f"A model needs at least {MIN_EACH} rows with a click and {MIN_EACH} without."
        )
    categorical = table.require(settings.categorical, "--categorical names")
    if settings.time:
        time_column: str | None = table.require([settings.time], "--time names")[0]
    else:
        time_column = event_time(
            [c for c in sorted(table.columns) if c not in categorical and holds_times(table.cells(c))]
        )
    replaced = {field.column for field in given}
    fields = (
        *given,
        *(field for field in find_fields(table, categorical, time_column) if field.column not in replaced),
    )
    if not fields:
        raise InputError(
            f"{table.source}: there is nothing to learn from. Beside {settings.label!r}, "
            "add a column of numbers that vary or of names that repeat."
        )
    rows = encode(table, fields, sample.clicked)
    times = _times(table.cells(time_column)) if time_column and settings.split == "auto" else None
    order = _shuffled(rows, times, settings.seed)
    if times is None:
        return Arranged(rows[order], order, table.source, None, None)
    order = order[np.argsort(times[order], kind="stable")]
    return Arranged(rows[order], order, table.source, time_column, times[order])


def _times(cells: Cells) -> np.ndarray | None:
    """None if they put the rows in no order. A row with no time counts among the earliest."""
    read = as_time(cells).dt.epoch("s") if holds_times(cells) else as_number(cells)
    return read.fill_null(strategy="min").to_numpy() if read.drop_nulls().n_unique() > 1 else None


def _shuffled(rows: Rows, times: np.ndarray | None, seed: int) -> np.ndarray:
    """The rows are sorted by what they hold before they are shuffled, which undoes the order that they came in."""
    content = rows.clicked.astype(np.uint64)
    for column in (*rows.codes.T, *np.nan_to_num(rows.numbers).view(np.uint32).T):
        content = combine_hashes(content, column.astype(np.uint64))
    by_content = np.argsort(content) if times is None else np.lexsort((times, content))
    order = np.random.default_rng(seed).permutation(by_content)
    clicked = rows.clicked[order]
    place = np.where(clicked, (clicked.cumsum() - 0.5) / clicked.sum(), ((~clicked).cumsum() - 0.5) / (~clicked).sum())
    return order[np.argsort(place, kind="stable")]
