import numpy as np
import polars as pl
import pytest

from matching.ctr.training import train_ctr
from tests.ctr.click_tables import planted


def size_of(model):
    return model.members[0].scorer.arrays["table"].shape[1] - 1


@pytest.mark.slow
def test_vectors_grow_long_only_where_single_pairs_decide():
    random = np.random.default_rng(0)
    user, ad = random.integers(60, size=(2, 20_000))
    frame = pl.DataFrame({"user": user, "ad_id": ad, "clicked": (random.random((60, 60)) < 0.3)[user, ad]})
    model = train_ctr(frame, model="fm")
    assert size_of(model) == 64
    assert model.training.auc > 0.97
    assert size_of(train_ctr(planted(3000)[0], model="fm")) == 8
