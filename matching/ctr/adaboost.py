"""AdaBoost over LSTM weak learners (Yu et al. 2024), with the confidence-rated votes of Schapire and Singer 1999."""

from collections import deque
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from matching.ctr.features import Rows
from matching.ctr.neural import train_network
from matching.ctr.scorers import Scorer, vote_of
from matching.ctr.settings import NetworkSettings
from matching.ctr.stopping import Staged

_VOTERS = 10
_EPOCHS = (1, 3)
_PENALTY = 10.0


def lstm_adaboost(settings: NetworkSettings, seed: int) -> Staged:
    def rounds(rows: Rows, epochs: float) -> Iterator[Scorer]:
        weak = replace(settings, epochs=int(epochs))
        sign = np.where(rows.clicked, 1, -1)
        # Clicks start with half of the weight. Otherwise "never a click" would be a voter that is 99% right.
        weight = 1 / np.bincount(rows.clicked)[rows.clicked.astype(int)]
        voters = []
        for voter in range(_VOTERS):
            weight /= weight.mean()
            [learnt] = deque(train_network("lstm", rows, weight, _PENALTY, weak, seed + voter), maxlen=1)
            say, weight = reweigh(weight, sign * vote_of(learnt.arrays, rows.codes))
            voters.append({**learnt.arrays, "say": np.array(say)})
            yield Scorer("vote", {name: np.stack([voter[name] for voter in voters]) for name in voters[0]})

    return Staged(rounds, [epochs for epochs in _EPOCHS if epochs <= settings.epochs], patience=2)


def reweigh(weight: np.ndarray, agreement: np.ndarray) -> tuple[float, np.ndarray]:
    """A voter's say, and the rows' next weights. `agreement` runs from -1, surely wrong, to 1, surely right."""
    edge = np.clip(np.average(agreement, weights=weight), 0, 0.999)
    say = float(np.log((1 + edge) / (1 - edge)) / 2)
    return say, weight * np.exp(-say * agreement)
