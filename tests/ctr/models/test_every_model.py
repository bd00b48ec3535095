"""One suite that every model passes."""

import pickle
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import roc_auc_score

from matching.ctr.models.networks import NETWORKS
from matching.ctr.models.scorers import KINDS
from matching.ctr.sampling import Table
from matching.ctr.saving import load_model, save_model
from matching.ctr.settings import MODELS, NEURAL, DataSettings, NetworkSettings
from matching.ctr.training import train
from matching.storage.files import LOCAL
from tests.ctr.click_tables import planted, visits

SLOW = {*NEURAL, "forest", "boosted"} - {"deepfm"}
LINEAR = ("lr", "lookalike-disjoint-lr")
TRAIN, _ = planted(5000)
TEST, CHANCE = planted(4000, seed=1)


def fit(name, frame=TRAIN):
    if name in NEURAL:
        pytest.importorskip("jax")
    return train(frame, DataSettings("clicked"), name, NetworkSettings(epochs=6), Table(visits()))


trained = cache(fit)


@pytest.fixture(params=[pytest.param(name, marks=pytest.mark.slow) if name in SLOW else name for name in MODELS])
def model(request):
    return trained(request.param)


def test_it_learns_what_its_form_allows(model):
    reachable = roc_auc_score(TEST["clicked"], -TEST["slot"] if model.name in LINEAR else CHANCE) - 0.5
    assert roc_auc_score(TEST["clicked"], model.predict(TEST)) - 0.5 > 0.85 * reachable


def test_its_rates_are_calibrated(model):
    pctr = model.predict(TEST)
    for third in np.array_split(np.argsort(pctr), 3):
        assert pctr[third].mean() == pytest.approx(CHANCE[third].mean(), abs=0.05)


def test_unseen_values_and_empty_cells_get_a_middling_rate(model):
    odd = pl.DataFrame({"user": ["stranger", None], "ad_id": ["new", ""], "slot": ["3", None]})
    assert all(0.1 < pctr < 0.7 for pctr in model.predict(odd))
    assert len(model.predict(TEST.head(0))) == 0


def test_a_saved_or_pickled_model_predicts_the_same_from_any_thread(model, tmp_path):
    save_model(LOCAL, str(tmp_path), model)
    loaded = pickle.loads(pickle.dumps(load_model(LOCAL, str(tmp_path))))
    assert sorted(loaded.columns) == ["ad_id", "slot", "user"]
    assert np.array_equal(loaded.predict(TEST), model.predict(TEST))
    with ThreadPoolExecutor(4) as pool:
        parts = np.concatenate(list(pool.map(loaded.predict, TEST.iter_slices(333))))
    np.testing.assert_allclose(parts, model.predict(TEST), rtol=1e-4)


def test_a_seed_repeats_it_whatever_the_order_of_rows_and_columns(model):
    again = fit(model.name, TRAIN.reverse().select(reversed(TRAIN.columns)))
    assert np.array_equal(again.predict(TEST), model.predict(TEST))


def test_it_is_saved_as_the_network_of_its_name(model):
    kinds = {member.scorer.kind for member in model.members}
    assert kinds == {model.name} if model.name in NETWORKS else kinds <= KINDS
