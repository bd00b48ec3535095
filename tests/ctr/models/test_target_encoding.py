import numpy as np
import polars as pl
import pytest
from sklearn import metrics

from matching.ctr.features import encode, find_fields
from matching.ctr.models.target_encoding import fit_rates, telling_pairs, tree_inputs
from matching.ctr.sampling import Table
from tests.ctr.click_tables import planted


def encoded(frame):
    table = Table(frame.drop("clicked"))
    return encode(table, find_fields(table, (), None), frame["clicked"].to_numpy())


def test_no_row_sees_its_own_label_in_the_rate_of_its_id():
    random = np.random.default_rng(0)
    rows = encoded(pl.DataFrame({"user": random.integers(1000, size=4000), "clicked": random.random(4000) < 0.5}))
    _, inputs = fit_rates(rows, [])
    assert metrics.roc_auc_score(rows.clicked, inputs[:, 0]) == pytest.approx(0.5, abs=0.04)


def test_a_rows_count_is_of_the_other_rows_as_a_new_rows_would_be():
    ads = [*"aaabb", *(f"ad-{n // 2}" for n in range(120))]
    rows = encoded(pl.DataFrame({"ad": ads, "clicked": np.arange(len(ads)) % 3 == 0}))
    assert fit_rates(rows, [])[1][:5, 1].tolist() == [2, 2, 2, 1, 1]


def test_with_few_values_a_tree_learns_from_the_very_inputs_that_it_will_get():
    rows = encoded(pl.DataFrame({"ad": list("aaabb"), "clicked": [True, False, True, False, False]}))
    arrays, inputs = fit_rates(rows, [])
    assert np.array_equal(inputs, tree_inputs(arrays, rows))


def test_one_users_many_clicks_make_an_ad_no_hit_with_others():
    users = [0] * 40 + [1, 1, 2, 2] + [0, 0, 1, 1, 2, 2]
    clicked = [True] * 40 + [False] * 4 + [True] * 4 + [False] * 2
    rows = encoded(pl.DataFrame({"ad": ["a"] * 44 + ["b"] * 6, "user": users, "clicked": clicked}))
    _, inputs = fit_rates(rows, [(0, 1)])
    by_rows, by_users = inputs[:, 0], inputs[:, 6]
    assert by_rows[0] > by_rows[-1]
    assert by_users[0] < 0 < by_users[-1]


def test_only_the_planted_pair_is_found_telling():
    rows = encoded(planted(5000)[0])
    by_slot = np.array([rows.clicked[rows.numbers[:, 0] == slot].mean() for slot in range(8)])
    [pair] = telling_pairs(rows, by_slot[rows.numbers[:, 0].astype(int)])
    assert [rows.fields[place].column for place in pair] == ["ad_id", "user"]
