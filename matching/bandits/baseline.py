"""Where the model starts from, before it adds what it has learnt."""

from dataclasses import dataclass

import numpy as np

_RATE_LIMITS = (1e-6, 1 - 1e-6)


@dataclass(frozen=True)
class Baseline:
    centre: float
    """The log-odds of the overall rate."""
    trust: float = 1.0
    """How much of an offline pCTR's distance from that is believed."""

    def log_odds(self, prior: np.ndarray) -> np.ndarray:
        """For offline rates, where NaN is none."""
        return self.centre + self.trust * self.lead(prior)

    def lead(self, prior: np.ndarray) -> np.ndarray:
        rate = prior.clip(*_RATE_LIMITS)
        return np.nan_to_num(np.log(rate / (1 - rate)) - self.centre)
