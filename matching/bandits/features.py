"""Features of requests and ads: from the user's columns to typed ones, and from those to scaled numbers."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Self

import numpy as np
import polars as pl

from matching.errors import InputError
from matching.tables.cells import Cells, as_number, as_text
from matching.tables.column_types import amounts_in
from matching.tables.columns import plain_name
from matching.tables.personal_data import is_pseudonym, names_a_person, without_personal_data

PREFIX = "x:"  # keeps the user's names apart from the state's own
PAGE = f"{PREFIX}page"
PAGE_CATEGORY, PAGE_TOP_CATEGORY = f"{PAGE} category", f"{PAGE} topic"
"""As states store them. No name of a user's has a space left in it."""
MAX_FEATURES = 500
MAX_LEVELS = 200
_NAMES_SHOWN = 12
_MISTYPED_SHARE = 0.1
_SPREADS = 3.0  # numbers further out count as this far out

# A moment says nothing about the next request.
_NAMES_A_MOMENT = re.compile(r"(?:event|request|impression)?(?:time|date)|.*(?:timestamp|datetime).*")


@lru_cache(1 << 12)
def feature_name(column: str) -> str | None:
    """The name under which a user's column is stored, or None if it is no feature."""
    name = plain_name(column)
    # A state keeps its features as they are, so it takes no pseudonym either.
    is_unfit = not name or _NAMES_A_MOMENT.fullmatch(name) or names_a_person(column) or is_pseudonym(column)
    return None if is_unfit else PREFIX + name


def feature_columns(frame: pl.DataFrame) -> list[str]:
    return [name for name in frame.columns if name.startswith(PREFIX)]


def describe_features(frame: pl.DataFrame) -> str:
    """For the user, who should see which columns were taken for amounts."""
    filled = [frame[name] for name in feature_columns(frame) if frame[name].count()]
    names = [values.name.removeprefix(PREFIX) + (" (number)" if values.dtype.is_float() else "") for values in filled]
    if len(names) > _NAMES_SHOWN:
        return f"{', '.join(names[:_NAMES_SHOWN])} and {len(names) - _NAMES_SHOWN} more"
    return ", ".join(names) or "none"


def top_category(category: pl.Expr) -> pl.Expr:
    """The top of a category's path."""
    return category.str.split(" > ").list.first()


def category_features(category: pl.Expr) -> list[pl.Expr]:
    return [category.alias(PAGE_CATEGORY), top_category(category).alias(PAGE_TOP_CATEGORY)]


def typed_features(
    columns: Sequence[Cells], known: Mapping[str, pl.DataType], categorical: Sequence[str]
) -> list[pl.Series]:
    """Each column as numbers or as lower-case text. A column keeps the type that it has in `known`."""
    features: dict[str, pl.Series] = {}
    for given in columns:
        column = given.values.name
        if (name := feature_name(column)) is None or not (cells := without_personal_data(given)).values.count():
            continue
        if name in features:
            raise InputError(f"{cells.source}: two columns are named like {column!r}. Keep one, or rename one.")
        if len(features) == MAX_FEATURES:
            raise InputError(f"{cells.source}: there are over {MAX_FEATURES} feature columns. Leave some out.")
        is_number = known[name].is_float() if name in known else _holds_amounts(cells)
        if plain_name(column) in map(plain_name, categorical) or not is_number:
            features[name] = as_text(cells).str.normalize("NFKC").str.to_lowercase()
            continue
        try:
            features[name] = as_number(cells)
        except InputError as error:
            raise InputError(f"{error} If the column holds names, add --categorical {column!r}.") from None
    return [values.alias(name) for name, values in features.items()]


def _holds_amounts(cells: Cells) -> bool:
    """A rare word among numbers is a typing mistake, to be reported. A common one makes them all names."""
    if (amounts := amounts_in(cells)) is None:
        return False
    return not amounts.strays or as_text(cells).is_in(amounts.strays).sum() < _MISTYPED_SHARE * cells.values.count()


def stack(frames: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """Rows with any features. One that has become categorical is text in all of them."""
    texts = {name for frame in frames for name, kind in frame.schema.items() if kind == pl.String}
    spelt = [
        frame.with_columns(
            pl.col(name).cast(pl.String).str.strip_suffix(".0")
            for name, kind in frame.schema.items()
            if name in texts and kind.is_float()
        )
        for frame in frames
    ]
    return pl.concat(spelt, how="diagonal_relaxed", rechunk=False)


@dataclass(frozen=True, eq=False)
class Scaling:
    """Numbers are centred and scaled, and each frequent level of a text is 1 or 0. What is unknown is 0."""

    numbers: dict[str, tuple[float, float]]
    """Each column's centre and spread. These come first in a row."""
    levels: dict[str, dict[str, int]]
    """Each level's place in a row."""
    owners: list[str]
    """The column behind each place."""

    @classmethod
    def of(cls, frame: pl.DataFrame) -> Self:
        numbers, counted = {}, []
        for name in sorted(feature_columns(frame)):
            values = frame[name].drop_nulls()
            if values.dtype == pl.String:
                counts = values.alias("level").value_counts().filter(pl.col("count").is_between(2, frame.height - 1))
                commonest = counts.top_k(MAX_LEVELS, by=["count", "level"])
                counted += [(-count, name, level) for level, count in commonest.rows()]
            elif values.n_unique() > 1:
                low, centre, high = np.quantile(values.to_numpy(), [0.16, 0.5, 0.84])
                numbers[name] = float(centre), float((high - low) / 2 or values.to_numpy().std())
        owners = list(numbers)
        levels: dict[str, dict[str, int]] = {}
        for _, name, level in sorted(counted)[:MAX_LEVELS]:
            levels.setdefault(name, {})[level] = len(owners)
            owners.append(name)
        return cls(numbers, levels, owners)

    def encode(self, frame: pl.DataFrame) -> np.ndarray:
        kinds = frame.schema  # a column that has just become categorical is unknown until it has evidence as such
        numbers = {
            name: frame[name].fill_null(centre).to_numpy()
            for name, (centre, _) in self.numbers.items()
            if kinds.get(name) == pl.Float64
        }
        rows = self.encode_numbers(numbers, frame.height)
        for name, places in self.levels.items():
            if kinds.get(name) == pl.String:
                found = frame[name].replace_strict(places, default=-1, return_dtype=pl.Int32).to_numpy()
                rows[np.flatnonzero(found >= 0), found[found >= 0]] = 1
        return rows

    def encode_numbers(self, columns: Mapping[str, np.ndarray], count: int) -> np.ndarray:
        rows = np.zeros((len(self.owners), count), np.float32)
        for place, (name, (centre, spread)) in enumerate(self.numbers.items()):
            if name in columns:
                rows[place] = (columns[name] - centre) * (1 / spread)
        return rows.clip(-_SPREADS, _SPREADS, out=rows).T

    def encode_one(self, features: Mapping[str, Any]) -> np.ndarray:
        """`encode` for one row, without the cost of a frame."""
        row = np.zeros((1, len(self.owners)), np.float32)
        row[0, : len(self.numbers)] = [
            (features.get(name, centre) - centre) / spread for name, (centre, spread) in self.numbers.items()
        ]
        for name, places in self.levels.items():
            if (place := places.get(features.get(name, ""))) is not None:
                row[0, place] = 1
        return np.minimum(np.maximum(row, -_SPREADS), _SPREADS)
