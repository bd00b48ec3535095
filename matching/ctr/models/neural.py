"""The learners of the networks: their starting weights, their training on encoded rows, and AdaBoost over LSTMs."""

import math
from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice, pairwise

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit

from matching.ctr.features import Rows
from matching.ctr.metrics import base_logit
from matching.ctr.models.descent import Examples, descend
from matching.ctr.models.learner import Staged, check_size
from matching.ctr.models.networks import NETWORKS
from matching.ctr.models.scorers import Scorer, vote_of
from matching.ctr.settings import NetworkSettings

_PENALTIES = {"ffm": (60.0, 15.0, 4.0)}
_ROWS_TO_A_STAGE = 150_000
_LSTM_WIDTH = 16
_VOTERS = 10
_EPOCHS = (1, 3)
_PENALTY = 10.0


def neural(name: str, row_count: int, settings: NetworkSettings, seed: int) -> Staged:
    stages_per_epoch = math.ceil(row_count / _ROWS_TO_A_STAGE)

    def stages(rows: Rows, penalty: float) -> Iterator[Scorer]:
        trained = train_network(name, rows, np.ones(len(rows)), penalty, settings, seed, stages_per_epoch)
        return (centred(scorer, rows) for scorer in trained)

    # On many rows, a deep network gains too little from a second penalty to be worth a second training.
    return Staged(stages, _PENALTIES.get(name, (40.0, 5.0) if stages_per_epoch == 1 else (10.0,)))


def train_network(
    name: str,
    rows: Rows,
    weight: np.ndarray,
    penalty: float,
    settings: NetworkSettings,
    seed: int,
    stages_per_epoch: int = 1,
) -> Iterator[Scorer]:
    start = starting_weights(name, rows, settings, seed)
    start["bias"] = np.array([base_logit(rows.clicked * weight)])
    examples, batch = Examples(rows.codes, rows.clicked, weight), batch_size(settings, len(rows))
    stages = descend(NETWORKS[name].logits, start, examples, penalty, batch, seed, stages_per_epoch=stages_per_epoch)
    return (Scorer(name, arrays) for arrays in islice(stages, settings.epochs * stages_per_epoch))


def batch_size(settings: NetworkSettings, rows: int) -> int:
    return settings.batch_size or (64 if rows < 12_000 else 256 if rows < 200_000 else 1024)


def starting_weights(name: str, rows: Rows, settings: NetworkSettings, seed: int) -> dict[str, np.ndarray]:
    random = np.random.default_rng(seed)
    fields, size = len(rows.fields), settings.embedding_size
    width = fields * max(size // 2, 1) if name == "ffm" else size
    check_size(name, rows.starts[-1] * width)
    # Where every pair of fields adds its product to the log-odds, their noise must not drown the rest.
    spread = min(0.4 / fields, 0.05) if name in ("fm", "ffm", "deepfm") else 0.1
    table = random.standard_normal((rows.starts[-1], 1 + width), np.float32) * spread
    table[:, 0] = 0
    table[np.bincount(rows.codes.ravel(), minlength=len(table)) == 0] = 0  # a value never trained on says nothing
    weights = {"table": table}

    def matrix(inputs: int, outputs: int, gain: float = 1) -> np.ndarray:
        return random.normal(0, (gain / inputs) ** 0.5, (inputs, outputs))

    if name == "can":
        weights |= {part: matrix(size, size, fields if part == "value" else 1) for part in ("query", "key", "value")}
    if name == "lstm":
        weights |= {
            "input": matrix(size, 4 * _LSTM_WIDTH, 4),
            "recurrent": matrix(_LSTM_WIDTH, 4 * _LSTM_WIDTH),
            "gate_bias": np.repeat([0, 1.5, 0, 0], _LSTM_WIDTH),  # the first fields must not be forgotten at once
            "output": matrix(_LSTM_WIDTH, 1)[:, 0],
        }
    if deep_inputs := NETWORKS[name].deep_inputs:
        for layer, (inputs, outputs) in enumerate(pairwise([deep_inputs(fields, size), *settings.layers])):
            weights |= {f"layer{layer}": matrix(inputs, outputs, 2), f"layer{layer}_bias": np.zeros(outputs)}
        weights["output"] = matrix(settings.layers[-1], 1)[:, 0]
    return weights


def centred(scorer: Scorer, rows: Rows) -> Scorer:
    """With the bias that predicts as many clicks as there are.

    The last few batches leave the bias a little off, and differently in a refit, which no calibration could know.
    """
    logits = scorer.logits(rows[np.random.default_rng(0).permutation(len(rows))[:10_000]])
    reach, rate = np.abs(logits).max() + 30, expit(base_logit(rows.clicked))
    shift = brentq(lambda shift: expit(logits + shift).mean() - rate, -reach, reach, xtol=1e-5)
    return Scorer(scorer.kind, {**scorer.arrays, "bias": scorer.arrays["bias"] + np.float32(shift)})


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
