import numpy as np
import pytest
from sklearn.gaussian_process.kernels import RBF

from matching.bandits.policies import GaussianBasis


def test_the_gaussian_basis_gives_back_the_kernel():
    random, lengths = np.random.default_rng(0), np.array([1.0, 2.0])
    examples, rows = (random.uniform(-2, 2, (count, 2)).astype(np.float32) for count in (500, 20))
    values = GaussianBasis(examples, lengths, 32)(rows)
    distances = ((values[:, None] - values) ** 2).sum(2)
    assert distances == pytest.approx(2 - 2 * RBF(lengths)(rows), abs=0.02)
