from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest

from matching.ctr import training
from matching.ctr.sampling import Table, draw_sample
from matching.ctr.saving import load_model
from matching.ctr.settings import DataSettings
from matching.ctr.training import arrange, train, train_ctr
from matching.errors import InputError
from matching.storage.files import LOCAL
from tests.ctr.click_tables import planted

ROWS = np.arange(1000)


def test_a_pandas_frame_trains_and_predicts_as_a_polars_one():
    frame, _ = planted(300)
    pandas = frame.to_pandas()
    pandas = pandas.astype(dict.fromkeys(pandas.select_dtypes("string").columns, "category"))
    expected = train(frame, DataSettings("clicked"), "lr").predict(frame)
    np.testing.assert_array_equal(train(pandas, DataSettings("clicked"), "lr").predict(pandas), expected)


def test_the_latest_whole_days_are_held_out():
    days = [datetime(2024, 1, 1) + timedelta(days=int(n)) for n in ROWS % 7]
    frame = pl.DataFrame({"date": days, "ad": ROWS % 5, "clicked": ROWS % 3 == 0})
    settings = DataSettings("clicked")
    arranged = arrange(draw_sample([Table(frame)], settings), settings)
    [held_out] = arranged.held_out(5)
    assert sorted(arranged.order[held_out]) == list(ROWS[ROWS % 7 == 6])


def test_rows_that_differ_only_in_time_give_the_same_model_in_any_order():
    days = [datetime(2024, 1, 1) + timedelta(weeks=int(n)) for n in ROWS % 7]
    frame = pl.DataFrame({"date": days, "ad": ROWS % 5, "clicked": ROWS % 15 < 4})
    first, second = (train(rows, DataSettings("clicked"), "forest") for rows in (frame, frame.reverse()))
    assert np.array_equal(first.predict(frame), second.predict(frame))


def test_a_model_of_a_sample_predicts_the_whole_tables_rates():
    random = np.random.default_rng(0)
    ad = random.integers(2, size=200_000)
    frame = pl.DataFrame({"ad": ad, "clicked": random.random(len(ad)) < np.array([0.002, 0.02])[ad]})
    model = train(frame, DataSettings("clicked", max_rows=10_000), "lr")
    assert (model.training.rows, model.training.sampled_rows) == (200_000, 10_000)
    assert model.predict(pl.DataFrame({"ad": [0, 1]})) == pytest.approx([0.002, 0.02], rel=0.2)


def test_one_call_trains_on_a_frame_or_a_path_and_saves_as_the_command_does(admatch, tmp_path):
    frame, _ = planted(300)
    frame.write_csv(path := tmp_path / "clicks.csv")
    admatch("ctr", "train", path, "--label=clicked", "--model=lr", "--ignore=slot", "--seed=3", "--out", tmp_path / "a")
    expected = load_model(LOCAL, str(tmp_path / "a")).predict(frame)
    for impressions in (path, frame.to_pandas()):
        model = train_ctr(impressions, model="lr", ignore="slot", seed=3, out=tmp_path / "b")
        assert model.columns == ["ad_id", "user"]
        assert np.array_equal(model.predict(frame), expected)
        assert np.array_equal(load_model(LOCAL, str(tmp_path / "b")).predict(frame), expected)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"label": "won"}, "impressions: there is no column 'won'"),
        ({"split": "latest"}, "give auto or random"),
        ({"browsing": "visits.csv"}, "Only the lookalike models"),
        ({"out": "s3://bucket/model"}, "name a folder on this machine"),
    ],
)
def test_one_call_refuses_what_cannot_work(options, message):
    with pytest.raises(InputError, match=message):
        train_ctr(planted(300)[0], **options)


def test_a_factorization_machine_needs_no_jax_and_takes_its_size(monkeypatch):
    monkeypatch.setattr(training, "has_jax", lambda: False)
    [member] = train_ctr(planted(1000)[0], model="fm", embedding_size=3, epochs=5).members
    assert member.scorer.arrays["table"].shape[1] == 1 + 3
