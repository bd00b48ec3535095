"""How a pair's similarities become one relevance, and how much is enough."""

import math
from dataclasses import dataclass
from typing import Literal

from matching.errors import InputError

DEFAULT_FLOOR = 0.5  # a person is as likely to accept the pair as to refuse it
PAPER_FLOOR = 0.25  # of the highest score, α + β


@dataclass(frozen=True)
class RelevanceSettings:
    scoring: Literal["default", "paper"] = "default"
    """How relevance is worked out. For comparison, `paper` is Sree Vani's formula of words and categories."""
    alpha: float = 0.5
    """The weight of shared words under `--scoring paper`."""
    beta: float = 0.5
    """The weight of shared categories under `--scoring paper`."""
    min_relevance: float | None = None
    """How well an ad must suit a page, from 0 to 1. Lower fills more pages. Default: 0.5, or more with over 60 ads."""

    def __post_init__(self) -> None:
        if self.scoring not in ("default", "paper"):
            raise InputError(f"--scoring {self.scoring!r} is not known. Use `default` or `paper`.")
        if not (min(self.alpha, self.beta) >= 0 and 0 < self.alpha + self.beta < math.inf):
            raise InputError(f"--alpha {self.alpha} and --beta {self.beta} must be 0 or more, and not both 0.")
        if not 0 <= self.floor <= self.highest:
            raise InputError(f"--min-relevance {self.min_relevance} must be from 0 to {self.highest:g}.")

    @property
    def floor(self) -> float:
        """No ad needs less. `floors_of` gives each ad's own."""
        if self.min_relevance is not None:
            return self.min_relevance
        return PAPER_FLOOR * self.highest if self.scoring == "paper" else DEFAULT_FLOOR

    @property
    def highest(self) -> float:
        return self.alpha + self.beta if self.scoring == "paper" else 1.0
