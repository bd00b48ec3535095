from datetime import UTC, datetime, timedelta

import polars as pl
import pytest

from matching.content.taxonomy import builtin_taxonomy
from matching.errors import InputError
from matching.ranking.bids import filled_bids
from matching.ranking.blocklist import Blocklist
from matching.ranking.eligibility import Rules
from matching.ranking.exclusions import today
from matching.ranking.settings import RankingSettings
from matching.sources.ads import conform_ads
from matching.sources.pages import conform_pages


def bar(ad, text="", url="/a", likely=(), taxonomy=None):
    ads = conform_ads(pl.DataFrame([{"ad_id": "a", "title": "An ad", **ad}]), "ads")
    pages = conform_pages(pl.DataFrame({"url": [url], "text": [text]}), "pages")
    pages = pages.with_columns(likely=pl.lit(list(likely), pl.List(pl.String)), context=pl.lit(None, pl.String))
    rules = Rules.of(ads, taxonomy or builtin_taxonomy(), Blocklist(), RankingSettings())
    return rules.eligibility(pages, today(None)).exclusions([0], [0]).item()


@pytest.mark.parametrize(
    ("keyword", "text", "is_barred"),
    [
        ("money", "Save MONEY!", True),
        ("money", "Moneyball", False),
        ("shin splints", "Shin-\nsplints hurt", True),
        ("shin splints", "Splints for a shin", False),
        ("C++", "Learn c++ today", True),
        ("C++", "Vitamin C", False),
        ("Straße", "STRASSE", True),
        ("café", "Cafe\u0301 life", True),
        ("事故", "交通事故の記事", True),
        pytest.param("recall", "word " * 30_000 + "recall", True, id="at the end of a long text"),
        ("?", "Why?", False),
    ],
)
def test_a_negative_keyword_matches_whole_words_in_any_case(keyword, text, is_barred):
    assert (bar({"negative_keywords": keyword}, text) == "negative_keyword") == is_barred


def test_a_negative_keyword_counts_in_the_address_too():
    assert bar({"negative_keywords": "recall"}, "Cars", url="/news/brake-recall") == "negative_keyword"


def test_a_blocked_category_covers_its_descendants_but_not_its_parent():
    assert bar({"blocked_categories": "sports"}, likely=["Sports > Golf"]) == "blocked_category"
    assert bar({"blocked_categories": "Golf"}, likely=["Sports"]) is None


def test_blocked_categories_may_be_listed_with_commas():
    assert bar({"blocked_categories": "Politics, Sports"}, likely=["Sports > Golf"]) == "blocked_category"


def test_blocking_the_sites_own_category_blocks_the_builtin_ones_of_that_name():
    own = builtin_taxonomy().with_paths(["Finance"])
    assert bar({"blocked_categories": "Finance"}, likely=["Personal Finance"], taxonomy=own) == "blocked_category"


def test_a_blocked_category_that_does_not_exist_is_refused():
    with pytest.raises(InputError, match=r"'a' blocks the category 'Sprots'.*Is it 'Sports'"):
        bar({"blocked_categories": "Sprots"})


def test_today_is_in_the_named_zone_else_at_the_logs_offset_else_in_utc():
    def within(hours, find):
        before, found, after = datetime.now(UTC), find(), datetime.now(UTC)
        return found in {(moment + timedelta(hours=hours)).date() for moment in (before, after)}

    # These two are 25 hours apart, so never on the same day.
    assert within(14, lambda: today("Pacific/Kiritimati", -660))
    assert within(-11, lambda: today(None, -660))
    assert within(14, lambda: today(None, 840))
    assert within(0, lambda: today(None))


@pytest.mark.parametrize(
    ("given", "filled"),
    [
        ([(2.0, "cpc"), (5.0, "cpc"), (1.0, "cpm"), (None, "cpc")], (2.0, "cpc")),
        ([(7.0, "cpm"), (4.0, "cpm"), (None, "cpc")], (4.0, "cpm")),
        ([(None, "cpm"), (None, "cpc")], (None, "cpc")),
    ],
)
def test_a_blank_bid_among_given_ones_is_the_lowest(given, filled):
    assert filled_bids(pl.DataFrame(given, {"bid": pl.Float64, "bid_type": pl.String}, orient="row")).row(-1) == filled
