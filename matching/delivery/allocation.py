"""Sharing pages' views among campaigns: the transportation problem, as a sparse linear program.

    maximise    Σ gain · impressions - penalty · Σ shortfall
    such that   a page gives at most its views, and each campaign gets from its goal, less shortfall, to its cap

HiGHS alone is too slow for millions of pairs. But once each campaign's price (its dual value) lies in a known small
box, most pages have one clear taker and leave the program. HiGHS solves the rest, and the box moves and grows until it
holds no price back, which proves the plan optimal: the boxstep method of Marsten, Hogan and Blankenship (1975).
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.optimize import linprog

DIRECT_PAIRS = 20_000  # HiGHS solves a program of this size in about a second
_TOLERANCE = 1e-6
_SCALINGS = 100
_MOMENTUM = 0.9


@dataclass(frozen=True, eq=False)
class Market:
    """The first three arrays have an entry for each pair of a page and a campaign that may go on it."""

    page: np.ndarray
    campaign: np.ndarray
    gain: np.ndarray
    """The pair's score, less that of the ad which the page would show otherwise."""
    views: np.ndarray
    goals: np.ndarray
    """0 for a campaign with none."""
    caps: np.ndarray
    """Infinite for a campaign with none."""


def allocate(market: Market, direct_pairs: int = DIRECT_PAIRS) -> np.ndarray:
    """The impressions of each pair: the least total shortfall, and with that the highest total gain."""
    if not len(market.page):
        return np.zeros(0)
    program = _Program(market)
    prices, reach = program.estimate(direct_pairs)
    radius = np.full(len(prices), reach)
    while True:
        impressions, prices, held_back = program.solve(prices - radius, prices + radius)
        if not held_back.any():
            return impressions[np.argsort(program.order)][: len(market.page)]
        radius[held_back] *= 2


class _Program:
    """The pairs by page, with one more on each page for the views that no campaign takes, and gains scaled to ±1."""

    def __init__(self, market: Market) -> None:
        pages, campaigns = len(market.views), len(market.goals)
        page = np.r_[market.page, np.arange(pages)]
        self.order = np.argsort(page, kind="stable")
        self.page = page[self.order]
        self.campaign = np.r_[market.campaign, np.full(pages, campaigns)][self.order]
        self.gain = np.r_[market.gain / (np.abs(market.gain).max() or 1), np.zeros(pages)][self.order]
        self.starts = np.searchsorted(self.page, np.arange(pages))
        self.views = market.views.astype(float)
        self.caps = np.r_[market.caps, np.inf]
        self.goals = np.minimum(np.r_[market.goals, 0], self.caps)
        # One more impression for a goal displaces a chain of campaigns, each at most once and at a loss of at most 2.
        self.penalty = 2.0 * (campaigns + 1)

    def page_best(self, value: np.ndarray) -> np.ndarray:
        """For each pair, the highest value on its page."""
        return np.maximum.reduceat(value, self.starts)[self.page]

    def estimate(self, wanted: int) -> tuple[np.ndarray, float]:
        """Prices that nearly meet the goals and caps, and how far they can move with only `wanted` pairs in doubt.

        They come from Sinkhorn's scaling (Cuturi, 2013) of a softened choice, which is hardened step by step.
        """
        prices, softness = np.zeros(len(self.goals)), 2 * self.penalty
        while True:
            value = self.gain + prices[self.campaign]
            behind = (self.page_best(value) - value) / softness
            if (behind < 4).sum() - len(self.views) <= wanted or softness < _TOLERANCE:
                return prices, 2 * softness
            heard = behind < 20
            pairs = self.page[heard], self.campaign[heard]
            weights = sparse.csr_array((np.exp(-behind[heard]), pairs), (len(self.views), len(prices)))
            prices = self._balanced(weights, prices, softness)
            softness /= 2

    def _balanced(self, weights: sparse.csr_array, prices: np.ndarray, softness: float) -> np.ndarray:
        step = earlier = np.zeros(len(prices))
        with np.errstate(divide="ignore"):
            log_goals, log_caps = np.log(self.goals), np.log(self.caps)
        for _ in range(_SCALINGS):
            # Momentum: where goals book nearly all views, plain scaling moves their common price very slowly.
            ahead, earlier = step + _MOMENTUM * (step - earlier), step
            demand = weights.T @ (self.views / (weights @ np.exp(ahead)))
            log_demand = np.log(demand + 1e-300)
            # A price stays at 0 unless the goal pushes it up or the cap pushes it down.
            step = np.clip(-prices / softness, log_goals - log_demand, log_caps - log_demand)
            step = np.minimum(step, (self.penalty - prices) / softness).clip(-20, 20)
            if np.abs(step - earlier).max() < 0.002:
                break
        return prices + softness * step

    def solve(self, low: np.ndarray, high: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The best plan with prices in this box: impressions, prices, and which campaigns the box held back."""
        high = np.minimum(high, self.penalty)
        low[-1] = high[-1] = 0  # the views that no campaign takes
        working = self.gain + high[self.campaign] >= self.page_best(self.gain + low[self.campaign])
        contested = (np.bincount(self.page[working]) > 1)[self.page]
        impressions = np.where(working & ~contested, self.views[self.page], 0.0)
        settled = np.bincount(self.campaign, impressions, len(self.goals))
        pairs = np.flatnonzero(working & contested)
        pages, page = np.unique(self.page[pairs], return_inverse=True)
        count, column, ones = len(self.goals), np.arange(len(pairs)), np.ones(len(pairs))
        by_page = sparse.csr_array((ones, (page, column)), (len(pages), len(pairs)))
        by_campaign = sparse.csr_array((ones, (self.campaign[pairs], column)), (count, len(pairs)))
        own = sparse.eye_array(count)
        # For each campaign: impressions + shortfall - excess = a total between its goal and its cap. What shortfall and
        # excess cost is what bounds the campaign's price.
        lower, upper = np.zeros(len(pairs) + 3 * count), np.full(len(pairs) + 3 * count, np.inf)
        lower[-count:], upper[-count:] = self.goals, np.minimum(self.caps, self.views.sum() + self.goals)
        result = linprog(
            np.r_[-self.gain[pairs], high, -low, np.zeros(count)],
            A_eq=sparse.block_array([[by_page, None, None, None], [by_campaign, own, -own, -own]]),
            b_eq=np.r_[self.views[pages], -settled],
            bounds=np.c_[lower, upper],
        )
        if not result.success:
            raise RuntimeError(f"The delivery plan could not be solved: {result.message}")
        impressions[pairs] = result.x[: len(pairs)].clip(0)
        shortfall, excess, _ = result.x[len(pairs) :].reshape(3, count) > _TOLERANCE
        # No true price lies beyond the penalty, so past it a shortfall is real and an excess is rounding.
        held_back = (excess & (low > -2 * self.penalty)) | (shortfall & (high < self.penalty))
        held_back[-1] = False
        return impressions, result.eqlin.marginals[len(pages) :], held_back
