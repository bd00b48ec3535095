"""Each piece of arithmetic against a slow, obvious version, or a peer."""

from itertools import combinations

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit
from sklearn import metrics
from sklearn.ensemble import HistGradientBoostingClassifier

from matching.ctr.features import Rows, encode, find_fields
from matching.ctr.metrics import Scored, calibrate
from matching.ctr.models import networks
from matching.ctr.models.scorers import Scorer
from matching.ctr.models.target_encoding import fit_rates, telling_pairs
from matching.ctr.models.trees import boosted_arrays
from matching.ctr.sampling import Table
from matching.ctr.settings import DataSettings, NetworkSettings
from matching.ctr.training import train
from tests.ctr.click_tables import planted


def encoded(frame):
    table = Table(frame.drop("clicked"))
    return encode(table, find_fields(table, (), None), frame["clicked"].to_numpy())


def test_factorization_machines_sum_over_each_pair_once():
    embedded = np.random.default_rng(0).normal(size=(1, 3, 7))
    own, vectors = embedded[0, :, 0].sum(), embedded[0, :, 1:]
    pairs, by_field = list(combinations(range(3), 2)), vectors.reshape(3, 3, 2)
    assert networks.fm({}, embedded)[0] == pytest.approx(own + sum(vectors[i] @ vectors[j] for i, j in pairs))
    assert networks.ffm({}, embedded)[0] == pytest.approx(own + sum(by_field[i, j] @ by_field[j, i] for i, j in pairs))


def test_the_lstm_follows_the_textbook_equations():
    random = np.random.default_rng(0)
    shapes = {"input": (2, 12), "recurrent": (3, 12), "gate_bias": 12, "output": 3}
    weights, embedded = (
        {name: random.normal(size=shape) for name, shape in shapes.items()},
        random.normal(size=(1, 4, 3)),
    )
    output = cell = np.zeros(3)
    for vector in embedded[0, :, 1:]:
        i, f, o, g = np.split(vector @ weights["input"] + output @ weights["recurrent"] + weights["gate_bias"], 4)
        cell = expit(2 * f) * cell + expit(2 * i) * np.tanh(g)
        output = expit(2 * o) * np.tanh(cell)
    assert networks.lstm(weights, embedded)[0] == pytest.approx(output @ weights["output"])


def test_a_voter_that_errs_on_one_row_of_five_gives_that_row_half_the_weight():
    pytest.importorskip("jax")
    from matching.ctr.models.neural import reweigh

    say, weight = reweigh(np.ones(5), np.array([1, 1, 1, 1, -1]))
    assert say == pytest.approx(np.log(4) / 2)
    assert weight[-1] / weight.sum() == pytest.approx(0.5)


def test_stored_trees_predict_as_scikit_learn_does_with_missing_numbers():
    random = np.random.default_rng(0)
    numbers = random.normal(size=(600, 3)).astype(np.float32)
    numbers[random.random(numbers.shape) < 0.2] = np.nan
    clicked = (numbers[:, 0] > 0) ^ np.isnan(numbers[:, 1])
    booster = HistGradientBoostingClassifier(max_iter=10).fit(numbers, clicked)
    scorer = Scorer("boosted", {"groups": np.empty((0, 2)), **boosted_arrays(booster, 10)})
    np.testing.assert_allclose(scorer.logits(Rows(numbers, numbers, (), clicked)), booster.decision_function(numbers))


def test_no_row_sees_its_own_label_in_the_rate_of_its_id():
    random = np.random.default_rng(0)
    rows = encoded(pl.DataFrame({"user": random.integers(1000, size=4000), "clicked": random.random(4000) < 0.5}))
    _, inputs = fit_rates(rows, [])
    assert metrics.roc_auc_score(rows.clicked, inputs[:, 0]) == pytest.approx(0.5, abs=0.04)


def test_only_the_planted_pair_is_found_telling():
    rows = encoded(planted(5000)[0])
    by_slot = np.array([rows.clicked[rows.numbers[:, 0] == slot].mean() for slot in range(8)])
    [pair] = telling_pairs(rows, by_slot[rows.numbers[:, 0].astype(int)])
    assert [rows.fields[place].column for place in pair] == ["ad_id", "user"]


def test_calibration_undoes_overconfidence_and_drops_a_useless_model():
    random = np.random.default_rng(0)
    truth, noise = random.normal(-2, 1, (2, 50_000))
    weights, intercept = calibrate(np.column_stack([2 * truth + 3, noise]), random.random(50_000) < expit(truth))
    assert (weights[0], weights[1], intercept) == (pytest.approx(0.5, abs=0.03), 0, pytest.approx(-1.5, abs=0.05))


@given(st.lists(st.tuples(st.booleans(), st.integers(1, 9)), max_size=40), st.integers(1, 20))
def test_figures_agree_with_scikit_learn_under_ties_and_weights(rows, stands_for):
    clicked, tenths = map(np.array, zip(*rows, (True, 7), (False, 2), strict=True))
    pctr, weight = tenths / 10, {"sample_weight": np.where(clicked, 1, stands_for)}
    scored = Scored(clicked, pctr, (stands_for, 1))
    expected = {
        "auc": metrics.roc_auc_score(clicked, pctr, **weight),
        "log_loss": metrics.log_loss(clicked, pctr, **weight),
        "rmse": metrics.root_mean_squared_error(clicked, pctr, **weight),
    }
    for name in ("accuracy", "precision", "recall", "f1"):
        expected[name] = getattr(metrics, f"{name}_score")(clicked, pctr > 0.5, **weight)
    assert {name: scored.figures()[name] for name in expected} == pytest.approx(expected)
    assert list(scored.confusion().values()) == list(metrics.confusion_matrix(clicked, pctr > 0.5, **weight).ravel())


def test_the_bootstrap_spread_of_accuracy_is_the_binomial_one():
    spread = Scored(np.arange(1000) < 200, np.full(1000, 0.1)).resampled(0)["accuracy"].std()
    assert spread == pytest.approx((0.2 * 0.8 / 1000) ** 0.5, rel=0.15)


def test_lookalike_ranks_ads_for_users_known_only_by_their_browsing():
    pytest.importorskip("jax")
    random = np.random.default_rng(0)
    reader = np.repeat(np.arange(400), 15)
    browsing = Table(pl.DataFrame({"User ID": reader, "URL": 2 * random.integers(40, size=len(reader)) + reader % 2}))
    user, ad = random.integers(200, size=5000), random.integers(2, size=5000)
    clicks = pl.DataFrame({"user": user, "ad": ad, "clicked": random.random(5000) < np.where(user % 2 == ad, 0.6, 0.1)})
    strangers = pl.DataFrame({"user": np.arange(200, 400), "ad": 0})
    auc = {}
    for name in ("lookalike", "lookalike-disjoint", "lookalike-base"):
        model = train(clicks, DataSettings("clicked"), name, NetworkSettings(epochs=10), browsing)
        auc[name] = metrics.roc_auc_score(strangers["user"] % 2 == 0, model.predict(strangers))
    assert min(auc["lookalike"], auc["lookalike-disjoint"]) > 0.9
    assert auc["lookalike-base"] == 0.5
