"""What sets one policy apart from another."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from matching.bandits.bases import Basis, GaussianBasis, LinearBasis
from matching.bandits.settings import BanditSettings, PolicyName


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
