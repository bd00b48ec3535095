"""The one training loop of the JAX models.

A step touches only the embeddings of its own batch, by AdaGrad with one step size for a value's weight and one for its
vector. The other weights are few, and take Adam.
"""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from matching.ctr.models.networks import Array, Weights

_STEPS_AT_ONCE = 64
_TABLE_RATE, _DENSE_RATE = 0.1, 0.003
_LEAST_SQUARES = (0.5, 0.1)
_ROOM = 10
_WEIGHT_PENALTY = 3.0
# What the optimiser knows of a value sits beside its embedding, so that a step is one gather and one scatter.
_SQUARES, _DECAYS, _RATE, _EXTRA = slice(-5, -3), slice(-3, -1), -1, 5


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


def descend(
    network: Callable[[Weights, Array], Array],
    start: Weights,
    examples: Examples,
    penalty: np.ndarray | float,
    batch_size: int,
    seed: int,
    frozen: np.ndarray | bool = False,
    stages_per_epoch: int = 1,
) -> Iterator[dict[str, np.ndarray]]:
    """The weights after each stage, without end. `penalty` is the precision of the prior on each code's vector."""
    random = np.random.default_rng(seed)
    examples = Examples(examples.codes, examples.clicked.astype(np.float32), examples.weight.astype(np.float32))
    counts = np.bincount(examples.codes.ravel(), minlength=len(start["table"]))
    extra = np.empty((len(counts), _EXTRA), np.float32)
    # A common value takes many steps at once, as do those of the other fields. Together they would overshoot.
    crowding = counts / len(examples.codes) * batch_size * examples.codes.shape[1]
    extra[:, _SQUARES] = np.outer(1 + (crowding / _ROOM) ** 2, _LEAST_SQUARES)
    # Each of a value's rows bears an equal part of its penalty.
    extra[:, _DECAYS] = np.column_stack(np.broadcast_arrays(_WEIGHT_PENALTY, penalty)) / np.maximum(counts, 1)[:, None]
    extra[:, _RATE] = np.where(frozen, 0, _TABLE_RATE)
    dense = {name: np.asarray(values, np.float32) for name, values in start.items() if name != "table"}
    momentum, variance = ({name: np.zeros_like(values) for name, values in dense.items()} for _ in range(2))
    table = np.hstack([start["table"], extra], dtype=np.float32)
    state = jax.device_put(_State(table, dense, momentum, variance, np.float32(0)))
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
    rate = _DENSE_RATE * jnp.sqrt(1 - 0.999**step) / (1 - 0.9**step)
    momentum = jax.tree.map(lambda old, new: 0.9 * old + 0.1 * new, state.momentum, slopes)
    variance = jax.tree.map(lambda old, new: 0.999 * old + 0.001 * new**2, state.variance, slopes)
    dense = jax.tree.map(lambda w, m, v: w - rate * m * jax.lax.rsqrt(v + 1e-12), state.dense, momentum, variance)
    return _State(table, dense, momentum, variance, step)
