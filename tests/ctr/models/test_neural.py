import numpy as np
import polars as pl
import pytest
from scipy.special import logit
from sklearn.metrics import roc_auc_score

from matching.ctr.features import Rows
from matching.ctr.models.learner import Staged
from matching.ctr.models.scorers import Scorer
from matching.ctr.training import train_ctr


def test_a_voter_that_errs_on_one_row_of_five_gives_that_row_half_the_weight():
    pytest.importorskip("jax")
    from matching.ctr.models.neural import reweigh

    say, weight = reweigh(np.ones(5), np.array([1, 1, 1, 1, -1]))
    assert say == pytest.approx(np.log(4) / 2)
    assert weight[-1] / weight.sum() == pytest.approx(0.5)


def test_centring_leaves_a_close_fit_of_many_rows_where_it_is():
    pytest.importorskip("jax")
    from matching.ctr.models.neural import Centred

    for seed in range(5):
        random = np.random.default_rng(seed)
        codes = random.integers(2, size=(100_000, 1))
        rows = Rows(codes, codes, (), random.random(len(codes)) < np.array([0.01, 0.99])[codes[:, 0]])
        right = Scorer("linear", {"table": logit([[0.01], [0.99]]), "bias": np.zeros(1)})
        learner = Centred(Staged(lambda rows, scorer: iter([scorer]), [right]))
        assert abs(learner.fit(rows).arrays["bias"][0]) < 0.1


@pytest.mark.slow
def test_the_wide_part_remembers_pairs_that_no_short_vector_could():
    pytest.importorskip("jax")
    random = np.random.default_rng(0)
    user, ad = random.integers(40, size=(2, 12_000))
    likes = (random.random((40, 40)) < 0.5)[user, ad]
    frame = pl.DataFrame({"user": user, "ad_id": ad, "clicked": random.random(len(ad)) < np.where(likes, 0.8, 0.2)})
    model = train_ctr(frame[:10_000], model="wide-deep", embedding_size=1, epochs=6)
    assert roc_auc_score(likes[10_000:], model.predict(frame[10_000:])) > 0.9
