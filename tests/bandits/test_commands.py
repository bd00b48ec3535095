"""`admatch bandit choose` and `update`: the files that they take, and what the state keeps of them."""

import numpy as np
import pandas as pd
import pytest

from matching.bandits.bandit import Bandit
from matching.bandits.settings import POLICY_NAMES
from matching.bandits.state import read_state


def ids(count, start=0):
    return [f"r{number}" for number in range(start, start + count)]


def test_choose_and_update_learn_however_the_columns_are_spelt(choose, update):
    first = choose(request_id=ids(400), Device=["Phone", "Desk"] * 200)
    assert first.columns.tolist() == ["request_id", "ad_id", "propensity"]
    assert first["request_id"].tolist() == ids(400)
    clicked = (first["ad_id"] == "007") == (first.index % 2 == 0)
    update(**{"Request ID": first["request_id"], "Click": np.where(clicked, "yes", "no")})
    second = choose(request_id=ids(100, 400), device=["desk", "PHONE"] * 50)
    assert (second["ad_id"] == ["b", "007"] * 50).mean() > 0.95


def test_a_state_keeps_its_settings_until_they_are_given_again(choose, state):
    choose("--policy", "linucb", "--half-life", 500, request_id=ids(1))
    choose("--policy", "gp-ucb", request_id=ids(1, 1))
    choose(request_id=ids(1, 2))
    settings = read_state(str(state)).settings
    assert (settings.policy, settings.half_life) == ("gp-ucb", 500)


def test_ads_that_do_not_run_are_never_chosen(choose, table):
    ads = table("some.csv", ad_id=list("abc"), title="An ad", status=["", "paused", ""], end=["", "", "2026-03-01"])
    chosen = choose("--date", "2026-03-02", ads=ads, request_id=ids(40), eligible=["a;b;c", "b"] * 20)
    assert chosen["ad_id"].fillna("none").tolist() == ["a", "none"] * 20


def test_requests_sent_again_get_the_same_answers_and_count_once(choose, state):
    first = choose(request_id=ids(50), age=range(50))
    again = choose(request_id=ids(60), age=range(60))
    assert again[:50].equals(first)
    assert read_state(str(state)).choices.height == 60


def test_an_id_cannot_serve_another_request(choose, update):
    choose(request_id=ids(2), age=[30, 40])
    assert "row 3, column 'request_id': 'r1' is the id of an earlier" in choose(
        request_id=ids(2), age=[30, 41], expect=2
    )
    update(request_id=["r0"], clicked=[0])
    assert "'r0' is the id of an earlier" in choose(request_id=ids(1), age=[30], expect=2)


def test_a_file_sent_twice_leaves_the_state_as_it_was_and_a_late_click_counts(choose, update, state):
    choose(request_id=ids(3))
    update(request_id=[*ids(3), "r2", "stranger"], clicked=[0, 0, 1, 0, 1])
    before = (state / "bandit.zip").read_bytes()
    assert "3 requests had been reported before" in update(request_id=ids(3), clicked=[0, 0, 0])
    assert (state / "bandit.zip").read_bytes() == before
    update(request_id=["r0"], clicked=[1])
    assert read_state(str(state)).choices["clicked"].to_list() == [True, False, True]


@pytest.mark.parametrize("clicks", [1, 3, 20])
def test_clicks_alone_are_refused_until_the_shown_ads_are_reported(choose, update, state, clicks):
    choose(request_id=ids(50))
    before = (state / "bandit.zip").read_bytes()
    assert "Add a row with clicked 0" in update(request_id=ids(clicks), clicked=1, expect=2)
    assert (state / "bandit.zip").read_bytes() == before
    update(request_id=ids(40), clicked=0)
    update(request_id=ids(clicks), clicked=1)
    assert "every row is a click" in update(request_id=ids(2, 40), clicked=1, expect=2)
    update(request_id=ids(1, 40), clicked=1)
    assert read_state(str(state)).choices["clicked"].sum() == clicks + 1


def test_an_id_that_looks_like_a_formula_finds_its_way_back(choose, update):
    chosen = choose(request_id=["-a1", "=b2"])
    assert "Learnt from 2 choices" in update(request_id=chosen["request_id"], clicked=[0, 1])


def test_addresses_and_logins_are_not_stored(choose, state):
    choose(request_id=ids(1), **{"IP address": "192.0.2.1", "user": "ann", "e-mail": "a@example.com", "zip": 10115})
    choices = read_state(str(state)).choices
    assert choices.select("^x:.*$").rows(named=True) == [{"x:zip": "10115"}]


def test_addresses_are_not_stored_whatever_their_column_is_called(choose, state):
    choose(
        request_id=ids(3),
        who=["a@example.com", "Bo <b@example.com>", "carl"],
        peer=["192.168.100.200", "192.0.2.1:443", "2001:db8::1"],
        search=["golf", "mail a%40example.com", "10:30:15"],
        page=["/golf", "/leave/a@example.com", "/a?from=192.0.2.1"],
    )
    assert read_state(str(state)).choices.select("^x:.*$").to_dict(as_series=False) == {
        "x:search": ["golf", None, "10:30:15"],
        "x:page": ["/golf", None, None],
    }
    assert "holds an e-mail or IP address" in choose(request_id=["192.0.2.1-7"], expect=2)


def test_an_address_is_not_stored_from_a_column_that_was_harmless_before():
    bandit = Bandit("random")
    bandit.offer(pd.DataFrame({"ad_id": ["a", "b"]}))
    for search in ("golf", "a@example.com", "192.0.2.1", "tennis"):
        bandit.choose_one({"search": search, "age": 30})
    assert bandit.state.choices["x:search"].to_list() == ["golf", None, None, "tennis"]


def test_a_column_of_numbers_can_become_one_of_names(choose, update, state):
    choose(request_id=ids(2), children=[1, 2])
    update(request_id=ids(2), clicked=[0, 1])
    assert "add --categorical 'children'" in choose(request_id=ids(2, 2), children=["2", "3+"], expect=2)
    choose("--categorical", "children", request_id=ids(2, 2), children=["2", "3+"])
    assert read_state(str(state)).choices["x:children"].to_list() == ["1", "2", "2", "3+"]


@pytest.mark.parametrize(
    ("options", "requests", "message"),
    [
        ((), {"age": [1]}, "There is no column `request_id`"),
        ((), {"request_id": ["r", "r"]}, "row 3, column 'request_id': 'r' is on an earlier row too"),
        ((), {"request_id": ["r"], "eligible": ["b, z"]}, "'z' is not among the ads"),
        ((), {"request_id": ids(20), "age": [*range(19), "1o"]}, "row 21, column 'age': '1o' is not a number"),
        (("--window", 2), {"request_id": ids(3)}, "only the latest 2 choices can get feedback"),
        (("--floor", 0), {"request_id": ids(1)}, "--floor 0.0: give a share above 0"),
    ],
)
def test_bad_requests_are_refused_and_leave_no_state(choose, state, options, requests, message):
    assert message in choose(*options, expect=2, **requests)
    assert not (state / "bandit.zip").exists()


def test_bad_feedback_is_refused(choose, update):
    assert "holds no bandit.zip" in update(request_id=ids(1), clicked=[1], expect=2)
    choose(request_id=ids(2))
    assert "row 3, column 'clicked'" in update(request_id=ids(2), clicked=["1", ""], expect=2)
    assert "none of its request ids" in update(request_id=["other"], clicked=[1], expect=2)


def test_the_state_stops_growing(state, play):
    sizes, random = [], np.random.default_rng(0)
    for turn in range(12):
        with Bandit.open(state, policy="epsilon-greedy", window=500, memory=100) as bandit:
            bandit.offer(pd.DataFrame({"ad_id": [f"ad{10 * turn + number}" for number in range(20)]}))
            play(bandit, pd.DataFrame({"age": random.random(500)}), lambda shown: 0.1)
        sizes.append((state / "bandit.zip").stat().st_size)
    assert bandit.state.answered == 6000
    assert bandit.state.ads.height <= 25 + 40
    assert max(sizes[6:]) < 1.1 * max(sizes[:4])


@pytest.mark.parametrize("policy", POLICY_NAMES)
def test_one_ad_one_request_and_no_request_end_sensibly(choose, update, table, policy):
    one_ad = table("one.csv", ad_id=["a"], pctr=[0])
    assert choose("--policy", policy, ads=one_ad, request_id=[]).empty
    assert choose(ads=one_ad, request_id=["r"], age=[None]).to_numpy().tolist() == [["r", "a", 1]]
    assert "Learnt from 0 choices" in update(request_id=[], clicked=[])
    update(request_id=["r"], clicked=[1])
    assert choose(request_id=ids(3), age=7)["propensity"].between(0, 1, "neither").all()


def test_with_no_ad_that_runs_the_earlier_output_stays(choose, table, tmp_path):
    choose(request_id=ids(2))
    for ads in (table("none.csv", ad_id=[]), table("paused.csv", ad_id=["a"], status="paused")):
        choose(ads=ads, request_id=ids(3, 2), expect=2)
    assert len(pd.read_csv(tmp_path / "chosen.csv")) == 2
