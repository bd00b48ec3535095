"""The small factorization machine in `auto`, which must train where JAX is not installed."""

from collections.abc import Iterator

import numpy as np

from matching.ctr.features import Rows
from matching.ctr.metrics import base_logit
from matching.ctr.models.learner import Staged
from matching.ctr.models.scorers import Scorer
from matching.kernels.intrinsics import compiled_with

_SIZE = 8
_PENALTIES = (60.0, 20.0, 6.0, 2.0)
_RATE = 0.1
_EPOCHS = 30


def small_machine(seed: int) -> Staged:
    def epochs(rows: Rows, penalty: float) -> Iterator[Scorer]:
        random = np.random.default_rng(seed)
        counts = np.bincount(rows.codes.ravel(), minlength=rows.starts[-1])
        table = (random.normal(0, 0.03, (len(counts), 1 + _SIZE)) * (counts > 0)[:, None]).astype(np.float32)
        table[:, 0] = 0
        squares = np.full((len(table), 2), 0.3, np.float32)
        # Each of a value's rows bears an equal part of its penalty.
        decay = (penalty / np.maximum(counts, 1)).astype(np.float32)
        bias = base_logit(rows.clicked)
        for _ in range(_EPOCHS):
            _descend(rows.codes, rows.clicked, random.permutation(len(rows)), bias, table, squares, decay)
            yield Scorer("fm", {"table": table.copy(), "bias": np.array([bias])})

    return Staged(epochs, _PENALTIES)


@compiled_with(fastmath=True)
def _descend(
    codes: np.ndarray,
    clicked: np.ndarray,
    order: np.ndarray,
    bias: float,
    table: np.ndarray,
    squares: np.ndarray,
    decay: np.ndarray,
) -> None:
    """One pass of AdaGrad, a row at a time, with one step size for a value's weight and one for its vector."""
    total, slope = np.empty(_SIZE, np.float32), np.empty(_SIZE, np.float32)
    for row in order:
        total[:] = 0
        logit = np.float32(bias)
        for code in codes[row]:
            logit += table[code, 0]
            for k in range(_SIZE):
                logit += total[k] * table[code, 1 + k]
                total[k] += table[code, 1 + k]
        error = np.float32(1 / (1 + np.exp(np.minimum(-logit, 30))) - clicked[row])
        for code in codes[row]:
            own = error + np.float32(0.3) * decay[code] * table[code, 0]
            squares[code, 0] += own * own
            table[code, 0] -= np.float32(_RATE) * own / np.sqrt(squares[code, 0])
            size = np.float32(0)
            for k in range(_SIZE):
                slope[k] = error * (total[k] - table[code, 1 + k]) + decay[code] * table[code, 1 + k]
                size += slope[k] * slope[k]
            squares[code, 1] += size / _SIZE
            step = np.float32(_RATE) / np.sqrt(squares[code, 1])
            for k in range(_SIZE):
                table[code, 1 + k] -= step * slope[k]
