"""From a run to the bandit with `--run`, and back with `--bandit-state`."""

from datetime import date

import numpy as np
import pandas as pd
import pytest

from beam_jobs.cli import main
from matching import load_run

DAY = "2026-03-02"
PAGES = [f"/golf/{number}" for number in range(200)]
# `dud` looks best offline, and `gem` is. `rival` may not stand beside `good`, and `new` is never offered to the bandit.
ADS = pd.DataFrame(
    [
        ("dud", 0.08, 0.01, {}),
        ("good", 0.07, 0.1, {"exclusive_group": "clubs"}),
        ("fair", 0.06, 0.05, {}),
        ("gem", 0.05, 0.3, {}),
        ("new", 0.01, None, {}),
        ("rival", 0.01, None, {"exclusive_group": "clubs"}),
        ("ending", 0.001, None, {"end": DAY}),
        ("paused", 0.9, None, {"status": "paused"}),
        ("loans", 0.9, None, {"title": "Mortgage refinancing and loan rates"}),
    ],
    columns=["ad_id", "pctr", "truth", "rest"],
).set_index("ad_id")


def run_command(*arguments):
    assert main([str(argument) for argument in arguments]) == 0


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    text = "How to improve your golf swing with the driver and putter on any golf course."
    pd.DataFrame({"url": PAGES, "title": "Golf swing tips", "text": text}).to_csv(folder / "pages.csv", index=False)
    ads = [
        {"ad_id": name, "title": f"Golf driver and putter for your swing, no. {number}"} | rest
        for number, (name, rest) in enumerate(ADS["rest"].items())
    ]
    pd.DataFrame(ads).to_csv(folder / "ads.csv", index=False)
    ADS["pctr"].to_csv(folder / "ctr.csv")
    return folder


def match(site, out, *options, rates=True):
    inputs = "--pages", site / "pages.csv", "--ads", site / "ads.csv", *(("--ctr", site / "ctr.csv") * rates)
    run_command("match", *inputs, "--date", DAY, "--out", site / out, *options)
    return load_run(site / out).table("assignments").sort_values(["page", "rank"], ignore_index=True)


def choose(site, state, run, requests, *options):
    requests.to_csv(site / "requests.csv", index=False)
    files = "--requests", site / "requests.csv", "--out", site / "chosen.csv"
    run_command("bandit", "choose", "--state", site / state, "--run", site / run, *files, *options)
    return pd.read_csv(site / "chosen.csv")


def views(count):
    return pd.DataFrame(
        {"request_id": range(count), "url": [f"https://example.com{PAGES[i % 200]}/" for i in range(count)]}
    )


@pytest.fixture(scope="module")
def offline(site):
    return match(site, "offline")


@pytest.fixture(scope="module")
def learnt(site, offline):
    requests = views(6000).assign(eligible="dud, good, fair, gem")
    chosen = choose(site, "state", "offline", requests, "--policy", "linucb", "--floor", 1, "--date", DAY)
    clicked = np.random.default_rng(0).random(len(chosen)) < ADS["truth"][chosen["ad_id"]].to_numpy()
    chosen.assign(clicked=clicked).to_csv(site / "feedback.csv", index=False)
    run_command("bandit", "update", "--state", site / "state", "--feedback", site / "feedback.csv")
    return match(site, "learnt", "--bandit-state", site / "state", "--explore", 0.1)


def test_the_first_day_follows_the_table_and_its_rules(site, offline):
    requests = pd.concat([views(1000), pd.DataFrame({"request_id": [1000], "url": "/unknown"})])
    chosen = choose(site, "first", "offline", requests, "--date", "2026-03-03", "--floor", 0.1)["ad_id"]
    assert set(offline.query("rank == 1")["ad_id"]) == {chosen.mode().item()} == {"dud"}
    assert set(chosen[:-1]) == {"dud", "good", "fair", "gem", "new", "rival"}
    assert chosen.isna().tolist() == [False] * 1000 + [True]


def test_the_table_ranks_by_what_was_learnt(learnt, site):
    assert set(learnt.query("rank == 1")["ad_id"]) == {"gem"}
    rates = learnt.groupby("ad_id")[["pctr", "offline_pctr"]].mean().loc[["gem", "good", "fair"]]
    assert rates["pctr"].tolist() == pytest.approx([0.3, 0.1, 0.05], rel=0.2)
    assert rates["offline_pctr"].tolist() == pytest.approx([0.05, 0.07, 0.06])
    for day in (date(2026, 3, 2), date(2026, 1, 1)):
        assert load_run(site / "learnt").recommend(PAGES[0], day=day)[0].pctr == learnt["pctr"][0]


def test_the_stated_share_of_places_goes_to_uncertain_ads_within_the_rules(learnt, site):
    tried = learnt[learnt["exploring"]]
    assert len(learnt) == 3 * len(PAGES)
    assert len(tried) / len(learnt) == pytest.approx(0.1, abs=0.03)
    assert {"new"} <= set(tried["ad_id"]) <= {"new", "ending"}
    assert load_run(site / "learnt").manifest["counts"]["exploring_places"] == len(tried)


@pytest.mark.slow
def test_the_seed_fixes_which_pages_explore(learnt, site):
    options = "--bandit-state", site / "state", "--explore", 0.1
    assert match(site, "again", *options).equals(learnt)
    assert not match(site, "other", *options, "--seed", 1)["exploring"].equals(learnt["exploring"])


def test_a_run_with_no_rates_of_its_own_takes_the_bandits(learnt, site):
    table = match(site, "bare", "--bandit-state", site / "state", "--explore", 0, rates=False)
    assert table.query("rank == 1 and ad_id == 'gem'")["pctr"].tolist() == pytest.approx([0.3] * 200, rel=0.25)
    assert not table["exploring"].any()


def test_the_next_day_starts_from_the_offline_rates_so_evidence_counts_once(learnt, site):
    from matching.bandits.state import read_state

    choose(site, "next", "learnt", views(50), "--date", DAY)
    choices = read_state(str(site / "next")).choices
    assert choices["prior"].to_list() == pytest.approx(ADS["pctr"][choices["ad_id"].to_list()].tolist())


def test_a_folder_with_no_state_is_refused_before_any_work(admatch, site):
    inputs = "--pages", site / "pages.csv", "--ads", site / "ads.csv", "--out", site / "none"
    assert "holds no bandit.zip" in admatch("match", *inputs, "--bandit-state", site, expect=2).err
