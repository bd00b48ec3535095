"""What was counted: impressions, clicks and revenue by day and ad, from a dated report or the logs' ad events."""

from collections.abc import Iterator, Sequence
from datetime import date
from typing import TYPE_CHECKING, NamedTuple

import polars as pl

from matching.delivery.traffic import HOUR, Clock, latest_days, merged_hours, second_of_hour

if TYPE_CHECKING:
    from matching.ctr.click_counts import Catalogue

_COUNTS = {"impressions": pl.Int64, "clicks": pl.Int64}
RESULTS = pl.Schema(
    {"date": pl.Date, "ad_id": pl.String, **_COUNTS, "revenue": pl.Float64}
    | {"bid": pl.Float64, "bid_type": pl.String, "covered": pl.Float64}
)
"""`covered` is the share of the day that was counted, and null for a report of a day that was not over."""
HOURLY_RESULTS = pl.Schema([*HOUR.items(), ("ad_id", pl.String), *_COUNTS.items()])
PAGE_RESULTS = pl.Schema({"date": pl.Date, "ad_id": pl.String, "page": pl.String, **_COUNTS})
AS_CODES = pl.Schema({"ad_id": pl.Categorical(), "page": pl.Categorical()})
"""A month of a large catalogue has millions of rows, so their names are held as codes until they are written."""
HOURLY_DAYS, PAGE_RESULT_DAYS, PAGES_PER_AD = 8, 62, 50
_DAY = ["date", "ad_id"]
_SUMS = pl.col(*_COUNTS).sum()
_REVENUE = pl.col("bid") * pl.when(pl.col("bid_type") == "cpm").then(pl.col("impressions") / 1000).otherwise("clicks")


class Results(NamedTuple):
    results: pl.DataFrame
    hourly_results: pl.DataFrame
    """Of the last days' impressions that have times, so that the next logs may overlap with these."""
    page_results: pl.DataFrame
    """Of each ad's busiest pages on each day, `AS_CODES`."""

    def files(self) -> Iterator[tuple[str, int, pl.DataFrame]]:
        """Each one's table, number and rows."""
        yield from (("results", 0, self.results), ("hourly_results", 0, self.hourly_results))
        for number, day in enumerate(self.page_results["date"].unique().sort().to_list() or [date.min]):
            rows = self.page_results.filter(date=day).cast(PAGE_RESULTS)
            yield "page_results", number, rows.sort("ad_id", -pl.col("impressions"), "page")


class Counted(NamedTuple):
    """Of one shard of pages."""

    hours: pl.DataFrame
    """Of the rows with a time."""
    days: pl.DataFrame
    """Of the rows with a date. This and `pages` are `AS_CODES`."""
    pages: pl.DataFrame


def counted_of(rows: pl.DataFrame, catalogue: "Catalogue", clock: Clock) -> Counted:
    """From the joined rows of clicks on some pages."""
    dated = rows.filter(pl.col("date").is_not_null() | pl.col("time").is_not_null())
    return count_by_day(catalogue.named(dated), clock)


def count_by_day(rows: pl.DataFrame, clock: Clock) -> Counted:
    """From (ad_id, page, impressions, clicks), each with a `date`, or else a `time` in seconds."""
    rows = rows.cast(pl.Schema(_COUNTS | AS_CODES)).with_columns(
        time=pl.when(pl.col("date").is_null()).then(clock.local(pl.from_epoch("time")))
    )
    second = second_of_hour(pl.col("time"))
    hours = rows.drop_nulls("time").group_by("ad_id", hour=pl.col("time").dt.truncate("1h"))
    pages = rows.with_columns(date=pl.coalesce("date", pl.col("time").dt.date())).drop_nulls(["date", "page"])
    return Counted(
        hours.agg(_SUMS, first=second.min(), last=second.max()).select(HOURLY_RESULTS.names()).cast(HOURLY_RESULTS),
        rows.drop_nulls("date").group_by(_DAY).agg(_SUMS),
        _busiest(pages),
    )


def with_counted(
    earlier: Results, shards: Sequence[Counted], bids: pl.DataFrame, logged: pl.DataFrame | None, day: date
) -> Results:
    """What is counted now replaces what was counted before for the same ad and time.

    `bids` is (ad_id, since, bid, bid_type), sorted by `since`. `logged` is (date, covered), for counts from logs.
    """
    if not shards:
        return earlier
    hours, days, pages = map(pl.concat, zip(*shards, strict=True))
    hours = hours.group_by("hour", "ad_id").agg(_SUMS, pl.min("first"), pl.max("last"))
    days = days.group_by(_DAY).agg(_SUMS).cast({"ad_id": pl.String})
    hourly = merged_hours(hours, earlier.hourly_results, "impressions", ["ad_id"])
    its_day = pl.col("hour").dt.date().alias("date")
    timed = hourly.filter(its_day.is_in(hours.select(its_day).to_series().unique().implode()))
    timed = timed.group_by(its_day, "ad_id").agg(_SUMS)
    # Where the hours are no longer kept, a part of a day must not replace the whole.
    unkept = earlier.results.join(earlier.hourly_results.select(its_day), on="date", how="anti")
    larger = timed.join(unkept, on=_DAY).filter(pl.col("impressions_right") > pl.col("impressions"))
    counts = pl.concat([timed.join(larger, on=_DAY, how="anti"), days]).group_by(_DAY).agg(_SUMS)

    if logged is None:
        counts = counts.with_columns(covered=pl.when(pl.col("date") < day).then(1.0))
    else:
        counts = counts.join(logged.select("date", "covered"), on="date", how="left")
    priced = counts.sort("date").join_asof(bids, left_on="date", right_on="since", by="ad_id", check_sortedness=False)
    # A day keeps the price at which it was first counted.
    priced = priced.update(earlier.results.drop_nulls("bid").select(*_DAY, "bid", "bid_type"), on=_DAY)
    now = priced.with_columns(revenue=_REVENUE.round(6)).select(RESULTS.names()).cast(RESULTS)
    results = pl.concat([earlier.results.join(now, on=_DAY, how="anti"), now]).sort(_DAY)
    own = pl.concat([hours.select(its_day, "ad_id", *_COUNTS), days]).group_by(_DAY).agg(_SUMS)
    return Results(results, latest_days(hourly, its_day, HOURLY_DAYS), _merged_pages(pages, own, earlier, results))


def _merged_pages(pages: pl.DataFrame, own: pl.DataFrame, earlier: Results, results: pl.DataFrame) -> pl.DataFrame:
    """Added up where the day's figure is the sum of the two sides, and else from the side that is nearer to it."""
    days = own.join(earlier.results, on=_DAY, suffix="_before").join(results, on=_DAY, suffix="_after")
    now, before, after = pl.col("impressions"), pl.col("impressions_before"), pl.col("impressions_after")
    overlapping = days.filter(now + before != after).cast({"ad_id": AS_CODES["ad_id"]})
    is_now_nearer = (after - now).abs() <= (after - before).abs()
    sides = (pages, overlapping.filter(~is_now_nearer)), (earlier.page_results, overlapping.filter(is_now_nearer))
    dates = pl.concat(rows["date"].unique() for rows, _ in sides).unique().sort().tail(PAGE_RESULT_DAYS)
    by_day = (
        _busiest(pl.concat(rows.filter(date=day).join(dropped, on=_DAY, how="anti") for rows, dropped in sides))
        for day in dates
    )
    return pl.concat([pages.clear(), *by_day])


def _busiest(rows: pl.DataFrame) -> pl.DataFrame:
    pages = rows.group_by(*_DAY, "page").agg(_SUMS).with_columns(is_one_of_many=pl.len().over(_DAY) > PAGES_PER_AD)
    many = pages.filter("is_one_of_many").sort(-pl.col("impressions"), pl.col("page").cast(pl.String))
    busiest = many.filter(pl.int_range(pl.len()).over(_DAY) < PAGES_PER_AD)
    return pl.concat([pages.filter(is_one_of_many=False), busiest]).drop("is_one_of_many")
