import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit
from sklearn import metrics

from matching.ctr.metrics import Scored, calibrate, chance_shift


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


def test_the_latest_rows_set_the_level_only_where_they_differ_by_more_than_chance():
    def shift(late_clicks):
        latest = np.arange(2000) < late_clicks
        return chance_shift(latest, np.r_[np.arange(8000) < 200, latest])

    assert shift(40) == pytest.approx(np.log(0.02 / 0.024), abs=0.02)
    assert 0 < shift(400) < 0.02
