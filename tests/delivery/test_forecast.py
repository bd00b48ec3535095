from datetime import date, datetime, timedelta

import numpy as np
import polars as pl
import pytest

from benchmarks.nights import logged
from matching.delivery.forecast import SiteForecast, page_forecast
from matching.delivery.traffic import Clock, traffic_of, with_earlier

MONDAY = datetime(2026, 3, 2)


def traffic(*spans):
    """Of (first hour, hours, views an hour)."""
    logs = [
        logged(pl.DataFrame({"page": ["/a"], "views": [hours * views]}), MONDAY + timedelta(hours=first), hours)
        for first, hours, views in spans
    ]
    return traffic_of(logs, Clock(), date(2026, 4, 1))


def week_ahead(*spans):
    return SiteForecast.fit(traffic(*spans).hourly_views).by_weekday.tolist()


@pytest.mark.parametrize(
    "spans",
    [
        [(0, 6, 100)],
        [(0, 27, 100)],
        [(13, 1, 100)],
        [(6, 24, 100)],
        [(0, 24, 100), (48, 24, 100)],
        [(0, 30, 100), (35, 37, 100)],
        [(0, 48, 100), (-9000, 1, 1), (9000, 1, 1)],
    ],
    ids=["6 hours", "27 hours", "an hour", "rotated at six", "a lost day", "lost hours", "stray dates"],
)
def test_a_day_is_forecast_from_the_time_that_the_logs_cover(spans):
    assert week_ahead(*spans) == pytest.approx([2400] * 7, rel=0.02)


def test_a_site_that_sleeps_at_night_is_not_taken_to_have_lost_its_nights():
    days = [(24 * day + 9, 8, 100) for day in range(3)]
    assert week_ahead(*days) == pytest.approx([800] * 7, rel=0.02)


def test_a_morning_counts_for_what_mornings_usually_bring():
    days = [(24 * day + first, 12, views) for day in range(2) for first, views in ((0, 20), (12, 180))]
    assert week_ahead(*days, (48, 12, 20)) == pytest.approx([2400] * 7, rel=0.02)


@pytest.mark.parametrize("days", [7, 21])
def test_weekends_are_learnt(days):
    weeks = [(24 * day, 24, 50 if day % 7 >= 5 else 100) for day in range(days)]
    assert week_ahead(*weeks) == pytest.approx([2400] * 5 + [1200] * 2, rel=0.02)


def test_one_day_of_fame_is_no_new_level():
    assert week_ahead(*[(24 * day, 24, 2000 if day == 27 else 100) for day in range(28)])[0] < 2400 * 1.3


def test_nightly_logs_add_up_to_what_one_long_log_gives():
    nights = traffic((0, 30, 100))
    for spans in ((30, 24, 100), (30, 24, 100), (48, 24, 100)):
        nights = with_earlier(traffic(spans), nights)
    assert nights.hourly_views.equals(traffic((0, 72, 100)).hourly_views)


def test_totals_and_days_are_each_others_inverse():
    site, friday = SiteForecast(np.array([10.0] * 5 + [5] * 2), 0.1, pl.DataFrame()), date(2026, 3, 6)
    assert site.total(friday, np.array([1, 3, 4, 15])).tolist() == [10, 20, 30, 130]
    assert site.days_for(friday, np.array([10, 17.5, 130])).tolist() == [1, 2.5, 15]


def test_tomorrows_views_go_to_new_stories_of_the_section_and_not_to_yesterdays():
    rows = [("/guides/tax", day, 400) for day in range(8)]
    rows += [(f"/news/{day}", day + age, views) for day in range(-1, 8) for age, views in enumerate((500, 100))]
    views = pl.DataFrame(rows, ["page", "date", "views"], orient="row").filter(pl.col("date").is_between(0, 7))
    pages = pl.Series(["/guides/tax", "/news/6", "/news/7"])
    own, new = page_forecast(views.cast({"date": pl.Date}), pages)
    assert own.tolist() == pytest.approx([0.4, 0, 0.1], abs=0.02)
    assert (new[0], new[1:].sum()) == pytest.approx((0, 0.5), abs=0.02)
