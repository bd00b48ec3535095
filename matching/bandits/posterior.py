"""Bayesian logistic regression with shared and per-ad terms, by Laplace's approximation.

    log-odds(request, ad) = offset + ψ(request) · w[ad] + pair[page, ad],    w[ad] = χ(ad) · shared + own[ad]

ψ and χ are bases. All weights have independent normal priors. The pairs' terms are eliminated one by one, and each
ad's own weights in a small system of their own, so the cost is linear in the numbers of pairs and of ads.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np
from scipy.linalg import cho_factor, cho_solve, lapack
from scipy.sparse import csr_array
from scipy.special import expit

_LONGEST_STEP = 1.5  # in log-odds; Newton's method overshoots from a rate near 0
_CLOSE_ENOUGH = 0.02
_MAX_STEPS = 20


@dataclass(frozen=True, eq=False)
class Problem:
    """Rows of evidence, sorted by ad."""

    request_values: np.ndarray
    """ψ: rows × m."""
    ad_values: np.ndarray
    """χ: ads × q."""
    bounds: np.ndarray
    """Where each ad's rows start, and where the last end."""
    clicked: np.ndarray
    weight: np.ndarray
    offset: np.ndarray
    shared_variance: np.ndarray
    """q × m."""
    own_variance: np.ndarray
    """m."""
    misjudged_variance: np.ndarray
    """For each ad, what is added to the variance of its own constant."""
    pairs: np.ndarray
    """The number of each row's page and ad, or -1 if it has no such term."""
    pair_variance: float

    def rows_by_ad(self) -> list[slice]:
        return [slice(start, end) for start, end in pairwise(self.bounds.tolist())]


class Posterior:
    """One step of Newton's method: the exact posterior if the likelihood were its quadratic around `log_odds`."""

    def __init__(self, problem: Problem, log_odds: np.ndarray) -> None:
        self.problem = problem
        psi, chi = problem.request_values.astype(float), problem.ad_values.astype(float)
        ads, q = chi.shape
        m = psi.shape[1]
        rate = expit(log_odds)
        self._curvature = problem.weight * rate * (1 - rate)
        pull = problem.weight * (problem.clicked - rate) + self._curvature * (log_odds - problem.offset)
        paired = np.flatnonzero(problem.pairs >= 0)
        shape = problem.pairs.max(initial=-1) + 1, len(psi)
        self._in_pair = in_pair = csr_array((np.ones(len(paired)), (problem.pairs[paired], paired)), shape)
        self._pair_variances = 1 / (1 / problem.pair_variance + in_pair @ self._curvature)
        self._absorbed = (in_pair * self._curvature).tocsr() @ psi * self._pair_variances[:, None]
        # What a pair's rows have in common says less about the weights, since its own term may explain it.
        self._net = net = psi - in_pair.T @ self._absorbed if len(paired) else psi
        hessians, pulls = np.empty((ads, m, m)), np.empty((ads, m))
        for ad, rows in enumerate(problem.rows_by_ad()):
            hessians[ad], pulls[ad] = (psi[rows].T * self._curvature[rows]) @ net[rows], pull[rows] @ net[rows]

        own_variances = problem.own_variance + np.outer(problem.misjudged_variance, np.arange(m) == 0)
        self._own_covariance = np.linalg.inv(hessians + np.eye(m) / own_variances[:, None])
        # How much of the shared guess outlasts the evidence.
        self._carried = self._own_covariance / own_variances[:, None]
        self._passed_on = hessians @ self._carried  # what the ad's evidence says about the shared weights
        passed_pulls = np.einsum("aij,ai->aj", self._carried, pulls)
        precision = (_pair_products(chi).T @ self._passed_on.reshape(ads, m * m)).reshape(q, q, m, m)
        precision = precision.transpose(0, 2, 1, 3).reshape(q * m, q * m)
        precision[np.diag_indices(q * m)] += 1 / problem.shared_variance.ravel()
        self._factor = cho_factor(precision, lower=True, check_finite=False)
        self.shared = cho_solve(self._factor, (chi.T @ passed_pulls).ravel(), check_finite=False).reshape(q, m)

        guesses = chi @ self.shared
        self._surprise = passed_pulls - np.einsum("aij,aj->ai", self._passed_on, guesses)
        self.means = guesses + self._surprise * own_variances
        fitted = np.einsum("ij,ij->i", psi, np.repeat(self.means, np.diff(problem.bounds), axis=0))
        self._pair_terms = self._pair_variances * (in_pair @ (pull - self._curvature * fitted))
        self._pair_shifts = in_pair.T @ self._pair_terms
        fitted += self._pair_shifts
        self._around = log_odds
        self.residual = pull - self._curvature * fitted
        self.step = (problem.offset + fitted - log_odds).clip(-_LONGEST_STEP, _LONGEST_STEP)

    @classmethod
    def at_mode(cls, problem: Problem) -> "Posterior":
        log_odds = problem.offset
        for _ in range(_MAX_STEPS):
            posterior = cls(problem, log_odds)
            if np.abs(posterior.step).max(initial=0) < _CLOSE_ENOUGH:
                break
            log_odds = log_odds + posterior.step
        return posterior

    def given_pairs(self) -> "Posterior":
        """The same means, with the covariances that are left if the pairs' terms are known."""
        problem = self.problem
        if not len(self._pair_terms):
            return self
        known = replace(problem, offset=problem.offset + self._pair_shifts, pairs=np.full_like(problem.pairs, -1))
        return Posterior(known, self._around)

    def of_ads(self, ad_values: np.ndarray, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mean and covariance of w for any ads. `places` is each one's in the problem, or -1 for a new ad.

        What all ads have in common is taken as known, since its variance is no reason to prefer one of them.
        """
        seen, m = places >= 0, self.shared.shape[1]
        means, guessed = ad_values @ self.shared, _per_ad(ad_values[:, 1:], self._covariance_given_common, m)
        covariances = guessed + np.diag(self.problem.own_variance)
        means[seen], covariances[seen] = self.means[places[seen]], self._covariances(guessed[seen], places[seen])
        return means, covariances

    def gradients(self) -> Problem:
        """The gradient of the log marginal likelihood in ψ, χ, the offset and the logarithms of the variances.

        It leaves out how the curvature moves with the mode.
        """
        problem = self.problem
        q, m = self.shared.shape
        psi, chi, ads = problem.request_values, problem.ad_values, len(self.means)
        guessed = _per_ad(chi, self._covariance, m)
        covariances = self._covariances(guessed, np.arange(ads))
        by_psi, spreads = np.empty_like(psi), np.empty(psi.shape)
        for ad, rows in enumerate(problem.rows_by_ad()):
            spreads[rows] = self._curvature[rows, None] * (self._net[rows] @ covariances[ad])
            by_psi[rows] = self.residual[rows, None] * self.means[ad] - spreads[rows]
        # A pair's spreads add up to its `_absorbed`, times the covariance, over the prior variance.
        by_pair = (self._pair_terms**2 + self._pair_variances) / problem.pair_variance - 1
        by_pair += ((self._in_pair @ spreads) * self._absorbed).sum(1)
        traces = (self._passed_on.reshape(ads, m * m) @ _blocks(self._covariance, m).T).reshape(ads, q, q)
        by_chi = self._surprise @ self.shared.T - np.einsum("ajk,ak->aj", traces, chi)
        by_shared = ((self.shared**2 + np.diag(self._covariance).reshape(q, m)) / problem.shared_variance - 1) / 2
        expected = np.einsum("aii->i", self._passed_on - self._passed_on @ guessed @ self._passed_on)
        by_own = problem.own_variance * ((self._surprise**2).sum(0) - expected) / 2
        return replace(
            problem,
            request_values=by_psi,
            ad_values=by_chi.astype(np.float32),
            offset=self.residual,
            shared_variance=by_shared,
            own_variance=by_own,
            pair_variance=float(by_pair.sum() / 2),
        )

    def _covariances(self, guessed: np.ndarray, places: np.ndarray) -> np.ndarray:
        carried = self._carried[places]
        return self._own_covariance[places] + carried @ guessed @ carried.transpose(0, 2, 1)

    @cached_property
    def _covariance(self) -> np.ndarray:
        lower = np.tril(lapack.dpotri(self._factor[0], lower=True)[0])
        return lower + np.tril(lower, -1).T

    @cached_property
    def _covariance_given_common(self) -> np.ndarray:
        whole, m = self._covariance, self.shared.shape[1]
        return whole[m:, m:] - whole[m:, :m] @ np.linalg.solve(whole[:m, :m], whole[:m, m:])


def _pair_products(chi: np.ndarray) -> np.ndarray:
    return (chi[:, :, None] * chi[:, None, :]).reshape(len(chi), chi.shape[1] ** 2)


def _blocks(covariance: np.ndarray, m: int) -> np.ndarray:
    """A row for each of the q × q blocks of m × m."""
    q = len(covariance) // m
    return covariance.reshape(q, m, q, m).transpose(0, 2, 1, 3).reshape(q * q, m * m)


def _per_ad(chi: np.ndarray, covariance: np.ndarray, m: int) -> np.ndarray:
    """The covariance of χ · shared for each ad."""
    return (_pair_products(chi) @ _blocks(covariance, m)).reshape(len(chi), m, m)
