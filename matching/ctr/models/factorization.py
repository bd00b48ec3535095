"""The factorization machine (Rendle 2010), alone and in `auto`. It trains where JAX is not installed."""

from collections.abc import Iterator

import numpy as np

from matching.ctr.features import Rows
from matching.ctr.metrics import base_logit
from matching.ctr.models.learner import Capacity, Staged, capacities, check_size, for_memorising
from matching.ctr.models.scorers import Scorer
from matching.ctr.settings import NetworkSettings
from matching.kernels.intrinsics import compiled_with

_PENALTIES = (60.0, 20.0, 6.0, 2.0)
_RATE = 0.1


def factorization_machine(settings: NetworkSettings, code_count: int, seed: int) -> Staged[Capacity]:
    def epochs(rows: Rows, capacity: Capacity) -> Iterator[Scorer]:
        random, size = np.random.default_rng(seed), capacity.size
        # Long vectors start small. So do their gradients, and AdaGrad's sums must not dwarf those.
        spread, least_squares = (0.01, 0.001) if capacity.row_penalty else (0.03, 0.3)
        counts = np.bincount(rows.codes.ravel(), minlength=rows.starts[-1])
        check_size("fm", len(counts) * size)
        table = (random.normal(0, spread, (len(counts), 1 + size)) * (counts > 0)[:, None]).astype(np.float32)
        table[:, 0] = 0
        squares = np.full((len(table), 2), least_squares, np.float32)
        # Each of a value's rows bears an equal part of its penalty.
        decay = (capacity.penalties(rows.codes, len(counts)) / np.maximum(counts, 1)).astype(np.float32)
        bias = base_logit(rows.clicked)
        for _ in range(settings.epochs):
            _descend(rows.codes, rows.clicked, random.permutation(len(rows)), bias, table, squares, decay, (0,) * size)
            yield Scorer("fm", {"table": table.copy(), "bias": np.array([bias])})

    return Staged(epochs, capacities(settings, _PENALTIES), further=for_memorising(settings, code_count))


@compiled_with(fastmath=True)
def _descend(
    codes: np.ndarray,
    clicked: np.ndarray,
    order: np.ndarray,
    bias: float,
    table: np.ndarray,
    squares: np.ndarray,
    decay: np.ndarray,
    vector: tuple[int, ...],
) -> None:
    """One pass of AdaGrad, a row at a time, with one step size for a value's weight and one for its vector.

    Only the length of `vector` counts. That of a tuple is known when the loops are compiled, so they are unrolled.
    """
    length = len(vector)
    total, slope = np.empty(length, np.float32), np.empty(length, np.float32)
    for row in order:
        total[:] = 0
        logit = np.float32(bias)
        for code in codes[row]:
            logit += table[code, 0]
            for k in range(length):
                logit += total[k] * table[code, 1 + k]
                total[k] += table[code, 1 + k]
        error = np.float32(1 / (1 + np.exp(np.minimum(-logit, 30))) - clicked[row])
        for code in codes[row]:
            own = error + np.float32(0.3) * decay[code] * table[code, 0]
            squares[code, 0] += own * own
            table[code, 0] -= np.float32(_RATE) * own / np.sqrt(squares[code, 0])
            size = np.float32(0)
            for k in range(length):
                slope[k] = error * (total[k] - table[code, 1 + k]) + decay[code] * table[code, 1 + k]
                size += slope[k] * slope[k]
            squares[code, 1] += size / length
            step = np.float32(_RATE) / np.sqrt(squares[code, 1])
            for k in range(length):
                table[code, 1 + k] -= step * slope[k]
