"""What the evidence says about some ads, in the form in which choices are made."""

import math
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl
from threadpoolctl import ThreadpoolController

from matching.bandits import decisions
from matching.bandits.evidence import for_fitting, thin
from matching.bandits.model import Evidence, fit_kernel
from matching.bandits.policies import POLICIES, Family
from matching.bandits.pools import Pools
from matching.bandits.posterior import Posterior
from matching.bandits.state import State

_TUNING_ROWS, _TUNING_ADS = 10_000, 200
_GROWTH_TO_RETUNE = 0.3
_REQUESTS, _ADS = 1 << 15, 1 << 12  # at a time


# The matrices are small, so more threads only wait for each other, and would change the last digits.
one_thread = partial(ThreadpoolController().select(user_api="blas").limit, limits=1)


class Assessed(NamedTuple):
    """Each request's every ad, end to end."""

    log_odds: np.ndarray
    deviation: np.ndarray
    propensity: np.ndarray


class Weights(NamedTuple):
    """Of each ad, as `decisions` works on them."""

    means: np.ndarray
    covariances: np.ndarray
    owed: np.ndarray
    """What awaited answers will teach, and has not yet been taken off the covariance."""


class Beliefs:
    """`sample` is the state's evidence, with the priors that hold today. The kernel is refitted when due."""

    def __init__(self, state: State, sample: pl.DataFrame, ad_ids: pl.Series, has_priors: bool) -> None:
        policy = POLICIES[state.settings.policy]
        self.rule, self.ad_ids = policy.rule(state.settings), ad_ids.alias("ad_id")
        ads = state.ads.filter(pl.col("ad_id").is_in(pl.concat([self.ad_ids, sample["ad_id"].unique()]).implode()))
        with one_thread():
            _retune(state, policy.family, sample, ads, has_priors)
            evidence = Evidence(for_fitting(sample, state.made, state.settings.half_life), ads, has_priors)
            self.basis, of_ad, problem = evidence.pose(policy.family, state.kernel)
            self.scaling, self.baseline = evidence.requests.scaling, evidence.baseline(state.kernel)
            seen = evidence.ad_ids.to_frame().with_row_index("place")
            wanted = self.ad_ids.to_frame().join(ads, "ad_id", "left", maintain_order="left")
            places = wanted.join(seen, "ad_id", "left", maintain_order="left")["place"].cast(pl.Int64).fill_null(-1)
            ad_values = of_ad(evidence.ads.scaling.encode(wanted))
            self.weights = _packed(Posterior.at_mode(problem), ad_values, places.to_numpy())

    def offsets(self, priors: np.ndarray) -> np.ndarray:
        return self.baseline.log_odds(priors).astype(np.float32)

    def choose(self, requests: pl.DataFrame, pools: Pools, draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each request, the chosen place in `pools.members` and its propensity. No pool may be empty."""
        given = pools.starts, pools.members, self.offsets(pools.priors), *self.weights, *self.rule
        places, propensities = np.empty(len(draws), np.int64), np.empty(len(draws))
        with one_thread():
            for rows, psi in self._blocks(requests):
                places[rows], propensities[rows] = decisions.choose(psi, pools.of_request[rows], draws[rows], *given)
        return places, propensities

    def assess(self, requests: pl.DataFrame, pools: Pools, awaited: bool = False) -> Assessed:
        given = pools.starts, pools.members, self.offsets(pools.priors), *self.weights, *self.rule, awaited
        parts = [decisions.assess(psi, pools.of_request[rows], *given) for rows, psi in self._blocks(requests)]
        return Assessed(*map(np.concatenate, zip(*parts, strict=True)))

    def allow_for(self, choices: pl.DataFrame) -> None:
        """Count what these earlier choices will teach, once they are answered."""
        choices = choices.join(self.ad_ids.to_frame().with_row_index("member"), "ad_id", maintain_order="left")
        own = choices.select("member", "prior").with_row_index("pool")
        self.assess(choices, Pools.of(own["pool"], own, own.height), awaited=True)

    def _blocks(self, requests: pl.DataFrame) -> Iterator[tuple[slice, np.ndarray]]:
        for start in range(0, max(requests.height, 1), _REQUESTS):
            rows = self.scaling.encode(requests.slice(start, _REQUESTS))
            yield slice(start, start + _REQUESTS), self.basis(rows)


def _retune(state: State, family: Family, sample: pl.DataFrame, ads: pl.DataFrame, has_priors: bool) -> None:
    """Fits the kernel again if it is for another kind of model, or the evidence has grown enough."""
    settings = state.settings
    kind = f"{family.name} beside priors" if has_priors else family.name
    due = min(_GROWTH_TO_RETUNE * state.kernel_at, settings.memory)
    if kind == state.kernel_for and state.answered - state.kernel_at <= due:
        return
    most_shown = (
        sample.group_by("ad_id").agg(pl.col("weight").sum().round(3)).top_k(_TUNING_ADS, by=["weight", "ad_id"])
    )
    sample = sample.join(most_shown, "ad_id", "semi", maintain_order="left")
    rows = for_fitting(thin(sample, _TUNING_ROWS, settings.half_life, settings.seed), state.made, settings.half_life)
    state.kernel = fit_kernel(Evidence(rows, ads, has_priors), family) if rows["clicked"].any() else {}
    state.kernel_for, state.kernel_at = kind, state.answered


def _packed(posterior: Posterior, ad_values: np.ndarray, places: np.ndarray) -> Weights:
    size = posterior.shared.shape[1]
    below = np.tril_indices(size)
    means = np.empty((len(places), size), np.float32)
    covariances = np.zeros((len(places), math.ceil(len(below[0]) / decisions.LANES) * decisions.LANES), np.float32)
    for start in range(0, len(places), _ADS):
        rows = slice(start, start + _ADS)
        means[rows], square = posterior.of_ads(ad_values[rows].astype(float), places[rows])
        covariances[rows, : len(below[0])] = square[:, *below]
    return Weights(means, covariances, np.zeros(len(places)))
