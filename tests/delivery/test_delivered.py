"""Night after night, on one page with 2,400 views a day."""

from datetime import date, datetime, time, timedelta

import numpy as np
import polars as pl
import pytest

from benchmarks.delivery import PUBLISHERS, month
from benchmarks.nights import Nights, catalogue, logged, offered

FIRST = date(2026, 3, 3)
MIDNIGHT = int((datetime.combine(FIRST, time()) - datetime(1970, 1, 1)).total_seconds())
GOAL = {"ad_id": "x", "goal": 2000, "start": FIRST, "end": FIRST + timedelta(4), "cpm": 5}


def night(folder, number, *ads, counted=None, hours=(-24, 0), in_logs=False):
    """The run for a day, with the logs of these hours from its start. Gives the views of `x` on that day."""
    ads, day = catalogue(*ads, {"ad_id": "open", "cpm": 1}), FIRST + timedelta(number)
    offers = ads.select("ad_id", page=pl.lit("/a"), score="bid")
    views = pl.DataFrame({"page": ["/a"], "views": 100 * (hours[1] - hours[0])})
    logs = logged(views, datetime.combine(day, time()) + timedelta(hours=hours[0]), hours[1] - hours[0])
    run = folder.plan(day, ads, offered(ads, offers), [logs], counted, in_logs)
    return round(2400 * run.frame("allocations").filter(ad_id="x")["share"].sum())


def report(*impressions, ad_id="x", first=0):
    dates = [FIRST + timedelta(first + number) for number in range(len(impressions))]
    return pl.DataFrame({"date": dates, "ad_id": ad_id, "page": "/a", "impressions": impressions})


def delivered(folder):
    rows = folder.run.frame("delivered").filter(ad_id="x")["date", "source", "impressions"].rows()
    return [((day - FIRST).days, source, impressions) for day, source, impressions in rows]


@pytest.mark.parametrize("ad", [{"end": FIRST + timedelta(4)}, {}], ids=["with only an end", "with no dates"])
def test_nightly_runs_keep_a_cap(ad):
    folder = Nights()
    served = [night(folder, number, {"ad_id": "x", "max_impressions": 500, "cpm": 5, **ad}) for number in range(5)]
    assert 480 <= sum(served) <= 500


def test_a_goal_is_met_and_then_stops_though_its_cap_is_higher():
    folder = Nights()
    served = [
        night(folder, number, {"ad_id": "x", "goal": 900, "max_impressions": 5000, "cpm": 9}) for number in range(4)
    ]
    assert served == [300, 300, 300, 0]
    assert folder.run.frame("campaigns")["delivered", "status"].rows() == [(900, "complete")]


def test_a_rerun_changes_nothing():
    folder = Nights()
    night(folder, 0, GOAL)
    first = night(folder, 1, GOAL, counted=report(300)), delivered(folder)
    assert (night(folder, 1, GOAL, counted=report(300)), delivered(folder)) == first


def test_the_plan_stands_through_missed_nights_and_is_counted_once():
    folder = Nights()
    night(folder, 0, GOAL)
    night(folder, 3, GOAL)
    assert delivered(folder)[:3] == [(0, "planned", 400), (1, "planned", 400), (2, "planned", 400)]


def test_a_plan_that_is_never_replaced_ends_before_it_passes_the_cap():
    folder, ad = Nights(), {"ad_id": "x", "max_impressions": 600, "cpm": 5}
    night(folder, 0, ad)
    assert folder.run.frame("allocations").filter(ad_id="x")["until"].item() == FIRST + timedelta(2)
    assert night(folder, 9, ad) == 0
    assert sum(row[2] for row in delivered(folder)) == 600


def test_counts_replace_the_plan_and_the_share_that_happens_is_allowed_for():
    folder, served = Nights(), []
    for number in range(5):
        served.append(round(0.7 * night(folder, number, GOAL, counted=report(*served) if served else None)))
    assert delivered(folder)[:4] == [(number, "counted", served[number]) for number in range(4)]
    assert folder.run.frame("campaigns")["delivery_rate"].item() == pytest.approx(0.7, abs=0.005)
    assert sum(served) == pytest.approx(2000, abs=5)


def test_a_day_on_which_nothing_worked_does_not_make_the_next_pass_the_cap():
    folder, ad = Nights(), {"ad_id": "x", "max_impressions": 1000, "cpm": 5, "end": FIRST + timedelta(1)}
    night(folder, 0, ad)
    assert night(folder, 1, ad, counted=report(5)) <= 995


def test_an_ad_that_a_report_leaves_out_keeps_its_plan_and_is_named():
    folder = Nights()
    night(folder, 0, GOAL)
    night(folder, 1, GOAL, counted=report(2000, ad_id="open"))
    assert delivered(folder)[0] == (0, "planned", 400)
    assert "Nothing was counted lately for x" in folder.run.manifest["notes"][0]


@pytest.mark.parametrize(("impressions", "is_named"), [(400, False), (2000, True)])
def test_an_uncounted_ad_is_named_where_other_ads_counts_raise_its_total(impressions, is_named):
    folder, ads = Nights(), (GOAL, GOAL | {"ad_id": "other"})
    night(folder, 0, *ads)
    night(folder, 1, *ads, counted=report(impressions, ad_id="other"))
    assert (delivered(folder)[0][2] > 600) == is_named
    assert any("the same is assumed for x," in note for note in folder.run.manifest["notes"]) == is_named


def test_a_renewed_campaign_counts_from_its_new_start():
    folder = Nights()
    assert night(folder, 0, GOAL, counted=report(9000, first=-1)) == 400


def test_a_run_for_a_day_far_ahead_leaves_no_trace_in_the_count():
    folder = Nights()
    night(folder, 0, GOAL)
    night(folder, 60, GOAL, hours=(-24 * 60, -24 * 59))
    assert night(folder, 1, GOAL) == pytest.approx(1600 / 3.3, abs=1)


def test_a_night_with_no_logs_or_no_ad_to_serve_loses_nothing():
    folder, ads = Nights(), catalogue(GOAL | {"status": "paused"})
    night(folder, 0, GOAL)
    nothing = offered(ads, pl.DataFrame({"page": ["/a"], "ad_id": ["x"]}))
    folder.plan(FIRST + timedelta(1), ads, nothing)
    folder.plan(
        FIRST + timedelta(2),
        ads,
        nothing,
        [logged(pl.DataFrame({"page": ["/a"], "views": 2400}), datetime(2026, 3, 4))],
    )
    assert night(folder, 4, GOAL) == 1600


def pixels(first_minute, last_minute):
    """An impression of `x` every other minute, of which every tenth is clicked."""
    minutes = np.arange(first_minute + first_minute % 2, last_minute, 2)
    return pl.DataFrame(
        {
            "time": MIDNIGHT + 60 * minutes,
            "ad_id": "x",
            "page": "/a",
            "impressions": 1,
            "clicks": 1 * (minutes % 20 == 0),
        }
    )


@pytest.mark.parametrize(("cut", "overlap"), [(0, 0), (385, 0), (385, 180), (3, 24 * 60)])
def test_logs_that_are_cut_anywhere_or_overlap_count_each_impression_once(cut, overlap):
    folder, ends = Nights(), [0, 24 * 60 + cut, 2 * 24 * 60 + cut, 4 * 24 * 60]
    for number in (1, 2, 2, 3):
        night(
            folder,
            number + 1,
            GOAL,
            counted=pixels(max(ends[number - 1] - overlap, 0), ends[number]),
            hours=(-48, 0),
            in_logs=True,
        )
    assert folder.run.frame("results")["impressions", "clicks", "revenue"].rows() == [(720, 72, 3.6)] * 4
    assert folder.run.frame("page_results")["impressions"].max() == 720


def test_the_part_of_a_day_that_the_logs_miss_is_taken_from_the_plan():
    folder = Nights()
    night(folder, 0, GOAL | {"goal": 3600})
    night(folder, 1, GOAL | {"goal": 3600}, counted=pixels(0, 18 * 60), hours=(-24, -6), in_logs=True)
    assert delivered(folder)[:2] == [(0, "counted", 540), (0, "planned", 180)]


def test_a_new_price_does_not_rewrite_the_revenue_of_earlier_days():
    folder = Nights()
    night(folder, 1, GOAL, counted=report(1000))
    night(folder, 2, GOAL | {"cpm": 8}, counted=report(1000, 1000))
    night(folder, 3, GOAL | {"cpm": 8}, counted=report(1000, 1000, 1000))
    assert folder.run.frame("results")["revenue"].to_list() == [5, 5, 8]


def test_a_noisy_month_with_new_stories_every_day_meets_each_goal_and_keeps_each_cap():
    ads = month(PUBLISHERS["a report, 3 nights missed"], views=200_000, seed=0, stories=6)
    goals = ads.drop_nulls("goal")
    assert goals["got"].to_list() == pytest.approx(goals["goal"].to_list(), rel=0.03)
    assert ads.filter(pl.col("got") > pl.col("cap") + pl.col("day_error")).is_empty()
