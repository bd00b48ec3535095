"""The term for each page and ad, and the trials of ads with low offline rates."""

from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit, logit

from matching.bandits.bandit import Bandit
from matching.bandits.evidence import thin_by_pair
from matching.bandits.features import PAGE
from matching.bandits.inputs import described_ads
from matching.bandits.page_rates import PageRates
from matching.bandits.pair_terms import PairTerms
from matching.bandits.state import FORMAT
from matching.sources.ads import conform_ads

ADS = pd.DataFrame({"ad_id": list("abc")})
RUNS_ADS = described_ads(conform_ads(pl.DataFrame({"ad_id": list("abc"), "title": "An ad"}), "ads"))
PAGES = 300  # more than can be features
BEST = np.random.default_rng(0).integers(3, size=PAGES)


def views(count, seed=0):
    page = np.random.default_rng(seed).integers(PAGES, size=count)
    return pd.DataFrame({"page": [f"/{number}" for number in page]})


def suits(shown):
    return shown["ad_id"].map("abc".index) == BEST[shown["page"].str[1:].astype(int)]


@pytest.fixture(scope="module")
def learnt():
    """Most of its evidence has left the window, and the features' model has about two rows for each pair."""
    bandit, random = Bandit("random", window=5000, memory=2000), np.random.default_rng(0)
    bandit.offer(ADS)
    for seed in range(8):
        shown = (requests := views(5000, seed)).assign(**bandit.choose(requests))
        bandit.update(shown.assign(clicked=random.random(5000) < 0.05 + 0.35 * suits(shown)))
    bandit.state.settings = replace(bandit.state.settings, policy="gp-ucb", floor=0.1, window=100_000)
    return FORMAT.pack(bandit.state)


@pytest.fixture
def bandit(learnt, tmp_path):
    (tmp_path / "bandit.zip").write_bytes(learnt)
    with Bandit.open(tmp_path) as bandit:
        bandit.offer(ADS)
        yield bandit


def test_each_page_gets_its_own_best_ad_with_true_propensities(bandit):
    shown = (requests := views(40_000, 99)).assign(**bandit.choose(requests))
    assert suits(shown).mean() > 0.9  # the floor leaves 0.933
    shares = (1 / shown["propensity"]).groupby([shown["ad_id"], suits(shown)]).sum() / len(shown)
    assert shares.tolist() == pytest.approx(
        [(ad == BEST).mean() if own else (ad != BEST).mean() for ad in range(3) for own in (0, 1)], abs=0.07
    )


def test_a_batch_tries_every_ad_on_a_new_page(bandit):
    chosen = bandit.choose(pd.DataFrame({"page": ["/new", None, "/also-new"] * 300}))["ad_id"]
    assert chosen[0::3].value_counts(normalize=True).min() > 0.1  # the floor gives 0.033
    assert chosen[2::3].value_counts(normalize=True).min() > 0.1  # the floor gives 0.033


def test_new_ads_start_from_what_each_page_does_for_any_ad(play):
    bandit, requests = Bandit("linucb"), views(20_000)
    bandit.offer(ADS)
    play(bandit, requests, lambda shown: np.where(BEST[shown["page"].str[1:].astype(int)] == 0, 0.3, 0.03))
    pages = pd.DataFrame({"page": [f"/{number}" for number in range(PAGES)]})
    bandit.offer(pd.DataFrame({"ad_id": ["new"]}))
    rates = bandit.rates(pages)["pctr"]
    assert rates[BEST == 0].mean() > 4 * rates[BEST != 0].mean()


def test_a_run_gets_the_same_rates_for_each_page_and_ad(bandit):
    pages = pd.DataFrame({"page": [*(f"/{number}" for number in range(PAGES)), "/new"]})
    believed = bandit.rates(pages).join(pages)
    pairs = pl.DataFrame({"page": believed["page"].tolist(), "ad_row": believed["ad_id"].map("abc".index).tolist()})
    pairs = pairs.with_columns(category=pl.lit(None, pl.String), pctr=pl.lit(None, pl.Float64))
    rates = PageRates.of(bandit.state.condensed(), lambda rows: rows, RUNS_ADS, False).rates(pairs)
    assert rates == pytest.approx(believed["pctr"].to_numpy(), rel=0.05)
    assert rates[:-3][suits(believed[:-3])].mean() == pytest.approx(0.4, abs=0.03)


def test_a_run_keeps_no_terms_for_pages_that_were_seen_once(play):
    bandit, pages = Bandit("linucb"), [f"/{number}" for number in range(200)]
    bandit.offer(ADS)
    play(bandit, pd.DataFrame({"page": pages}), lambda shown: 0.3)
    learnt = PageRates.of(bandit.state, lambda rows: rows, RUNS_ADS, False)
    assert learnt.own.pages.height == learnt.own.terms.pages.height == learnt.own.terms.pairs.height == 0
    pairs = pl.DataFrame({"page": pages, "ad_row": 0, "category": "", "pctr": pl.Series([None] * 200, dtype=float)})
    on_a_new_page = bandit.rates(pd.DataFrame({"page": ["/new"]}))["pctr"].iloc[0]
    assert learnt.rates(pairs) == pytest.approx([on_a_new_page] * 200, rel=1e-4)


def test_a_kernel_from_before_there_were_pair_terms_holds_until_it_is_due(bandit):
    bandit.rates(views(1))
    del bandit.state.kernel["variance pair"]
    bandit.offer(ADS)
    shown = (requests := views(3000)).assign(**bandit.choose(requests))
    assert suits(shown).mean() < 0.7


@pytest.mark.parametrize(("of_pages", "of_pairs"), [(0, 0), (0.8, 0), (0, 0.3), (0.5, 0.7)])
def test_the_shrinkage_is_learnt_and_what_a_page_does_for_all_ads_is_no_pairs_doing(of_pages, of_pairs):
    random = np.random.default_rng(0)
    page, ad = np.indices((400, 5)).reshape(2, -1)
    truth = random.normal(0, of_pages, 400)[page] + random.normal(0, of_pairs, 2000)
    clicks = random.binomial(400, expit(logit(0.05) + truth))
    totals = {"page": [f"/{number:03}" for number in page], "ad_row": ad, "showings": 400.0, "expected": 20.0}
    terms = PairTerms.fit(pl.DataFrame(totals | {"clicks": clicks}), 0.15)
    assert terms.variance == pytest.approx(of_pairs**2, rel=0.15, abs=0.012)
    unshrunk = logit((clicks + 0.5) / 401) - logit(0.05)
    assert np.abs(terms.shifts(pl.DataFrame(totals)) - truth).mean() < np.abs(unshrunk - truth).mean()


@given(
    st.lists(st.tuples(st.sampled_from(["/x", "/y", None]), st.sampled_from("abc"), st.booleans()), max_size=150),
    st.integers(3, 60),
    st.sampled_from([0, 40]),
)
def test_thinning_keeps_each_pairs_totals(answers, size, half_life):
    rows = pl.DataFrame(answers, {PAGE: pl.String, "ad_id": pl.String, "clicked": pl.Boolean}, orient="row")
    rows = rows.with_columns(number=pl.int_range(pl.len()), weight=1.0)

    def totals(frame):
        faded = pl.col("weight") * 0.5 ** ((150 - pl.col("number")) / (half_life or np.inf))
        return {row[:3]: row[3] for row in frame.group_by(PAGE, "ad_id", "clicked").agg(faded.sum()).rows()}

    sample = thin_by_pair(pl.concat([thin_by_pair(rows[:70], size, half_life), rows[70:]]), size, half_life)
    assert sample.height <= size + 12
    assert totals(sample) == pytest.approx(totals(rows.drop_nulls(PAGE)))


def test_an_ad_whose_offline_rate_is_far_too_low_is_found_with_next_to_no_floor(play):
    bandit, rates = Bandit(floor=1e-6), {"a": 0.15, "b": 0.04, "c": 0.03}
    bandit.offer(ADS.assign(pctr=[0.0015, 0.04, 0.03]))
    shown = play(bandit, pd.DataFrame(index=range(2000)), lambda shown: shown["ad_id"].map(rates), count=4)
    assert (shown["ad_id"] == "a").mean() > 0.9


def test_a_trial_has_true_propensities_and_ends(play):
    bandit = Bandit()
    bandit.offer(ADS[:2].assign(pctr=0.002))
    play(bandit, pd.DataFrame(index=range(100_000)), lambda shown: 0.002)
    bandit.offer(ADS.assign(pctr=[0.002, 0.002, 0.00001]))
    chosen = bandit.choose(pd.DataFrame(index=range(40_000)))
    tried = chosen[chosen["ad_id"] == "c"]
    on_trial = tried[tried["propensity"] > 0.1]
    assert len(on_trial) == pytest.approx(np.log(200 / 15) / 0.002, rel=0.15)
    assert (1 / on_trial["propensity"]).sum() == pytest.approx(on_trial.index[-1], rel=0.1)
    assert tried["propensity"].iloc[-1] == pytest.approx(0.01 / 3)
