"""The click model behind every policy, and the fitting of its kernel.

A *kernel* is a dict of how far each setting is from its usual value: the logarithms of a length for each feature and
of seven variances, and the trust in the offline pCTR. So the empty dict is the kernel before any evidence.
"""

from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy.special import expit, log_softmax, logit, logsumexp

from matching.bandits.features import PAGE, Scaling
from matching.bandits.policies import Basis, Family
from matching.bandits.pools import Baseline
from matching.bandits.posterior import Posterior, Problem

Kernel = Mapping[str, float]

# In log-odds. Each source has a term that is the same for all requests, and one that varies with the request.
_VARIANCES = {
    **{"common": 1.0, "common by request": 0.3},
    **{"features": 0.3, "features by request": 0.6},
    **{"own": 0.15, "own by request": 0.15},
}
_PAIR_VARIANCE, _PAIR_SETTING = 0.15, "variance pair"
_LEFT_BY_PRIOR = 0.25  # the share of those variances that an offline pCTR is expected to leave
# Now and then an offline pCTR is far off for one ad: how often, and the variance of its log-odds then.
_MISJUDGED_SHARE, _MISJUDGED_VARIANCE = 0.02, 4.0
_LEEWAY = {"variance": 1.5, "request": 1.0, "ad": 1.0, "trust": 0.3}  # the deviation of each setting's normal prior
_TUNING_STEPS = 20
_CLICKS_BEFORE_TRIALS = 5  # for each ad on offer


class Side(NamedTuple):
    """The requests' or the ads' features."""

    name: str
    scaling: Scaling
    rows: np.ndarray
    """Those of the evidence."""
    examples: np.ndarray

    def basis(self, family: Family, kernel: Kernel, size: int) -> Basis:
        owners = self.scaling.owners
        lengths = np.exp([kernel.get(f"{self.name} {owner}", 0) for owner in owners]) * np.sqrt(len(set(owners)))
        return family.basis(self.examples, lengths, size)

    def by_setting(self, gradient: np.ndarray) -> dict[str, float]:
        sums: dict[str, float] = defaultdict(float)
        for owner, value in zip(self.scaling.owners, gradient.tolist(), strict=True):
            sums[f"{self.name} {owner}"] += value
        return sums


class Evidence:
    """The rows of `for_fitting` as arrays. `ads` has the features of their ads, and of those that will be scored."""

    def __init__(self, sample: pl.DataFrame, ads: pl.DataFrame, has_priors: bool) -> None:
        counts = sample.group_by("ad_id", maintain_order=True).len()
        self.ad_ids, self.bounds = counts["ad_id"], np.append(0, counts["len"].cum_sum()).astype(np.int64)
        self.clicked, self.weight, self.shift, self.prior = (
            sample[name].cast(pl.Float64).to_numpy() for name in ("clicked", "weight", "shift", "prior")
        )
        self.has_priors = has_priors
        self._showings = showings = self.weight * sample["stands_for"].to_numpy()
        self._pairs = _pairs(sample)
        self.usual_pair_variance = _PAIR_VARIANCE * (_LEFT_BY_PRIOR if has_priors else 1)
        self.centre = float(logit((showings @ self.clicked + 1) / (showings.sum() + 50)))
        self.requests = _side("request", sample, sample)
        self.ads = _side("ad", ads, counts.select("ad_id").join(ads, "ad_id", "left", maintain_order="left"))

    def baseline(self, kernel: Kernel) -> Baseline:
        return Baseline(self.centre, 1 + kernel.get("trust", 0))

    def pose(self, family: Family, kernel: Kernel) -> tuple[Basis, Basis, Problem]:
        of_request = self.requests.basis(family, kernel, family.request_size)
        of_ad = self.ads.basis(family, kernel, family.ad_size)
        psi, chi = of_request(self.requests.rows), of_ad(self.ads.rows)
        variances = np.array([usual * np.exp(kernel.get(f"variance {name}", 0)) for name, usual in _VARIANCES.items()])
        variances[1:] *= _LEFT_BY_PRIOR if self.has_priors else 1
        by_source = variances.reshape(3, 2)[:, np.minimum(np.arange(psi.shape[1]), 1)]
        shared = by_source[np.minimum(np.arange(chi.shape[1]), 1)]
        offset = self.baseline(kernel).log_odds(self.prior) + self.shift
        own = by_source[2]
        extra = self._misjudged(offset, own[0]) * _MISJUDGED_VARIANCE if self.has_priors else np.zeros(len(chi))
        pairs = self._pairs if self.has_pair_terms(family, kernel) else np.full_like(self._pairs, -1)
        of_pairs = self.usual_pair_variance * float(np.exp(kernel.get(_PAIR_SETTING, 0)))
        rows = self.bounds, self.clicked, self.weight, offset
        return of_request, of_ad, Problem(psi, chi, *rows, shared, own, extra, pairs, of_pairs)

    def has_pair_terms(self, family: Family, kernel: Kernel) -> bool:
        """A kernel that was fitted without them holds without them, until it is fitted again."""
        return family.request_size > 1 and bool((self._pairs >= 0).any()) and (not kernel or _PAIR_SETTING in kernel)

    def trials(self, places: np.ndarray) -> np.ndarray:
        """The showings that these ads are owed, so that no offline pCTR keeps one from being tried. -1 is a new ad.

        Each is due enough to expect ln(clicks / 5 for each ad) clicks at the overall rate. The logarithm keeps all
        trials under 1 / 5e of the showings, and lets them go on for ever, so bad luck is not final.
        """
        affordable = self._showings @ self.clicked / (_CLICKS_BEFORE_TRIALS * max(len(places), 1))
        had = np.diff(np.append(0, self._showings.cumsum())[self.bounds])
        return np.log(max(affordable, 1)) / expit(self.centre) - np.append(had, 0)[places]

    def _misjudged(self, offset: np.ndarray, usual_variance: float) -> np.ndarray:
        """For each ad, by how much its clicks raise the chance that its offline pCTR is far off.

        A normal prior alone would take dozens of clicks to give way, which an ad that is seldom shown never gets.
        """
        ad = np.repeat(np.arange(len(self.ad_ids)), np.diff(self.bounds))
        clicks = np.bincount(ad, self.weight * self.clicked)
        expected: np.ndarray = np.bincount(ad, self.weight * expit(offset))
        if len(clicks):  # what the typical ad is off by is left to the common term
            weights = np.minimum(clicks + expected, 10)
            expected *= np.quantile((clicks + 1) / (expected + 1), 0.5, weights=weights, method="inverted_cdf")
        errors = np.linspace(-6, 6, 121)
        likelihood = np.outer(clicks, errors) - np.outer(expected, np.exp(errors))
        usual, far = (
            logsumexp(likelihood + log_softmax(-(errors**2) / (2 * variance)), axis=1)
            for variance in (usual_variance, usual_variance + _MISJUDGED_VARIANCE)
        )
        return np.maximum(expit(logit(_MISJUDGED_SHARE) + far - usual) - _MISJUDGED_SHARE, 0)


def _pairs(sample: pl.DataFrame) -> np.ndarray:
    """`Problem.pairs`. With one page, a pair's term would only repeat its ad's."""
    if PAGE not in sample or sample[PAGE].drop_nulls().n_unique() < 2:
        return np.full(sample.height, -1)
    numbered = sample[PAGE, "ad_id"].drop_nulls().unique(maintain_order=True).with_row_index("pair")
    pairs = sample[PAGE, "ad_id"].join(numbered, [PAGE, "ad_id"], "left", maintain_order="left")["pair"]
    return pairs.cast(pl.Int64).fill_null(-1).to_numpy()


def _side(name: str, population: pl.DataFrame, seen: pl.DataFrame) -> Side:
    scaling = Scaling.of(population)
    examples = scaling.encode(population.gather_every(population.height // 2000 + 1))
    return Side(name, scaling, scaling.encode(seen), examples if len(examples) else np.zeros((1, 0), np.float32))


def fit_kernel(evidence: Evidence, family: Family) -> dict[str, float]:
    """The most probable kernel, by the marginal likelihood and a weak prior.

    Each setting moves by the sign of its gradient, in steps that grow until the sign turns (Rprop). The weights take
    one Newton step each time.
    """
    kernel: dict[str, float] = {}
    moves: dict[str, float] = {}
    log_odds = evidence.baseline(kernel).log_odds(evidence.prior) + evidence.shift
    for _ in range(_TUNING_STEPS):
        of_request, of_ad, problem = evidence.pose(family, kernel)
        posterior = Posterior(problem, log_odds)
        log_odds = log_odds + posterior.step
        for name, slope in kernel_gradient(evidence, of_request, of_ad, posterior).items():
            leeway, value = _LEEWAY[name.split()[0]], kernel.get(name, 0)
            sign, last = np.sign(slope - value / leeway**2), moves.get(name, 0)
            size = min(abs(last) * (1.2 if sign * last > 0 else 0.5), leeway / 2) or leeway / 5
            moves[name] = float(sign * size)
            kernel[name] = float(np.clip(value + moves[name], -4 * leeway, 4 * leeway))
    return kernel


def kernel_gradient(evidence: Evidence, of_request: Basis, of_ad: Basis, posterior: Posterior) -> dict[str, float]:
    by = posterior.gradients()
    sources = by.shared_variance[0], by.shared_variance[1:].sum(0), by.own_variance
    by_variance = [float(part.sum()) for source in sources for part in (source[:1], source[1:])]
    return {
        **{f"variance {name}": slope for name, slope in zip(_VARIANCES, by_variance, strict=True)},
        **({_PAIR_SETTING: by.pair_variance} if (posterior.problem.pairs >= 0).any() else {}),
        **evidence.requests.by_setting(of_request.length_gradient(evidence.requests.rows, by.request_values)),
        **evidence.ads.by_setting(of_ad.length_gradient(evidence.ads.rows, by.ad_values)),
        "trust": float(by.offset @ evidence.baseline({}).lead(evidence.prior)),
    }
