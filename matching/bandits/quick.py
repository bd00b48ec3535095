"""Choosing from all ads on offer without building a frame, which would cost more than a thousand choices do."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl

from matching.bandits import decisions
from matching.bandits.beliefs import Beliefs, one_thread
from matching.bandits.pools import Pools


class QuickChoices:
    """Keeps its choices until `drain` takes them to be recorded. All of them have the same `layout`."""

    def __init__(self, beliefs: Beliefs, whole: Pools, layout: tuple[bool, tuple[str, ...]]) -> None:
        self.layout = layout
        """Whether the requests come one at a time, and the names of their features."""
        self.count = 0
        self._beliefs, self._first_pool = beliefs, whole.of_request
        self._given = whole.starts, whole.members, beliefs.offsets(whole.priors), *beliefs.weights, *beliefs.rule
        self._kept: list[tuple[Any, np.ndarray, np.ndarray]] = []

    @property
    def is_full(self) -> bool:
        return self.count >= 200_000 or len(self._kept) >= 10_000

    def one(self, features: Mapping[str, Any], draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The chosen ad's row, and its propensity."""
        psi = self._beliefs.basis(self._beliefs.scaling.encode_one(features))
        return self._keep(tuple(features.values()), *decisions.choose(psi, self._first_pool, draws, *self._given))

    def many(self, numbers: np.ndarray, draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The same for requests × features that are all numbers."""
        columns = dict(zip(self.layout[1], numbers.T, strict=True))
        with one_thread():
            psi = self._beliefs.basis(self._beliefs.scaling.encode_numbers(columns, len(numbers)))
            return self._keep(numbers, *decisions.choose(psi, np.zeros(len(psi), np.int64), draws, *self._given))

    def drain(self) -> tuple[pl.DataFrame, np.ndarray, np.ndarray]:
        """The requests' features, the chosen ads' rows and the propensities."""
        singly, names = self.layout
        requests, members, propensities = zip(*self._kept, strict=True)
        self._kept, self.count = [], 0
        columns = zip(*requests, strict=True) if singly else np.concatenate([batch.T for batch in requests], axis=1)
        return (
            pl.DataFrame(dict(zip(names, columns, strict=True))),
            np.concatenate(members),
            np.concatenate(propensities),
        )

    def _keep(self, request: Any, members: np.ndarray, propensities: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        self._kept.append((request, members, propensities))
        self.count += len(members)
        return members, propensities
