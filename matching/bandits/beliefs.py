"""What the evidence says about some ads, in the form in which choices are made."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from scipy.special import expit
from threadpoolctl import ThreadpoolController

from matching.bandits import decisions
from matching.bandits.evidence import faded, for_fitting, thin
from matching.bandits.features import PAGE
from matching.bandits.model import Evidence, fit_kernel
from matching.bandits.pair_terms import PairLists, PairTerms
from matching.bandits.policies import POLICIES, Family
from matching.bandits.pools import Pools
from matching.bandits.posterior import Posterior
from matching.bandits.state import State

_TUNING_ROWS, _TUNING_ADS = 10_000, 200
_GROWTH_TO_RETUNE = 0.3
_REQUESTS, _ADS = 1 << 15, 1 << 12  # at a time

Pricing = Callable[[pl.DataFrame], pl.DataFrame]
"""Gives rows of evidence the priors that hold today."""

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
    trials: np.ndarray
    """The showings that it is owed. Empty if no ad is owed any."""


class Beliefs:
    """The state's kernel is refitted when due."""

    def __init__(self, state: State, priced: Pricing, ad_ids: pl.Series, has_priors: bool) -> None:
        policy, sample = POLICIES[state.settings.policy], priced(state.evidence())
        self.rule, self.ad_ids = policy.rule(state.settings), ad_ids.alias("ad_id")
        ads = state.ads.filter(pl.col("ad_id").is_in(pl.concat([self.ad_ids, sample["ad_id"].unique()]).implode()))
        with one_thread():
            _retune(state, policy.family, sample, ads, has_priors)
            self.sample = for_fitting(sample, state.made, state.settings.half_life)
            evidence = Evidence(self.sample, ads, has_priors)
            self.basis, of_ad, problem = evidence.pose(policy.family, state.kernel)
            self.scaling, self.baseline = evidence.requests.scaling, evidence.baseline(state.kernel)
            seen = evidence.ad_ids.to_frame().with_row_index("place")
            wanted = self.ad_ids.to_frame().join(ads, "ad_id", "left", maintain_order="left")
            places = wanted.join(seen, "ad_id", "left", maintain_order="left")["place"].cast(pl.Int64).fill_null(-1)
            ad_values = of_ad(evidence.ads.scaling.encode(wanted))
            trials = evidence.trials(places.to_numpy())
            if not (has_priors and self.rule.optimism and (trials > 0).any()):
                trials = trials[:0]
            posterior = Posterior.at_mode(problem).given_pairs()
            self.weights = _packed(posterior, ad_values, places.to_numpy(), trials)
            self.pair_terms: PairTerms | None = None
            if evidence.has_pair_terms(policy.family, state.kernel):
                self.pair_sample = faded(priced(state.pair_evidence()), state.made, state.settings.half_life)
                totals = self._pair_totals(evidence.ad_ids, posterior.means)
                self.pair_terms = PairTerms.fit(totals, evidence.usual_pair_variance)
        self.pair_lists = PairLists(self.pair_terms)

    def given(self, pools: Pools) -> tuple[Any, ...]:
        """What `decisions` takes after the requests and their pages."""
        offsets = self.baseline.log_odds(pools.priors).astype(np.float32)
        return pools.starts, pools.members, offsets, *self.weights, *self.rule

    def choose(self, requests: pl.DataFrame, pools: Pools, draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each request, the chosen place in `pools.members` and its propensity. No pool may be empty."""
        given = self.given(pools)
        places, propensities = np.empty(len(draws), np.int64), np.empty(len(draws))
        with one_thread():
            for rows, psi in self.blocks(requests):
                asked = psi, pools.of_request[rows], draws[rows], *self.pair_lists.of(requests[rows])
                places[rows], propensities[rows] = decisions.choose(*asked, *given)
        return places, propensities

    def assess(self, requests: pl.DataFrame, pools: Pools, awaited: bool = False) -> Assessed:
        given = *self.given(pools), awaited
        parts = [
            decisions.assess(psi, pools.of_request[rows], *self.pair_lists.of(requests[rows]), *given)
            for rows, psi in self.blocks(requests)
        ]
        return Assessed(*map(np.concatenate, zip(*parts, strict=True)))

    def allow_for(self, choices: pl.DataFrame) -> None:
        """Count what these earlier choices will teach, once they are answered."""
        choices = choices.join(self.ad_ids.to_frame().with_row_index("member"), "ad_id", maintain_order="left")
        own = choices.select("member", "prior").with_row_index("pool")
        self.assess(choices, Pools.of(own["pool"], own, own.height), awaited=True)

    def _pair_totals(self, seen: pl.Series, their_means: np.ndarray) -> pl.DataFrame:
        """For `PairTerms.fit`. The ads that were `seen` and are not on offer are counted from the end of `means`."""
        ad_ids, means = pl.concat([self.ad_ids, seen]), np.vstack([self.weights.means, their_means])
        ad_rows = pl.DataFrame({"ad_id": ad_ids, "ad_row": np.r_[: len(self.ad_ids), -len(seen) : 0]})
        sample = self.pair_sample.join(ad_rows.unique("ad_id", keep="first"), "ad_id", maintain_order="left")
        log_odds, ads = self.baseline.log_odds(sample["prior"].to_numpy()), sample["ad_row"].to_numpy()
        for rows, psi in self.blocks(sample):
            log_odds[rows] += np.einsum("ij,ij->i", psi, means[ads[rows]])
        weight = pl.col("weight")
        sums = {"showings": weight, "clicks": weight * pl.col("clicked"), "expected": weight * pl.col("rate")}
        by_pair = sample.with_columns(rate=expit(log_odds)).group_by(pl.col(PAGE).alias("page"), "ad_row")
        return by_pair.agg(values.cum_sum().last().alias(name) for name, values in sums.items())

    def blocks(self, requests: pl.DataFrame) -> Iterator[tuple[slice, np.ndarray]]:
        """ψ for some of the requests at a time."""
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


def _packed(posterior: Posterior, ad_values: np.ndarray, places: np.ndarray, trials: np.ndarray) -> Weights:
    size = posterior.shared.shape[1]
    below = np.tril_indices(size)
    means = np.empty((len(places), size), np.float32)
    covariances = np.zeros((len(places), math.ceil(len(below[0]) / decisions.LANES) * decisions.LANES), np.float32)
    for start in range(0, len(places), _ADS):
        rows = slice(start, start + _ADS)
        means[rows], square = posterior.of_ads(ad_values[rows].astype(float), places[rows])
        covariances[rows, : len(below[0])] = square[:, *below]
    return Weights(means, covariances, np.zeros(len(places)), trials)
