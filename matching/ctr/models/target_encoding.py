"""Categories, and pairs of fields, as numbers that trees can split: how often each was seen and how it was clicked."""

import math
from collections.abc import Iterator, Mapping
from itertools import combinations
from typing import NamedTuple

import numpy as np

from matching.ctr.features import Rows

MAX_PAIRS = 12
_FOLDS = 5
_FEW_VALUES = 50
_PAIR_SEARCH_ROWS = 50_000
_PAIR_SEARCH_FIELDS = 40


def tree_inputs(arrays: Mapping[str, np.ndarray], rows: Rows) -> np.ndarray:
    """The numbers, and then an effect and a count for each group: a category, or a pair of fields."""
    inputs = _with_room(rows, len(arrays["groups"]))
    for place, (first, second) in enumerate(arrays["groups"]):
        known, keys = arrays[f"keys{place}"], pair_keys(rows, first, second)
        found = np.minimum(np.searchsorted(known, keys), len(known) - 1)
        column = rows.numbers.shape[1] + 2 * place
        inputs[:, column : column + 2] = arrays[f"rates{place}"][found] * (known[found] == keys)[:, None]
    return inputs


def fit_rates(rows: Rows, pairs: list[tuple[int, int]]) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """The arrays for `tree_inputs`, and these rows' own inputs, in which no row sees its own label."""
    groups = list(_groups(rows, pairs))
    arrays = {"groups": np.array([group.fields for group in groups], np.int32).reshape(-1, 2)}
    inputs = _with_room(rows, len(groups))
    fold = np.random.default_rng(0).integers(_FOLDS, size=len(rows))
    for place, (fields, shrinkage, weight) in enumerate(groups):
        chance = np.average(rows.clicked, weights=weight)
        keys, value = np.unique(pair_keys(rows, *fields), return_inverse=True)
        surprise, evidence, count = (
            np.bincount(value * _FOLDS + fold, weights, len(keys) * _FOLDS).reshape(-1, _FOLDS)
            for weights in (weight * (rows.clicked - chance), weight * chance * (1 - chance), None)
        )
        rates = np.column_stack([surprise.sum(1) / (evidence.sum(1) + shrinkage), count.sum(1)]).astype(np.float32)
        own = rates[value]
        if len(keys) > _FEW_VALUES:  # with few values the effects only put them in order, and folds would add noise
            others = [sums.sum(1, keepdims=True) - sums for sums in (surprise, evidence)]
            own[:, 0] = (others[0] / (others[1] + shrinkage))[value, fold]
            own[:, 1] -= 1  # a new row is not among those counted either
        column = rows.numbers.shape[1] + 2 * place
        inputs[:, column : column + 2] = own
        arrays |= {f"keys{place}": keys, f"rates{place}": rates}
    return arrays, inputs


class _Group(NamedTuple):
    fields: tuple[int, int]
    """One field is written twice."""
    shrinkage: float
    """The precision of the prior on a value's effect on the log-odds."""
    weight: np.ndarray
    """Of each row."""


def _groups(rows: Rows, pairs: list[tuple[int, int]]) -> Iterator[_Group]:
    even = np.ones(len(rows))
    yield from (
        _Group((place, place), 4.0, even) for place, field in enumerate(rows.fields) if field.kind == "category"
    )
    yield from (_Group(pair, 0.25, even) for pair in pairs)
    if pairs:
        # An ad that one user clicks fifty times is no hit with the next. So the two fields of the sparsest pair also
        # get rates in which each pair of their values counts once.
        sparsest = max(pairs, key=lambda pair: len(np.unique(pair_keys(rows, *pair))))
        _, value, counts = np.unique(pair_keys(rows, *sparsest), return_inverse=True, return_counts=True)
        yield from (_Group((place, place), 1.0, 1 / counts[value]) for place in sparsest)


def telling_pairs(rows: Rows, expected: np.ndarray) -> list[tuple[int, int]]:
    """The pairs of fields under which the labels are likelier if each pair of values has an effect of its own."""
    step = math.ceil(len(rows) / _PAIR_SEARCH_ROWS)
    rows, expected = rows[::step], expected[::step]
    surprise, evidence = rows.clicked - expected, expected * (1 - expected)
    by_kind = sorted(range(len(rows.fields)), key=lambda place: rows.fields[place].kind != "category")
    gains = {}
    for first, second in combinations(sorted(by_kind[:_PAIR_SEARCH_FIELDS]), 2):
        if rows.fields[first].column != rows.fields[second].column:
            value = np.unique(pair_keys(rows, first, second), return_inverse=True)[1]
            sums, weights = np.bincount(value, surprise), np.bincount(value, evidence)
            gains[first, second] = max(
                (sums**2 / (weights + prior) - np.log1p(weights / prior)).sum() for prior in (4, 16, 64)
            )
    return sorted((pair for pair in gains if gains[pair] > 4), key=lambda pair: -gains[pair])[:MAX_PAIRS]


def pair_keys(rows: Rows, first: int, second: int) -> np.ndarray:
    return rows.codes[:, first].astype(np.int64) << 32 | rows.codes[:, second]


def _with_room(rows: Rows, groups: int) -> np.ndarray:
    return np.pad(rows.numbers, ((0, 0), (0, 2 * groups)))
