"""The model's algebra against slow, obvious versions."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import block_diag
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from matching.bandits.evidence import for_fitting, thin
from matching.bandits.model import Evidence, kernel_gradient
from matching.bandits.policies import CONSTANT, GAUSSIAN, LINEAR
from matching.bandits.posterior import Posterior


def evidence_of(ad_ids, clicked, **features):
    rows = pl.DataFrame({"ad_id": ad_ids, "clicked": clicked, **{f"x:{name}": v for name, v in features.items()}})
    return rows.with_columns(number=pl.int_range(pl.len()), weight=1.0, prior=pl.lit(None, pl.Float64))


@pytest.fixture(params=[False, True], ids=["no pages", "pages"])
def small(request):
    """Few enough distinct rows that no basis is cut short."""
    random = np.random.default_rng(0)
    u, v = random.normal(size=(6, 2))[random.integers(0, 6, 150)].T
    rows = evidence_of(random.choice(list("abcd"), 150), random.random(150) < expit(u - 1), u=u, v=v)
    if request.param:  # a page goes with u, and some requests have none
        rows = rows.with_columns(
            pl.when(pl.col("x:v") > v.min()).then(pl.lit(pl.Series(u > 0)).cast(str)).alias("x:page")
        )
    ads = pl.DataFrame({"ad_id": list("abcd"), "x:s": [0.0, 1, 3, 2], "x:t": [1.0, 0, 2, 5]})
    return Evidence(for_fitting(rows.with_columns(prior=random.uniform(0.1, 0.5, 150)), 150, 0), ads, False)


def dense(problem):
    """A column for every weight, scaled so that each has the prior N(0, 1)."""
    ad = np.repeat(np.arange(len(problem.ad_values)), np.diff(problem.bounds))
    psi, sides = problem.request_values.astype(float), np.c_[problem.ad_values, np.eye(len(problem.ad_values))]
    own = np.tile(problem.own_variance, (len(problem.ad_values), 1))
    own[:, 0] += problem.misjudged_variance
    deviations = np.sqrt(np.r_[problem.shared_variance.ravel(), own.ravel()])
    weights = (sides[ad, :, None] * psi[:, None, :]).reshape(len(psi), -1) * deviations
    pairs = problem.pairs[:, None] == np.arange(problem.pairs.max() + 1)
    return np.c_[weights, pairs * np.sqrt(problem.pair_variance)], sides, deviations


@pytest.mark.parametrize("family", [LINEAR, GAUSSIAN])
def test_the_posterior_is_that_of_one_large_logistic_regression(small, family):
    problem = replace(small.pose(family, {})[2], offset=np.zeros(150), misjudged_variance=np.array([0, 2, 0, 0.5]))
    design, sides, deviations = dense(problem)
    peer = LogisticRegression(fit_intercept=False, tol=1e-9, max_iter=1000).fit(design, problem.clicked)
    rate, m = peer.predict_proba(design)[:, 1], problem.request_values.shape[1]
    design = design[:, : len(deviations)]  # the pairs' terms are taken as known
    precision = (design.T * rate * (1 - rate)) @ design + np.eye(design.shape[1])
    given_common = block_diag(np.zeros((m, m)), np.linalg.inv(precision[m:, m:]))

    means, covariances = Posterior.at_mode(problem).given_pairs().of_ads(problem.ad_values.astype(float), np.arange(4))
    for ad in range(4):
        to_ad = np.kron(sides[ad], np.eye(m)) * deviations
        assert means[ad] == pytest.approx(to_ad @ peer.coef_[0, : len(deviations)], abs=1e-3)
        assert covariances[ad] == pytest.approx(to_ad @ given_common @ to_ad.T, abs=2e-3)


@pytest.mark.parametrize("family", [LINEAR, GAUSSIAN])
def test_the_kernel_gradient_is_the_slope_of_the_marginal_likelihood(small, family):
    around = np.full(150, -0.8)
    curvature = expit(around) * expit(-around)
    working = around + (small.clicked - expit(around)) / curvature

    def likelihood(kernel):
        problem = small.pose(family, {"variance pair": 0} | kernel)[2]
        design = dense(problem)[0]
        covariance, left = design @ design.T + np.diag(1 / curvature), working - problem.offset
        return -(left @ np.linalg.solve(covariance, left) + np.linalg.slogdet(covariance)[1]) / 2

    of_request, of_ad, problem = small.pose(family, {})
    gradient = kernel_gradient(small, of_request, of_ad, Posterior(problem, around))
    slopes = {name: (likelihood({name: 0.01}) - likelihood({name: -0.01})) / 0.02 for name in gradient}
    assert len(gradient) == (13 if small.has_pair_terms(family, {}) else 11)
    assert gradient == pytest.approx(slopes, abs=0.01)


@given(
    st.lists(st.tuples(st.sampled_from("abc"), st.booleans()), max_size=150),
    st.integers(12, 60),
    st.sampled_from([0, 40]),
)
def test_thinning_keeps_each_ads_totals_within_the_size(answers, size, half_life):
    rows = evidence_of(pl.Series([ad for ad, _ in answers], dtype=str), pl.Series([c for _, c in answers], dtype=bool))

    def totals(frame):
        faded = pl.col("weight") * 0.5 ** ((150 - pl.col("number")) / (half_life or np.inf))
        return {
            (ad, clicked): total for ad, clicked, total in frame.group_by("ad_id", "clicked").agg(faded.sum()).rows()
        }

    sample = thin(pl.concat([thin(rows[:70], size, half_life, 0), rows[70:]]), size, half_life, 0)
    assert sample.height <= size
    assert totals(sample) == pytest.approx(totals(rows))


def test_a_thinned_sample_gives_the_rates_of_the_whole():
    ad_ids = np.repeat(["common", "rare"], [100_000, 200])
    rows = evidence_of(ad_ids, np.arange(len(ad_ids)) % np.where(ad_ids == "common", 200, 5) == 0)
    sample = thin(rows, 1000, 0, 0)
    evidence = Evidence(for_fitting(sample, rows.height, 0), pl.DataFrame({"ad_id": ["common", "rare"]}), False)
    means = Posterior.at_mode(evidence.pose(CONSTANT, {"variance own": 5})[2]).means
    assert (sample["ad_id"] == "rare").sum() == 200
    assert expit(evidence.centre + means[:, 0]) == pytest.approx([0.005, 0.2], rel=0.03)
