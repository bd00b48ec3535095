import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from matching.ctr.click_counts import Catalogue
from matching.ctr.smoothing import CountedRates, calibration_of_counts, estimate_spread

PAGES = {
    "/golf": "Sports > Golf",
    "/putting": "Sports > Golf",
    "/soup": "Food",
    "/tennis": "Sports > Tennis",
    "/x": None,
}
ADS = {"clubs": "Sports > Golf", "balls": "Sports > Golf", "pans": "Food", "pots": "Food", "odd": None}


def catalogue(pages=PAGES, ads=ADS):
    frames = (
        pl.DataFrame(list(items.items()), dict.fromkeys(names, pl.String), orient="row")
        for items, names in ((pages, ["page", "category"]), (ads, ["ad_id", "ad_category"]))
    )
    return Catalogue(*frames, ())


def fit(*rows):
    """From (page, ad, impressions, clicks) to a function of a page and an ad."""
    coded = [(list(PAGES).index(page) if page else None, list(ADS).index(ad), *counts) for page, ad, *counts in rows]
    schema = {"page_row": pl.UInt32, "ad_row": pl.UInt32, "impressions": pl.Int64, "clicks": pl.Int64}
    rates = CountedRates.fit(pl.DataFrame(coded, schema, orient="row"), catalogue())

    def rate(page, ad):
        pair = pl.DataFrame({"page": [page], "category": [PAGES.get(page)], "ad_id": [ad]}).cast(pl.String)
        return rates.attach(pair)["pctr", "ctr_source"].row(0)

    return rate


@given(
    page=st.sampled_from([None, "/golf"]),
    lucky=st.sampled_from(["balls", "pans", "odd"]),
    others=st.lists(
        st.tuples(st.sampled_from([None, "/soup"]), st.integers(1, 10**6), st.floats(0, 0.025)), max_size=2
    ),
)
def test_one_click_in_two_never_beats_300_in_10000_among_ordinary_ads(page, lucky, others):
    rest = [(where, "pots", shown, int(shown * rate)) for where, shown, rate in others]
    rate = fit((page, lucky, 2, 1), (page, "clubs", 10_000, 300), *rest)
    assert rate("/golf", lucky)[0] < rate("/golf", "clubs")[0] == pytest.approx(0.03, rel=0.15)


def test_a_pair_backs_off_from_its_page_to_its_category_its_ad_and_ads_like_it():
    rate = fit(("/golf", "clubs", 50_000, 2_000), ("/soup", "clubs", 50_000, 250), ("/soup", "pans", 50_000, 250))
    pairs = [("/golf", "clubs"), ("/putting", "clubs"), ("/tennis", "clubs"), ("/new", "clubs"), ("/x", "balls")]
    assert [rate(*pair)[1] for pair in [*pairs, ("/x", "odd")]] == [
        *("page", "category", "category", "ad", "similar_ads", "overall")
    ]
    assert rate("/golf", "clubs")[0] == pytest.approx(0.04, rel=0.03)
    assert rate("/golf", "clubs") > rate("/putting", "clubs") > rate("/new", "clubs") > rate("/soup", "clubs")


def test_a_new_ad_starts_from_ads_like_it():
    rate = fit((None, "clubs", 20_000, 1_000), (None, "pans", 20_000, 100))
    assert rate("/x", "clubs") > rate("/x", "balls") > rate("/x", "odd") > rate("/x", "pots") > rate("/x", "pans")


def test_an_ad_gets_no_credit_for_running_on_a_page_where_everything_is_clicked():
    both = [
        (page, ad, 100_000, clicks) for ad in ("pans", "pots") for page, clicks in (("/golf", 4000), ("/soup", 500))
    ]
    rate = fit(*both, ("/golf", "clubs", 100_000, 3_000), ("/soup", "balls", 100_000, 1_000))
    assert rate("/golf", "balls") > rate("/golf", "clubs")


def test_ads_without_a_click_have_a_small_rate_above_zero():
    rate = fit(("/golf", "clubs", 100_000, 0), ("/golf", "balls", 100, 0))
    assert 0 < rate("/golf", "clubs")[0] < rate("/golf", "balls")[0] < 0.001


@pytest.mark.parametrize("spread", [0.05, 0.5, 2])
def test_the_spread_that_the_rates_were_drawn_with_is_found_again(spread):
    random = np.random.default_rng(0)
    parent, shown = np.repeat(np.arange(200), 100), random.lognormal(5, 1, 20_000)
    rates = random.uniform(0.005, 0.02, 200)[parent] * random.gamma(1 / spread, spread, 20_000)
    assert estimate_spread(parent, shown, random.poisson(shown * rates)) == pytest.approx(spread, rel=0.2)


def test_smoothed_rates_are_calibrated_and_far_nearer_the_truth_than_raw_ratios():
    random = np.random.default_rng(1)
    site = catalogue({f"/{n:03}": f"Topic {n % 10}" for n in range(200)}, {f"{n}": f"Topic {n % 5}" for n in range(40)})
    page, ad = np.divmod(np.arange(8_000, dtype=np.uint32), 40)
    true = 0.01 * random.lognormal(0, 0.5, 40)[ad] * random.lognormal(0, 0.4, (10, 40))[page % 10, ad]
    shown = random.lognormal(4.5, 1.5, 8_000).astype(int) + 1
    pairs = pl.DataFrame({"page_row": page, "ad_row": ad, "impressions": shown, "clicks": random.binomial(shown, true)})
    rates = CountedRates.fit(pairs, site)
    pctr = rates.attach(site.named(pairs))["pctr"].to_numpy()
    assert np.abs(pctr - true).mean() < 0.2 * np.abs(pairs["clicks"].to_numpy() / shown - true).mean()
    groups = calibration_of_counts(pairs, site, seed=0)
    assert len(groups) == 10
    assert all(abs(group["clicks"] - group["predicted"]) < 4 * group["predicted"] ** 0.5 for group in groups)
    assert CountedRates.fit(pairs.sample(fraction=1, shuffle=True, seed=0), site).nodes.equals(rates.nodes)
