"""The learners of the networks, AdaBoost over LSTMs among them, and the one JAX loop that trains them all.

A step touches only the embeddings of its own batch, by AdaGrad with one step size for a value's weight and one for its
vector. The other weights are few, and take Adam.
"""

import math
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import islice, pairwise
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from scipy.optimize import brentq
from scipy.special import expit

from matching.ctr.features import Rows
from matching.ctr.metrics import base_logit
from matching.ctr.models.crosses import cross_places, find_crosses
from matching.ctr.models.history import find_histories
from matching.ctr.models.learner import Capacity, Learner, Staged, capacities, check_size, for_memorising
from matching.ctr.models.linear import beyond_linear
from matching.ctr.models.networks import NETWORKS, Array, Weights
from matching.ctr.models.scorers import Scorer, vote_of
from matching.ctr.settings import USUAL_SIZE, NetworkSettings

_PENALTIES = {"ffm": (60.0, 15.0, 4.0)}
_ROWS_TO_A_STAGE = 150_000
_LSTM_WIDTH = 16
_VOTERS = 10
_EPOCHS_OF_A_VOTER = (1, 3)
_VOTERS_PENALTY = 10.0
_STEPS_AT_ONCE = 64
_TABLE_RATE = 0.1
_ROOM = 10
_CROSS_PENALTY = 0.5
# What the optimiser knows of a value sits beside its embedding, so that a step is one gather and one scatter.
_SQUARES, _DECAYS, _RATE, _EXTRA = slice(-5, -3), slice(-3, -1), -1, 5


class Descent(NamedTuple):
    dense_rate: float = 0.003
    least_squares: tuple[float, float] = (0.5, 0.1)
    """Where AdaGrad's sums start, for a value's weight and for its vector."""
    weight_penalty: np.ndarray | float = 3.0


_MEMORISING = Descent(0.0002, (0.5, 0.02), 1.0)
"""At the usual rate, layers that read long vectors learn the rows by heart before the vectors have settled."""


def neural(name: str, all_rows: Rows, settings: NetworkSettings, seed: int) -> Learner:
    stages_per_epoch = math.ceil(len(all_rows) / _ROWS_TO_A_STAGE)

    def stages(rows: Rows, capacity: Capacity) -> Iterator[Scorer]:
        crosses, codes, first_cross = {}, rows.codes, rows.starts[-1]
        descent = _MEMORISING if capacity.row_penalty else Descent()
        if name == "wide-deep" and (pairs := beyond_linear(rows)):
            crosses = find_crosses(rows, pairs)
            codes = np.hstack([codes, first_cross + cross_places(crosses, rows)], dtype=np.int32)
            is_cross = np.arange(codes.max() + 1) >= first_cross
            descent = Descent(weight_penalty=np.where(is_cross, _CROSS_PENALTY, descent.weight_penalty))
        penalties = capacity.penalties(codes, first_cross)
        sized = replace(settings, embedding_size=capacity.size)
        for scorer in train_network(
            name, rows, np.ones(len(rows)), penalties, sized, seed, stages_per_epoch, codes, descent
        ):
            if crosses:  # they need no vectors
                table, of_crosses = np.split(scorer.arrays["table"], [first_cross])
                weights = {"table": table.copy(), "cross_weights": np.append(of_crosses[:, 0], np.float32(0))}
                scorer = Scorer(name, {**scorer.arrays, **crosses, **weights})
            yield scorer

    # On many rows, a deep network gains too little from a second penalty to be worth a second training.
    penalties = _PENALTIES.get(name, (40.0, 5.0) if stages_per_epoch == 1 else (10.0,))
    further = for_memorising(settings, all_rows.starts[-1]) if name == "deepfm" and stages_per_epoch == 1 else None
    return Centred(Staged(stages, capacities(settings, penalties), further=further))


def train_network(
    name: str,
    rows: Rows,
    weight: np.ndarray,
    penalty: np.ndarray | float,
    settings: NetworkSettings,
    seed: int,
    stages_per_epoch: int = 1,
    codes: np.ndarray | None = None,
    descent: Descent = Descent(),
) -> Iterator[Scorer]:
    """`codes` are the rows' own with those of crosses or of a history, whose embeddings start at zero."""
    codes = rows.codes if codes is None else codes
    start = starting_weights(name, rows, settings, seed)
    start["table"] = np.pad(start["table"], ((0, max(codes.max() + 1 - rows.starts[-1], 0)), (0, 0)))
    check_size(name, start["table"].size)
    start["bias"] = np.array([base_logit(rows.clicked * weight)])
    examples, batch = Examples(codes, rows.clicked, weight), batch_size(settings, len(rows))
    stages = descend(
        NETWORKS[name].logits, start, examples, penalty, batch, seed, stages_per_epoch=stages_per_epoch, descent=descent
    )
    return (Scorer(name, arrays) for arrays in islice(stages, settings.epochs * stages_per_epoch))


def batch_size(settings: NetworkSettings, rows: int) -> int:
    return settings.batch_size or (64 if rows < 12_000 else 256 if rows < 200_000 else 1024)


def starting_weights(name: str, rows: Rows, settings: NetworkSettings, seed: int) -> dict[str, np.ndarray]:
    random = np.random.default_rng(seed)
    fields, size = len(rows.fields), settings.embedding_size or USUAL_SIZE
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


class Centred(NamedTuple):
    """A learner whose models predict as many clicks as their rows have.

    The last few batches leave the bias a little off, and differently in a refit, which no calibration could know.
    """

    learner: Learner

    def fit(self, rows: Rows, validation: Rows | None = None) -> Scorer:
        scorer = self.learner.fit(rows, validation)
        # Of all rows: a close fit would take a large shift to make up for a sample's chance surplus of clicks.
        logits = scorer.logits(rows)
        reach, rate = np.abs(logits).max() + 30, expit(base_logit(rows.clicked))
        shift = brentq(lambda shift: expit(logits + shift).mean() - rate, -reach, reach, xtol=1e-5)
        return Scorer(scorer.kind, {**scorer.arrays, "bias": scorer.arrays["bias"] + np.float32(shift)})


def lstm_adaboost(settings: NetworkSettings, seed: int) -> Staged[int]:
    """LSTMs as weak learners (Yu et al. 2024), with the confidence-rated votes of Schapire and Singer 1999."""

    def rounds(rows: Rows, epochs: int) -> Iterator[Scorer]:
        weak = replace(settings, epochs=epochs)
        sign = np.where(rows.clicked, 1, -1)
        # Clicks start with half of the weight. Otherwise "never a click" would be a voter that is 99% right.
        weight = 1 / np.bincount(rows.clicked)[rows.clicked.astype(int)]
        histories, codes = find_histories(rows)
        voters = []
        for voter in range(_VOTERS):
            weight /= weight.mean()
            passes = train_network("lstm", rows, weight, _VOTERS_PENALTY, weak, seed + voter, codes=codes)
            [learnt] = deque(passes, maxlen=1)
            say, weight = reweigh(weight, sign * vote_of(learnt.arrays, codes))
            voters.append({**learnt.arrays, "say": np.array(say)})
            yield Scorer("vote", histories | {name: np.stack([voter[name] for voter in voters]) for name in voters[0]})

    return Staged(rounds, [epochs for epochs in _EPOCHS_OF_A_VOTER if epochs <= settings.epochs], patience=2)


def reweigh(weight: np.ndarray, agreement: np.ndarray) -> tuple[float, np.ndarray]:
    """A voter's say, and the rows' next weights. `agreement` runs from -1, surely wrong, to 1, surely right."""
    edge = np.clip(np.average(agreement, weights=weight), 0, 0.999)
    say = float(np.log((1 + edge) / (1 - edge)) / 2)
    return say, weight * np.exp(-say * agreement)


class Examples(NamedTuple):
    codes: Array
    clicked: Array
    weight: Array


class _State(NamedTuple):
    table: Array
    dense: dict[str, Array]
    momentum: dict[str, Array]
    variance: dict[str, Array]
    step: Array
    dense_rate: Array


def descend(
    network: Callable[[Weights, Array], Array],
    start: Weights,
    examples: Examples,
    penalty: np.ndarray | float,
    batch_size: int,
    seed: int,
    frozen: np.ndarray | bool = False,
    stages_per_epoch: int = 1,
    descent: Descent = Descent(),
) -> Iterator[dict[str, np.ndarray]]:
    """The weights after each stage, without end. `penalty` is the precision of the prior on each code's vector."""
    random = np.random.default_rng(seed)
    examples = Examples(examples.codes, examples.clicked.astype(np.float32), examples.weight.astype(np.float32))
    counts = np.bincount(examples.codes.ravel(), minlength=len(start["table"]))
    extra = np.empty((len(counts), _EXTRA), np.float32)
    # A common value takes many steps at once, as do those of the other fields. Together they would overshoot.
    crowding = counts / len(examples.codes) * batch_size * examples.codes.shape[1]
    extra[:, _SQUARES] = np.outer(1 + (crowding / _ROOM) ** 2, descent.least_squares)
    # Each of a value's rows bears an equal part of its penalty.
    penalties = np.column_stack(np.broadcast_arrays(descent.weight_penalty, penalty))
    extra[:, _DECAYS] = penalties / np.maximum(counts, 1)[:, None]
    extra[:, _RATE] = np.where(frozen, 0, _TABLE_RATE)
    dense = {name: np.asarray(values, np.float32) for name, values in start.items() if name != "table"}
    momentum, variance = ({name: np.zeros_like(values) for name, values in dense.items()} for _ in range(2))
    table = np.hstack([start["table"], extra], dtype=np.float32)
    state = jax.device_put(_State(table, dense, momentum, variance, np.float32(0), np.float32(descent.dense_rate)))
    while True:
        for stage in np.array_split(random.permutation(len(examples.codes)), stages_per_epoch):
            for first in range(0, len(stage), _STEPS_AT_ONCE * batch_size):
                rows = stage[first : first + _STEPS_AT_ONCE * batch_size]
                state = _steps(network, state, _batches(examples, rows, batch_size), math.ceil(len(rows) / batch_size))
            reached = {name: np.array(values) for name, values in state.dense.items()}
            yield reached | {"table": np.array(state.table)[:, :-_EXTRA].copy()}


def _batches(examples: Examples, rows: np.ndarray, batch_size: int) -> Examples:
    """Always of one shape, so that a network is compiled once. The padding has no weight."""
    padded = np.resize(rows, (_STEPS_AT_ONCE, batch_size))
    batches = Examples(*(values.take(padded, axis=0) for values in examples))
    batches.weight.ravel()[len(rows) :] = 0
    return batches


@partial(jax.jit, static_argnames="network", donate_argnames="state")
def _steps(network: Callable[[Weights, Array], Array], state: _State, batches: Examples, count: int) -> _State:
    return jax.lax.fori_loop(
        0, count, lambda place, state: _step(network, state, Examples(*(values[place] for values in batches))), state
    )


def _step(network: Callable[[Weights, Array], Array], state: _State, batch: Examples) -> _State:
    def loss(dense: Weights, embedded: Array) -> Array:
        logits = network(dense, embedded) + dense["bias"]
        return (batch.weight * (jax.nn.softplus(logits) - batch.clicked * logits)).sum()

    rows = state.table.at[batch.codes].get(mode="promise_in_bounds")
    embedded = rows[:, :, :-_EXTRA]
    slopes, slope = jax.grad(loss, (0, 1))(state.dense, embedded)

    is_weight = np.arange(embedded.shape[2]) == 0

    def widened(pair: Array) -> Array:
        return jnp.where(is_weight, pair[:, :, :1], pair[:, :, 1:])

    slope += widened(rows[:, :, _DECAYS]) * embedded * (batch.weight > 0)[:, None, None]
    squares = jnp.stack([slope[:, :, 0] ** 2, (slope[:, :, 1:] ** 2).mean(2)], 2)
    move = -slope * widened(rows[:, :, _RATE, None] * jax.lax.rsqrt(rows[:, :, _SQUARES] + squares))
    change = jnp.concatenate([move, squares, jnp.zeros((*batch.codes.shape, _EXTRA - 2))], 2)
    table = state.table.at[batch.codes].add(change, mode="promise_in_bounds")

    step = state.step + 1
    rate = state.dense_rate * jnp.sqrt(1 - 0.999**step) / (1 - 0.9**step)
    momentum = jax.tree.map(lambda old, new: 0.9 * old + 0.1 * new, state.momentum, slopes)
    variance = jax.tree.map(lambda old, new: 0.999 * old + 0.001 * new**2, state.variance, slopes)
    dense = jax.tree.map(lambda w, m, v: w - rate * m * jax.lax.rsqrt(v + 1e-12), state.dense, momentum, variance)
    return _State(table, dense, momentum, variance, step, state.dense_rate)
