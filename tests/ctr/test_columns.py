"""How columns are understood, rows sampled, and the split made."""

from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from matching.ctr import sampling
from matching.ctr.features import encode, find_fields
from matching.ctr.sampling import Table, draw_sample
from matching.ctr.settings import DataSettings
from matching.ctr.training import arrange, train
from matching.errors import InputError
from matching.tables.times import as_time, event_time, holds_times

ROWS = np.arange(1000)


def column(name, values):
    return Table(pl.DataFrame({name: values}))


def as_written(values):
    return [str(value) for value in values]


@pytest.mark.parametrize(
    ("name", "values", "kinds"),
    [
        ("price", as_written(ROWS * 0.25), ["number"]),
        ("price", [f"{n},5 €" for n in ROWS * 2], ["number"]),
        ("age", as_written(ROWS % 20), ["number"]),
        ("campaignId", as_written(ROWS % 20), ["category"]),
        ("c14", as_written(ROWS % 150), ["number", "category"]),
        ("area", [f"0{n}" for n in ROWS % 20], ["category"]),
        ("age", [*as_written(ROWS[2:] % 20), "?", "?"], ["number", "category"]),
        ("hash", [f"{n * 2654435761:08x}" for n in ROWS % 30], ["category"]),
        ("browser", [f"1.{n}.3" for n in ROWS % 20], ["category"]),
        ("new", ROWS % 2 == 0, ["category"]),
        ("note", ["seen", None] * 500, ["category"]),
        ("signup", [f"2024-01-{n + 1:02}" for n in ROWS % 28], ["date"]),
        ("request", [f"r{n}" for n in ROWS], []),
        ("Unnamed: 0", ROWS, []),
        ("site", ["one"] * 1000, []),
        ("peer", [f"192.0.2.{n}" for n in ROWS % 20], []),
        ("peer", [f"2001:db8::{n}" for n in ROWS % 20], []),
        ("user", [f"reader{n}@example.com" for n in ROWS % 20], []),
        ("userName", [f"reader{n}" for n in ROWS % 20], []),
        ("creative", [f"1234:56:{n}" for n in ROWS % 20], ["category"]),
        ("has_login", ROWS % 2 == 0, ["category"]),
        ("agent", [f"Mozilla/5.0 Chrome/1{n}.0.0.0" for n in ROWS % 20], ["category"]),
        ("blank", [None] * 1000, []),
        ("nested", [{"a": int(n)} for n in ROWS], []),
    ],
)
def test_a_columns_kind_is_worked_out(name, values, kinds):
    assert [field.kind for field in find_fields(column(name, values), (), None)] == kinds


def test_an_id_is_the_same_as_a_number_as_text_and_as_pandas_writes_it():
    fields = find_fields(column("ad_id", [7, 7, 8, 8]), (), None)
    spellings = ([7, 8, None], ["7", " 8", ""], ["7.0", "8.0", None], [7.0, 8.0, float("nan")])
    assert len({encode(column("Ad ID", values), fields).codes.tobytes() for values in spellings}) == 1


def test_training_settles_what_a_lone_three_decimal_number_means():
    fields = find_fields(column("bid", ["0.5", "1.25", "2.125"]), (), None)
    assert encode(column("bid", ["1.125"]), fields).numbers.item() == 1.125


def test_numbers_that_could_be_read_two_ways_are_refused():
    with pytest.raises(InputError, match=r"row 1, column 'bid': '1\.234' could have a thousands mark"):
        find_fields(column("bid", ["1.234", "2.345", "999"] * 20), (), None)


def test_a_word_among_numbers_is_refused_unless_training_saw_it():
    fields = find_fields(column("age", [*as_written(ROWS % 20), "?"]), (), None)
    assert np.isnan(encode(column("age", ["?"]), fields).numbers.item())
    with pytest.raises(InputError, match="row 2, column 'age': 'old' is not a number"):
        encode(column("age", ["3", "old"]), fields)


@pytest.mark.parametrize(
    "spelt",
    [
        "2024-03-15 14:00:00",
        "2024-03-15T14:00:00.250+02:00",
        "2024-03-15 02:00:00 PM",
        "3/15/2024 2:00 PM",
        "15.03.2024 14:00",
        "15/Mar/2024:14:00:00 +0100",
        "Fri, 15 Mar 2024 14:00:00 GMT",
        "March 15, 2024 at 2:00 pm",
        1710511200,
        "1710511200000",
        "24031514",
        45366.5833333333,
        20240315140000,
        datetime(2024, 3, 15, 14),
    ],
)
def test_a_time_is_read_in_any_usual_spelling(spelt):
    cells = column("time", [spelt, None]).cells("time")
    assert holds_times(cells)
    assert as_time(cells).to_list() == [datetime(2024, 3, 15, 14), None]


def test_digits_are_a_time_only_under_a_name_that_says_so():
    assert not holds_times(column("account", [1710511200]).cells("account"))
    assert not holds_times(column("time on site", [62.5]).cells("time on site"))
    assert event_time(["birth_date", "shown_at"]) == "shown_at"
    assert event_time(["birth_date"]) is None


def test_the_latest_whole_days_are_held_out():
    days = [datetime(2024, 1, 1) + timedelta(days=int(n)) for n in ROWS % 7]
    frame = pl.DataFrame({"date": days, "ad": ROWS % 5, "clicked": ROWS % 3 == 0})
    settings = DataSettings("clicked")
    arranged = arrange(draw_sample([Table(frame)], settings), settings)
    [held_out] = arranged.held_out(5)
    assert sorted(arranged.order[held_out]) == list(ROWS[ROWS % 7 == 6])


def sampled(frame, batch=1000, **settings):
    return draw_sample(map(Table, frame.iter_slices(batch)), DataSettings("clicked", **settings))


@given(st.integers(100, 1000), st.integers(0, 99), st.sampled_from([3, 300, 1000]), st.sampled_from([2, 25]))
def test_the_sample_is_the_same_however_the_rows_are_ordered_and_batched(batch, order, distinct, rows_to_a_click):
    frame = pl.DataFrame({"n": ROWS % distinct, "clicked": ROWS % rows_to_a_click == 0})
    whole = sampled(frame, max_rows=100)
    parts = sampled(frame.sample(fraction=1, shuffle=True, seed=order), batch, max_rows=100)
    assert sorted(zip(parts.table.frame["n"], parts.clicked, strict=True)) == sorted(
        zip(whole.table.frame["n"], whole.clicked, strict=True)
    )
    assert (len(parts.clicked), parts.weights) == (100, (16, 1) if rows_to_a_click == 25 else (10, 10))


def test_long_rows_shrink_the_sample_alike_whether_they_come_first_or_last(monkeypatch):
    monkeypatch.setattr(sampling, "MAX_BYTES", 10_000)
    frame = pl.DataFrame({"text": [f"{n}".ljust(200 if n < 300 else 5) for n in ROWS], "clicked": ROWS % 5 == 0})
    first, last = (sampled(rows, 50, max_rows=500).table.frame["text"] for rows in (frame, frame.reverse()))
    assert first.sort().equals(last.sort())
    assert 7_000 < first.str.len_bytes().sum() <= 10_000


def test_equal_rows_are_sampled_one_by_one_and_another_seed_takes_others():
    frame = pl.DataFrame({"ad": np.repeat(["a", "b"], [15_000, 5_000]), "clicked": False})
    shares = {(sampled(frame, max_rows=2000, seed=seed).table.frame["ad"] == "b").mean() for seed in range(3)}
    assert list(shares) == pytest.approx([0.25] * 3, abs=0.03)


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
