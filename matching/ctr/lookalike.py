"""Implicit look-alike modelling (Zhang, Chen and Wang 2016): one factorization machine each for browsing and clicks.

A click weight is the browsing weight of the same value plus a departure from it. A Gaussian prior on the departure is
the paper's bridge. So each example has two sets of codes, which are added, and a last code for its task's own bias.
"""

from collections import deque
from collections.abc import Iterator
from itertools import islice

import numpy as np

from matching.ctr.calibration import base_logit
from matching.ctr.descent import Examples, descend
from matching.ctr.features import Rows
from matching.ctr.networks import Array, Weights, fm, linear
from matching.ctr.neural import batch_size, centred, starting_weights
from matching.ctr.scorers import Scorer
from matching.ctr.settings import NetworkSettings
from matching.ctr.stopping import Staged

ALPHAS = (0.5, 0.2, 0.05)
_BROWSING_PENALTY = 3.0
_DEPARTURE_PENALTY = 10.0
_BROWSING_EPOCHS = 8


def _bridged_fm(weights: Weights, embedded: Array) -> Array:
    fields = embedded.shape[1] // 2
    return fm(weights, embedded[:, :fields] + embedded[:, fields:-1]) + embedded[:, -1, 0]


def _bridged_linear(weights: Weights, embedded: Array) -> Array:
    return linear(weights, embedded)


class _Bridge:
    """One table: the browsing weights, the departures, a code for nothing, and each task's bias."""

    def __init__(self, visits: Rows, clicks: Rows, settings: NetworkSettings, seed: int) -> None:
        self.visits, self.clicks, self.settings, self.seed = visits, clicks, settings, seed
        self.first_departure = int(visits.starts[-1])
        self.nothing = self.first_departure + int(clicks.starts[-1])
        self.browsing_code = np.full(clicks.starts[-1], self.nothing)
        """For each code of the clicks."""
        for field, start in zip(clicks.fields, clicks.starts, strict=False):
            for shared, first in zip(visits.fields, visits.starts, strict=False):
                if shared is field:
                    self.browsing_code[start : start + field.size] = first + np.arange(field.size)
        self.is_browsing = np.arange(self.nothing + 3) < self.first_departure

    def start(self) -> np.ndarray:
        parts = [starting_weights("fm", rows, self.settings, self.seed)["table"] for rows in (self.visits, self.clicks)]
        table = np.pad(np.vstack(parts), ((0, 3), (0, 0)))
        table[-1, 0] = base_logit(self.clicks.clicked)
        return table

    def train(self, table: np.ndarray, alpha: float, frozen: np.ndarray, vectors: bool) -> Iterator[Weights]:
        """The loss is α times the sum over visits, and 1 - α times that over clicks, with the larger factor at 1."""
        fields = max(len(self.visits.fields), len(self.clicks.fields))
        tasks = [
            (alpha, self.visits, self.visits.codes, self.visits.codes[:, :0], self.nothing + 1),
            (
                1 - alpha,
                self.clicks,
                self.browsing_code[self.clicks.codes],
                self.first_departure + self.clicks.codes,
                self.nothing + 2,
            ),
        ]
        parts = []
        for share, rows, browsing, departures, bias in tasks:
            if share > 0:
                codes = np.full((len(rows), 2 * fields + 1), self.nothing, np.int32)
                codes[:, : browsing.shape[1]], codes[:, fields : fields + departures.shape[1]] = browsing, departures
                codes[:, -1] = bias
                parts.append((codes, rows.clicked, np.full(len(rows), share / max(alpha, 1 - alpha))))
        examples = Examples(*map(np.concatenate, zip(*parts, strict=True)))
        return descend(
            _bridged_fm if vectors else _bridged_linear,
            {"table": table, "bias": np.zeros(1)},
            examples,
            np.where(self.is_browsing, _BROWSING_PENALTY, _DEPARTURE_PENALTY),
            batch_size(self.settings, len(examples.codes)),
            self.seed,
            frozen | (np.arange(len(table)) == self.nothing),
        )

    def click_model(self, trained: Weights, vectors: bool) -> Scorer:
        table = trained["table"]
        added = table[self.browsing_code] + table[self.first_departure : self.nothing]
        arrays = {"table": added if vectors else added[:, :1], "bias": trained["bias"] + table[-1, 0]}
        return centred(Scorer("fm" if vectors else "linear", arrays), self.clicks)


def lookalike(name: str, visits: Rows, settings: NetworkSettings, seed: int) -> Staged:
    """`lookalike` learns both tasks at once. The disjoint ones learn browsing first and fix it; `base` ignores it."""
    vectors = name != "lookalike-disjoint-lr"

    def epochs(rows: Rows, alpha: float) -> Iterator[Scorer]:
        bridge = _Bridge(visits, rows, settings, seed)
        table, frozen = bridge.start(), bridge.is_browsing & (name != "lookalike")
        if name == "lookalike-base":
            table[frozen] = 0
        elif name != "lookalike":
            browsed = islice(bridge.train(table, 1, np.zeros_like(frozen), vectors), _BROWSING_EPOCHS)
            table = deque(browsed, maxlen=1)[0]["table"]
        for trained in islice(bridge.train(table, alpha, frozen, vectors), settings.epochs):
            yield bridge.click_model(trained, vectors)

    joint = ALPHAS if settings.alpha is None else [settings.alpha]
    return Staged(epochs, joint if name == "lookalike" else [0.0])
