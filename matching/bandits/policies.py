"""What sets one policy apart from another: the basis of its model, and its rule for choosing.

A basis is the functions of a request, or of an ad, that a model adds up. The first is always the constant 1. It is
built from example rows and a length for each of their places: a long length makes a feature matter little.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from matching.bandits.settings import BanditSettings, PolicyName

LANDMARKS = 128
_NEGLIGIBLE = 1e-4  # of the strongest direction's variance


class Basis(Protocol):
    def __init__(self, examples: np.ndarray, lengths: np.ndarray, size: int) -> None:
        """At most `size` functions."""

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        """Rows × functions, as float32."""

    def length_gradient(self, rows: np.ndarray, gradient: np.ndarray) -> np.ndarray:
        """From a gradient in the functions' values at these rows, the gradient in the logarithms of the lengths."""


class LinearBasis:
    """The features themselves or, if there are too many, their principal components."""

    def __init__(self, examples: np.ndarray, lengths: np.ndarray, size: int) -> None:
        self._centre = examples.mean(0, dtype=float).astype(np.float32)
        scaled = (examples - self._centre) / lengths
        _, directions = _strongest(scaled.T @ scaled, size - 1)
        self._projection = np.pad(directions / lengths[:, None], ((0, 0), (1, 0))).astype(np.float32)

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        values = (rows - self._centre) @ self._projection
        values[:, 0] = 1
        return values

    def length_gradient(self, rows: np.ndarray, gradient: np.ndarray) -> np.ndarray:
        return -(((rows - self._centre).T @ gradient) * self._projection).sum(1)


class GaussianBasis:
    """The leading eigenfunctions of the kernel exp(-|x - y|² / 2), from a few landmarks (the Nyström method).

    They are centred on the landmarks, so that the constant alone carries the average.
    """

    def __init__(self, examples: np.ndarray, lengths: np.ndarray, size: int) -> None:
        self._lengths = lengths.astype(np.float32)
        spaced = examples[np.linspace(0, len(examples) - 1, min(len(examples), LANDMARKS)).astype(int)]
        self._landmarks = spaced / self._lengths
        self._among = _kernel(self._landmarks.astype(float), self._landmarks.astype(float))
        mean = self._among.mean(0)
        variances, directions = _strongest(self._among - mean - mean[:, None] + mean.mean(), size - 1)
        self._mean = mean.astype(np.float32)
        self._projection = np.pad(directions / np.sqrt(variances), ((0, 0), (1, 0))).astype(np.float32)

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        values = (_kernel(rows / self._lengths, self._landmarks) - self._mean) @ self._projection
        values[:, 0] = 1
        return values

    def length_gradient(self, rows: np.ndarray, gradient: np.ndarray) -> np.ndarray:
        """The span of the landmarks' directions is held fixed."""
        scaled, projection = rows / self._lengths, self._projection
        across = _kernel(scaled, self._landmarks)
        by_across = gradient @ projection.T
        values = (across - self._mean) @ projection
        by_among = -0.5 * projection @ (values.T @ gradient) @ projection.T - by_across.sum(0) / len(projection)
        return _weighted_squares(by_across * across, scaled, self._landmarks) + _weighted_squares(
            by_among * self._among, self._landmarks, self._landmarks
        )


def _strongest(matrix: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    variances, directions = np.linalg.eigh(matrix)
    kept = np.flatnonzero(variances > max(_NEGLIGIBLE * variances.max(initial=0), 1e-6))[::-1][:count]
    return variances[kept], directions[:, kept]


def _kernel(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    exponent = left @ right.T
    exponent -= 0.5 * (left**2).sum(1)[:, None]
    exponent -= 0.5 * (right**2).sum(1)
    return np.exp(exponent.clip(-30, 0, out=exponent), out=exponent)  # denormal numbers are slow


def _weighted_squares(weights: np.ndarray, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """For each place, the sum over i and j of weights[i, j] × (left[i] - right[j])²."""
    return weights.sum(1) @ left**2 + weights.sum(0) @ right**2 - 2 * (left * (weights @ right)).sum(0)


class Family(NamedTuple):
    """A kind of model, with the most functions that it takes of a request and of an ad."""

    name: str
    basis: type[Basis]
    request_size: int
    ad_size: int


class Rule(NamedTuple):
    """How a model's beliefs become propensities."""

    optimism: float
    floor: float
    samples: bool = False
    """Thompson sampling, in place of the highest upper confidence bound."""


@dataclass(frozen=True)
class Policy:
    family: Family
    rule: Callable[[BanditSettings], Rule]


GAUSSIAN = Family("gaussian", GaussianBasis, 32, 18)
LINEAR = Family("linear", LinearBasis, 48, 18)
CONSTANT = Family("constant", LinearBasis, 1, 1)


POLICIES: dict[PolicyName, Policy] = {
    "gp-ucb": Policy(GAUSSIAN, lambda settings: Rule(settings.optimism, settings.floor)),
    # A draw explores more than a bound of the same width: the best of 20 draws is nearly two deviations up.
    "gp-ts": Policy(GAUSSIAN, lambda settings: Rule(settings.optimism / 2, settings.floor, samples=True)),
    "linucb": Policy(LINEAR, lambda settings: Rule(settings.optimism, settings.floor)),
    "epsilon-greedy": Policy(CONSTANT, lambda settings: Rule(0.0, settings.epsilon)),
    "random": Policy(CONSTANT, lambda settings: Rule(0.0, 1.0)),
}
