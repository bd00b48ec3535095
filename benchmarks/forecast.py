"""The forecast of a site's views, tried on real traffic beside last week's figures.

python -m benchmarks.forecast --nasa workload.txt --daily daily-website-visitors.csv

`--nasa` is the requests of each second at NASA's server in July and August 1995 (Internet Traffic Archive), as in
dataset/nasa/workload.tbz2 of github.com/reconfigurable-ml-pipeline/web-service-datasets. `--daily` is the Kaggle table
"Daily website visitors": the page loads of statforecasting.com from 14 September 2014.
"""

import argparse
from collections.abc import Iterator
from datetime import date, datetime, timedelta

import numpy as np
import polars as pl

from matching.delivery.forecast import SiteForecast
from matching.delivery.traffic import HOURLY_VIEWS, SITE_DAYS

HORIZONS = (1, 7, 28)
# The July log ends at midday on the 28th, and a hurricane shut the server from 1 to 3 August.
NASA_LOST = [date(1995, 7, 28) + timedelta(days) for days in range(7)]


def hourly(start: datetime, views: np.ndarray, first: np.ndarray | int, last: np.ndarray | int) -> pl.DataFrame:
    hours = pl.datetime_range(start, start + timedelta(hours=len(views) - 1), "1h", eager=True)
    table = pl.DataFrame({"hour": hours, "first": first, "last": last, "views": views})
    return table.filter(pl.col("views") > 0).cast(HOURLY_VIEWS)


def nasa(path: str) -> pl.DataFrame:
    seconds, august = np.loadtxt(path, np.int16), 31 * 86_400
    months = []
    for start, counts in ((datetime(1995, 7, 1), seconds[:-august]), (datetime(1995, 8, 1), seconds[-august:])):
        hours = np.pad(counts, (0, -len(counts) % 3600)).reshape(-1, 3600)
        busy = hours > 0
        months.append(hourly(start, hours.sum(axis=1), busy.argmax(axis=1), 3599 - busy[:, ::-1].argmax(axis=1)))
    return pl.concat(months)


def daily(path: str) -> pl.DataFrame:
    """Spread evenly over each day's hours."""
    loads = pl.read_csv(path, infer_schema=False)["Page.Loads"].str.replace(",", "").cast(pl.Int64).to_numpy()
    return hourly(datetime(2014, 9, 14), np.diff(np.outer(loads, np.arange(25)) // 24).ravel(), 0, 3599)


def backtest(hours: pl.DataFrame, origins: list[date], lost: list[date]) -> Iterator[dict]:
    """Each forecast knows only the hours before its first day. One that touches a lost day is not judged."""
    totals = dict(hours.group_by(pl.col("hour").dt.date()).agg(pl.sum("views")).rows())
    totals = {day: views for day, views in totals.items() if day not in lost}
    for origin in origins:
        known = pl.col("hour").dt.date().is_between(origin - timedelta(SITE_DAYS), origin, "left")
        site = SiteForecast.fit(hours.filter(known))
        # Last week's figure for each weekday, or that of the week before where it was lost.
        weeks = [[totals.get(origin + timedelta(day - 7 * back)) for back in (1, 2)] for day in range(7)]
        last_week = [latest or before for latest, before in weeks]
        for days in HORIZONS:
            real = [totals.get(origin + timedelta(day)) for day in range(days)]
            if None not in real + last_week:
                ours = float(site.total(origin, days)) / sum(real)
                theirs = np.resize(last_week, days).sum() / sum(real)
                within = abs(np.log(ours)) <= np.log(site.error(origin, days))
                yield {"days": days, "ours": abs(ours - 1), "last_week": abs(theirs - 1), "within": within}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--nasa")
    parser.add_argument("--daily")
    parser.add_argument("--tuning", action="store_true", help="the years on which the constants were chosen")
    options = parser.parse_args()
    trials = {}
    if options.nasa:
        trials["NASA"] = nasa(options.nasa), [date(1995, 7, 8) + timedelta(day) for day in range(55)], NASA_LOST
    if options.daily:
        first = date(2014, 10, 12) if options.tuning else date(2017, 9, 1)
        trials["statforecasting.com"] = daily(options.daily), [first + timedelta(day) for day in range(0, 1026, 3)], []
    print("| traffic | days ahead | forecasts | mean error | of last week's figures | within the range |")
    print("|---|---|---|---|---|---|")
    for name, trial in trials.items():
        figures = pl.DataFrame(backtest(*trial)).group_by("days").agg(pl.len(), pl.all().mean()).sort("days")
        for days, count, ours, theirs, within in figures.rows():
            print(f"| {name} | {days} | {count} | {ours:.1%} | {theirs:.1%} | {within:.0%} |")


if __name__ == "__main__":
    main()
