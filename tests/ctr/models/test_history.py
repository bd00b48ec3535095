import numpy as np
import polars as pl
import pytest
from sklearn.metrics import roc_auc_score

from matching.ctr.models.history import CLICKED, NOTHING, PASSED, STEPS, find_histories, with_history
from matching.ctr.sampling import Table, draw_sample
from matching.ctr.saving import load_model
from matching.ctr.settings import DataSettings
from matching.ctr.training import arrange, train_ctr
from matching.storage.files import LOCAL


def arranged(**options):
    random = np.random.default_rng(0)
    user, ad, day, chance = random.integers([[40], [5], [20], [3]], size=(4, 200))
    frame = pl.DataFrame({"User ID": user**2 // 30, "ad_id": ad, "day": day, "clicked": chance == 0})
    settings = DataSettings("clicked", time="day", **options)
    return arrange(draw_sample([Table(frame)], settings), settings).rows


def test_a_row_follows_its_users_strictly_earlier_steps_and_a_new_row_the_last_ones():
    rows = arranged()
    ads, _, users = rows.codes.T
    arrays, codes = find_histories(rows)
    later = with_history(arrays, rows.codes)

    def steps_before(user, time):
        own = np.flatnonzero((users == user) & (rows.times < time) & (user != rows.starts[2]))[-STEPS:]
        steps = [code for n in own for code in (ads[n], rows.starts[-1] + (CLICKED if rows.clicked[n] else PASSED))]
        return [rows.starts[-1] + NOTHING] * (2 * STEPS - len(steps)) + steps

    for n, own in enumerate(rows.codes.tolist()):
        assert codes[n].tolist() == steps_before(users[n], rows.times[n]) + own
        assert later[n].tolist() == steps_before(users[n], np.inf) + own


def test_a_random_split_has_no_history_since_it_would_look_ahead():
    rows = arranged(split="random")
    arrays, codes = find_histories(rows)
    assert not arrays
    assert np.array_equal(codes, rows.codes)


@pytest.mark.slow
def test_the_lstm_knows_who_has_just_changed_their_mind(tmp_path):
    pytest.importorskip("jax")
    random = np.random.default_rng(0)
    keen = (random.random((300, 41)) < 0.1).cumsum(1) % 2 == random.integers(2, size=(300, 1))
    user, step = np.indices(keen.shape).reshape(2, -1)
    frame = pl.DataFrame({"user": user, "step": step, "clicked": keen.ravel()})
    train_ctr(frame.filter(step < 40), model="lstm-adaboost", time="step", epochs=1, out=tmp_path)
    pctr = load_model(LOCAL, str(tmp_path)).predict(frame.filter(step == 40))
    assert roc_auc_score(keen[:, 40], pctr) > 0.85
