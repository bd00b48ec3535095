"""Page views by hour, and by page and day: from the logs, and from the runs before, with nothing counted twice."""

from collections.abc import Sequence
from datetime import date, timedelta
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import polars as pl

if TYPE_CHECKING:
    from matching.sessions.tables import Sessions

SITE_DAYS, PAGE_DAYS = 56, 14  # how much of each history is used and handed on
HOUR = pl.Schema({"hour": pl.Datetime("us"), "first": pl.Int32(), "last": pl.Int32()})
"""`hour` is on the site's clock. `first` and `last` are the seconds of the hour between which it was logged."""
HOURLY_VIEWS = pl.Schema([*HOUR.items(), ("views", pl.Int64)])
DAILY_VIEWS = pl.Schema({"page": pl.String, "date": pl.Date, "views": pl.Int64})
_MICROSECONDS_AN_HOUR = 3_600_000_000
_STUB = 0.4  # of a usual day's views: a day with fewer is the odd end of a log


class Clock(NamedTuple):
    """The site's time: in the named zone, or else at the logs' offset from UTC."""

    timezone: str | None = None
    offset_minutes: int = 0

    def local(self, utc: pl.Expr) -> pl.Expr:
        if self.timezone is None:
            return utc + timedelta(minutes=self.offset_minutes)
        return utc.dt.replace_time_zone("UTC").dt.convert_time_zone(self.timezone).dt.replace_time_zone(None)


class LoggedViews(NamedTuple):
    """Of one shard of users. Hours and days are counted from 1970, and `first` and `last` are in UTC."""

    hours: pl.DataFrame
    pages: pl.DataFrame
    """page, with lists of `day` and `views`, so that each name travels once."""


class Traffic(NamedTuple):
    hourly_views: pl.DataFrame
    daily_views: pl.DataFrame


def logged_views(sessions: "Sessions") -> LoggedViews:
    views = pl.DataFrame({"page": sessions.page, "hour": sessions.hour, "time": sessions.time})
    views = views.filter(~sessions.inferred)
    hours = views.group_by("hour").agg(views=pl.len(), first=pl.min("time"), last=pl.max("time"))
    # Sorting one number for each view takes a fraction of the time of grouping by two.
    keys = views["page"].to_numpy().astype(np.int64) << 32 | views["hour"].to_numpy().clip(0) // 24
    keys, counts = np.unique(keys, return_counts=True)
    days = pl.DataFrame({"page": keys >> 32, "day": keys.astype(np.int32), "views": counts.astype(np.int32)})
    days = days.set_sorted("page").group_by("page").agg("day", "views")
    return LoggedViews(hours, days.with_columns(page=pl.Series(sessions.pages).gather(days["page"])))


def traffic_of(shards: Sequence[LoggedViews], clock: Clock, day: date) -> Traffic:
    """A log that names no month is taken to end on the day before `day`."""
    from matching.sessions.views import UNDATED

    hours = pl.concat(shard.hours for shard in shards)
    hours = hours.group_by("hour").agg(pl.col("views").cast(pl.Int64).sum(), pl.min("first"), pl.max("last"))
    last = int(hours["hour"].to_numpy().max(initial=0))
    shift = (day - date(1970, 1, 2)).days - last // 24 if last >= UNDATED // 2 else 0
    times = clock.local(pl.col("first", "last").cast(pl.Datetime("us")))
    hours = hours.with_columns(
        ((pl.col("hour").cast(pl.Int64) + 24 * shift) * _MICROSECONDS_AN_HOUR), second_of_hour(times)
    )

    pages = pl.concat(shard.pages for shard in shards)
    names = pages["page"].unique()
    days = pages.with_columns(pl.col("page").cast(pl.Enum(names))).explode("day", "views")
    days = days.group_by("page", date=pl.col("day") + shift).agg(pl.col("views").cast(pl.Int64).sum())
    return Traffic(
        hours.select(HOURLY_VIEWS.names()).cast(HOURLY_VIEWS).sort("hour"), _in_whole_days(days.cast({"date": pl.Date}))
    )


def second_of_hour(time: pl.Expr) -> pl.Expr:
    return (time.dt.epoch("s") % 3600).cast(pl.Int32)


def _in_whole_days(views: pl.DataFrame) -> pl.DataFrame:
    """The latest days. A stub is a poor sample of what is read, so it joins the day before it, or is left out."""
    totals = views.group_by("date").agg(pl.sum("views")).sort("date")
    whole = totals.filter(pl.col("views") >= _STUB * usual_day(totals["views"].to_numpy()))["date"].tail(PAGE_DAYS)
    if whole.is_empty():
        return DAILY_VIEWS.to_frame()
    views = views.with_columns(pl.col("date").replace(whole[-1] + timedelta(days=1), whole[-1]))
    views = views.filter(pl.col("date").is_in(whole.implode())).group_by("page", "date").agg(pl.sum("views"))
    return views.cast(DAILY_VIEWS)


def usual_day(totals: np.ndarray) -> float:
    """The median of the days' views, leaving out stray lines with wrong dates."""
    return float(np.median(totals[totals >= totals.max() / 100])) if len(totals) else 0.0


def with_earlier(now: Traffic, earlier: Traffic) -> Traffic:
    """Of pages' views only the shares within a day matter, so each day is taken from the side that has more of it."""
    both = pl.concat([now.daily_views.with_columns(side=0), earlier.daily_views.with_columns(side=1)])
    totals = both.group_by("date", "side").agg(pl.sum("views")).sort("date", -pl.col("views"), "side")
    chosen = totals.unique("date", keep="first", maintain_order=True)
    days = both.join(chosen, on=["date", "side"], how="semi").drop("side")
    return Traffic(merged_hours(now.hourly_views, earlier.hourly_views, "views"), days)


def merged_hours(now: pl.DataFrame, earlier: pl.DataFrame, count: str, keys: Sequence[str] = ()) -> pl.DataFrame:
    """Two tables of counts by hour, which may overlap.

    An hour within the new logs is theirs. At their two ends, an hour that was cut by a rotation is added up, and one
    that both have seen is taken from the side that saw more of it.
    """
    if now.is_empty():
        return earlier
    on = ["hour", *keys]
    inner = now["hour"].unique().sort()[1:-1]
    both = pl.concat([now.select(earlier.columns), earlier.filter(~pl.col("hour").is_in(inner.implode()))])
    are_apart = pl.max("first").over(on) >= pl.min("last").over(on)
    are_the_same = (pl.col("first").n_unique().over(on) == 1) | (pl.col("last").n_unique().over(on) == 1)
    is_larger = pl.col(count).rank("ordinal", descending=True).over(on) == 1
    kept = both.filter((are_apart & ~are_the_same) | is_larger).group_by(on)
    return kept.agg(pl.exclude("first", "last").sum(), pl.min("first"), pl.max("last")).select(earlier.columns).sort(on)


def latest_days(table: pl.DataFrame, dates: pl.Expr, count: int) -> pl.DataFrame:
    """The rows of the last `count` dates that the table has."""
    return table.filter(dates.is_in(dates.unique().top_k(count).implode()))
