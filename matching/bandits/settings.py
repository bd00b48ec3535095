"""How a bandit chooses, and how much it remembers."""

import math
from dataclasses import dataclass
from typing import Literal, get_args

from matching.errors import InputError

PolicyName = Literal["gp-ucb", "gp-ts", "linucb", "epsilon-greedy", "random"]
POLICY_NAMES: tuple[PolicyName, ...] = get_args(PolicyName)


@dataclass(frozen=True)
class BanditSettings:
    policy: PolicyName = "gp-ucb"
    """How to choose. All policies learn from the same evidence, so a state can change its policy."""
    optimism: float = 1.0
    """How eagerly uncertain ads are tried: this many standard deviations count in an ad's favour."""
    floor: float = 0.01
    """The share of choices that is made at random, so that every eligible ad has a chance."""
    epsilon: float = 0.1
    """With --policy epsilon-greedy: the share of choices that is made at random."""
    half_life: int = 0
    """After this many further choices, evidence counts half. With 0 it never fades."""
    window: int = 1_000_000
    """How many of the latest choices can still get feedback."""
    memory: int = 40_000
    """How many rows of evidence the model is fitted on. More evidence is sampled down to this."""
    categorical: tuple[str, ...] = ()
    """Columns whose numbers are names, not amounts."""
    seed: int = 0
    """Fixes all randomness."""

    def __post_init__(self) -> None:
        rules = {
            "policy": (self.policy in POLICY_NAMES, f"one of {', '.join(POLICY_NAMES)}"),
            "optimism": (0 <= self.optimism < math.inf, "0 or more"),
            "floor": (0 < self.floor <= 1, "a share above 0, up to 1"),
            "epsilon": (0 < self.epsilon <= 1, "a share above 0, up to 1"),
            "half_life": (self.half_life >= 0, "0 or more"),
            "window": (self.window >= 1, "1 or more"),
            "memory": (self.memory >= 100, "100 or more"),
            "seed": (self.seed >= 0, "0 or more"),
        }
        mistakes = [
            f"--{name.replace('_', '-')} {getattr(self, name)}: give {wanted}."
            for name, (holds, wanted) in rules.items()
            if not holds
        ]
        if mistakes:
            raise InputError("\n".join(mistakes))
        for name in ("optimism", "floor", "epsilon"):  # Numba would compile again for a whole number
            object.__setattr__(self, name, float(getattr(self, name)))
