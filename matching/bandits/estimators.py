"""What one policy would have earned, from the log of another: four estimates, and whether they can be trusted."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
import polars as pl

from matching.bandits.chance import random_stream

MIN_CLICKS = 100  # with fewer, even the log's own rate is open by more than a fifth either way
MIN_EFFECTIVE_CLICKS = 30
_WEIGHT_SLACK = 0.1
_Z = 1.96

Finding = Literal["too_small", "too_little_overlap", "wrong_propensities", "better", "worse", "no_clear_difference"]


class Estimate(NamedTuple):
    """Clicks per impression, with a 95% interval."""

    estimator: str
    rate: float
    low: float
    high: float
    effective_sample_size: float


@dataclass(frozen=True)
class Evaluation:
    logged: Estimate
    estimates: list[Estimate]
    finding: Finding
    verdict: str
    """The finding in plain words."""

    def table(self) -> pl.DataFrame:
        rows = pl.DataFrame([self.logged, *self.estimates], Estimate._fields, orient="row")
        return rows.with_columns(finding=pl.lit(self.finding))


def estimate(
    clicked: np.ndarray, weights: np.ndarray, predicted_shown: np.ndarray, predicted_policy: np.ndarray, seed: int = 0
) -> Evaluation:
    """A weight is the policy's propensity for the shown ad over the logged one.

    The predictions are click rates, of the shown ad and of the policy's mix, by a model that has not seen the row.
    """
    clicked = clicked.astype(float)
    size = weights.sum() ** 2 / (weights**2).sum()
    # Rejection sampling. On an even log it keeps the rows where a sure policy agrees, which is the classic replay.
    replayed = clicked[random_stream("replay", seed).random(len(weights)) * weights.max() < weights]
    normalised = weights @ clicked / weights.sum()
    logged = _estimate("logged", clicked, len(clicked))
    estimates = [
        _estimate("replay", replayed, len(replayed)),
        _estimate("inverse propensity", weights * clicked, size),
        _estimate("self-normalised", normalised + weights * (clicked - normalised) / weights.mean(), size),
        _estimate("doubly robust", predicted_policy + weights * (clicked - predicted_shown), size),
    ]
    return Evaluation(logged, estimates, *_judge(logged, estimates[-1], weights))


def _estimate(name: str, terms: np.ndarray, size: float) -> Estimate:
    """Wilson's interval, which holds with few clicks, for as many plain impressions as the terms are worth.

    That is at most the effective sample size: heavy rows that happen to have no click add nothing to the variance.
    """
    rate, variance = float(terms.mean().clip(0, 1)), terms.var() / len(terms)
    worth = min(size, rate * (1 - rate) / variance) if 0 < rate < 1 and variance > 0 else size
    centre = (worth * rate + _Z**2 / 2) / (worth + _Z**2)
    half = _Z * np.sqrt(worth * rate * (1 - rate) + _Z**2 / 4) / (worth + _Z**2)
    return Estimate(name, rate, float(max(centre - half, 0)), float(min(centre + half, 1)), float(size))


def _judge(logged: Estimate, robust: Estimate, weights: np.ndarray) -> tuple[Finding, str]:
    rows, worth = len(weights), robust.effective_sample_size
    if (clicks := round(logged.rate * rows)) < MIN_CLICKS:
        return "too_small", (
            f"The log is too small to tell: it has {clicks:,} clicks in {rows:,} impressions, and it takes at least "
            f"{MIN_CLICKS}. Log for longer."
        )
    if worth * logged.rate < MIN_EFFECTIVE_CLICKS:
        return "too_little_overlap", (
            f"The log overlaps this policy too little to tell: its {rows:,} impressions are worth {worth:,.0f} of the "
            f"policy's, with about {worth * logged.rate:.0f} clicks, and it takes {MIN_EFFECTIVE_CLICKS}. "
            "Log for longer, or with a higher --floor."
        )
    # True propensities make the weights average 1, unless the policy shows ads that the log never could.
    mean, doubt = weights.mean(), _WEIGHT_SLACK + _Z * weights.std() / np.sqrt(rows)
    if mean < 1 - doubt:
        return "too_little_overlap", (
            f"The log overlaps this policy too little to tell: it covers only {mean:.0%} of the policy's choices. "
            "Some ads had no chance when it was made, or its propensities are too high. Give it an `eligible` column."
        )
    if mean > 1 + doubt:
        return "wrong_propensities", (
            f"The log cannot tell: its weights average {mean:.2f}, where true propensities give 1. "
            "Check the propensities, and that no rows were left out."
        )
    figures = f"{robust.rate:.3%} ({robust.low:.3%} to {robust.high:.3%}) against the log's {logged.rate:.3%}"
    if robust.low > logged.rate:
        return "better", f"This policy would have earned more clicks: {figures}."
    if robust.high < logged.rate:
        return "worse", f"This policy would have earned fewer clicks: {figures}."
    return "no_clear_difference", f"The log shows no clear difference: {figures}."
