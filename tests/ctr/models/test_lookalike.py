import numpy as np
import polars as pl
import pytest
from sklearn import metrics

from matching.ctr.training import train_ctr


@pytest.mark.slow
def test_lookalike_ranks_ads_for_users_known_only_by_their_browsing():
    pytest.importorskip("jax")
    random = np.random.default_rng(0)
    reader = np.repeat(np.arange(400), 15)
    browsing = pl.DataFrame({"User ID": reader, "URL": 2 * random.integers(40, size=len(reader)) + reader % 2})
    user, ad = random.integers(200, size=5000), random.integers(2, size=5000)
    clicks = pl.DataFrame({"user": user, "ad": ad, "clicked": random.random(5000) < np.where(user % 2 == ad, 0.6, 0.1)})
    strangers = pl.DataFrame({"user": np.arange(200, 400), "ad": 0})
    auc = {}
    for name in ("lookalike", "lookalike-disjoint", "lookalike-base"):
        model = train_ctr(clicks, model=name, epochs=10, browsing=browsing)
        auc[name] = metrics.roc_auc_score(strangers["user"] % 2 == 0, model.predict(strangers))
    assert min(auc["lookalike"], auc["lookalike-disjoint"]) > 0.9
    assert auc["lookalike-base"] == 0.5


@pytest.mark.slow
def test_lookalike_learns_from_few_labels_that_readers_of_a_kind_click_more():
    pytest.importorskip("jax")
    random = np.random.default_rng(0)
    reader = np.repeat(np.arange(600), 15)
    browsing = pl.DataFrame({"user": reader, "page": 2 * random.integers(40, size=len(reader)) + reader % 2})
    clicks = pl.DataFrame({"user": np.arange(400), "clicked": random.random(400) < np.tile([0.6, 0.1], 200)})
    model = train_ctr(clicks, model="lookalike", alpha=0.3, epochs=10, browsing=browsing)
    strangers = pl.DataFrame({"user": np.arange(400, 600)})
    assert metrics.roc_auc_score(strangers["user"] % 2 == 0, model.predict(strangers)) > 0.9
