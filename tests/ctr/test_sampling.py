import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from matching.ctr import sampling
from matching.ctr.sampling import Table, draw_sample
from matching.ctr.settings import DataSettings

ROWS = np.arange(1000)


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


@given(st.integers(5, 60), st.integers(0, 99), st.sampled_from([3, 10**9]))
def test_counts_are_sampled_in_proportion_however_they_are_ordered_and_batched(batch, order, scale):
    shown = (ROWS[:60] + 1) * scale
    frame = pl.DataFrame({"n": ROWS[:60] % 20, "impressions": shown, "clicks": shown // 10})
    settings = DataSettings("clicks", max_rows=1000)
    whole = draw_sample([Table(frame)], settings)
    parts = draw_sample(map(Table, frame.sample(fraction=1, shuffle=True, seed=order).iter_slices(batch)), settings)
    assert sorted(zip(parts.table.frame["n"], parts.clicked, strict=True)) == sorted(
        zip(whole.table.frame["n"], whole.clicked, strict=True)
    )
    clicks = np.bincount(whole.table.frame["n"], whole.clicked)
    assert clicks == pytest.approx(np.bincount(frame["n"], frame["clicks"]) / whole.weights[1], abs=3)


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
