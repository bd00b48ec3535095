from datetime import date

import polars as pl
import pytest

from matching.delivery.plan import plan_delivery
from matching.sources.ads import conform_ads

DAY = date(2026, 3, 15)


def plan(campaign, offered=(("/a", 700, 0, 1.0), ("/a", 700, 1, 2.0))):
    """By default, one page with 100 views a day, on which the other ad scores higher than the campaign."""
    ads = conform_ads(
        pl.DataFrame([{"ad_id": "campaign", "title": "x", **campaign}, {"ad_id": "other", "title": "y"}]), "ads"
    )
    schema = {"page": pl.String, "views": pl.Int64, "ad_row": pl.Int64, "score": pl.Float64}
    allocations, outcome = plan_delivery(pl.DataFrame(list(offered), schema, orient="row"), ads, DAY, log_days=7)
    shares = {
        ad_id: (round(share, 6), round(n, 6)) for ad_id, share, n in allocations["ad_id", "share", "impressions"].rows()
    }
    return shares, [(ad["planned"], ad["shortfall"]) for ad in outcome["campaigns"]]


def test_a_goal_takes_no_more_than_it_needs_from_a_better_ad():
    assert plan({"goal": 175}) == ({"campaign": (0.25, 175), "other": (0.75, 525)}, [(175, 0)])


def test_a_goal_is_spread_evenly_over_its_flight():
    shares, outcome = plan({"goal": 300, "start": "2026-03-01", "end": "2026-03-30"})
    assert (shares["campaign"], outcome) == ((0.1, 300), [(300, 0)])


def test_a_flight_that_ends_tomorrow_has_two_days_of_views():
    assert plan({"goal": 500, "end": "2026-03-16"}) == ({"campaign": (1, 200)}, [(200, 300)])


def test_a_cap_beats_a_goal():
    assert plan({"goal": 500, "max_impressions": 70})[1] == [(70, 430)]


@pytest.mark.parametrize("offered", [[], [("/a", 700, 1, 2.0)]])
def test_a_campaign_that_suits_no_page_falls_short_by_its_whole_goal(offered):
    assert plan({"goal": 500}, offered)[1] == [(0, 500)]


def test_a_paused_campaign_has_no_shortfall():
    assert plan({"goal": 500, "status": "paused"}, [("/a", 700, 1, 2.0)]) == ({"other": (1, 700)}, [])
