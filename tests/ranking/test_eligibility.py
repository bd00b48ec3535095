from datetime import UTC, datetime, timedelta

import polars as pl
import pytest

from matching.content.pages import ClassifiedPages, as_listed, with_traffic
from matching.content.taxonomy import builtin_taxonomy
from matching.errors import InputError
from matching.ranking.bids import filled_bids
from matching.ranking.eligibility import Eligibility, Rules
from matching.ranking.exclusions import PageRules, today
from matching.sources.ads import conform_ads
from matching.sources.pages import conform_pages


def exclusion(ad, text="", url="/a", likely=(), taxonomy=None):
    ads = conform_ads(pl.DataFrame([{"ad_id": "a", "title": "An ad", **ad}]), "ads")
    listed = conform_pages(pl.DataFrame({"url": [url], "text": [text]}), "pages")
    no_risks, likely = (pl.lit(list(names), pl.List(pl.String)) for names in ((), likely))
    pages = with_traffic(as_listed(listed), has_logs=False).with_columns(risks=no_risks, likely=likely)
    rules = Rules.of(ads, taxonomy or builtin_taxonomy(), PageRules())
    return Eligibility(rules, None, ClassifiedPages(pages, None)).exclusions([0], [0], today(None)).item()


@pytest.mark.parametrize(
    ("keyword", "text", "is_excluded"),
    [
        ("money", "Save MONEY!", True),
        ("money", "Moneyball", False),
        ("cafe", "A good café", True),
        pytest.param("recall", "word " * 30_000 + "recall", True, id="at the end of a long text"),
        ("?", "Why?", False),
    ],
)
def test_a_negative_keyword_matches_whole_words_in_any_case(keyword, text, is_excluded):
    assert (exclusion({"negative_keywords": keyword}, text) == "negative_keyword") == is_excluded


def test_a_negative_keyword_counts_in_the_address_too():
    assert exclusion({"negative_keywords": "recall"}, "Cars", url="/news/brake-recall") == "negative_keyword"


def test_a_blocked_category_covers_its_descendants_but_not_its_parent():
    assert exclusion({"blocked_categories": "sports"}, likely=["Sports > Golf"]) == "blocked_category"
    assert exclusion({"blocked_categories": "Golf"}, likely=["Sports"]) is None


def test_blocked_categories_may_be_listed_with_commas():
    assert exclusion({"blocked_categories": "Politics, Sports"}, likely=["Sports > Golf"]) == "blocked_category"


def test_blocking_the_sites_own_category_blocks_the_builtin_ones_of_that_name():
    own = builtin_taxonomy().with_paths(["Finance"])
    assert exclusion({"blocked_categories": "Finance"}, likely=["Personal Finance"], taxonomy=own) == "blocked_category"


def test_a_blocked_category_that_does_not_exist_is_refused():
    with pytest.raises(InputError, match=r"'a' blocks a category, but 'Sprots' is not in the taxonomy. Is it 'Sports'"):
        exclusion({"blocked_categories": "Sprots"})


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
    ads = [{"ad_id": str(n), "title": "An ad", "bid": bid, "bid_type": kind} for n, (bid, kind) in enumerate(given)]
    ads += [{"ad_id": "paused", "title": "An ad", "bid": 0.1, "status": "paused"}]
    ads += [{"ad_id": "house", "title": "An ad", "bid": 0.1, "priority": "house"}]
    catalogue = filled_bids(conform_ads(pl.DataFrame(ads), "ads"), today(None))
    assert catalogue["bid", "bid_type"].row(len(given) - 1) == filled
