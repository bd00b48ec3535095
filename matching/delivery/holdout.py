"""What matching gains in click rate, against a random eligible ad.

The snippet draws the arm of each view on its own, once it knows that either kind of ad fits the slot. So both arms have
the same pages, slots and readers. They are compared within each hour, since --holdout may change from day to day.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from matching.delivery.traffic import HOUR, Clock, latest_days, merged_hours, second_of_hour
from matching.logs.ad_urls import ARMS
from matching.storage.runs import StoredRun

HOLDOUT_COUNTS = pl.Schema([*HOUR.items(), ("arm", pl.String), ("impressions", pl.Int64), ("clicks", pl.Int64)])
KEPT_DAYS = 90
LEAST_CLICKS = 20
"""In each arm. With fewer, the interval is too wide to act on, and its formula is unreliable."""
_IMPRESSIONS_TO_A_CLICK = 200  # a guess, until there are clicks
_Z_95 = 1.959964
_SUMS = pl.col("impressions", "clicks").sum()


class Lift(NamedTuple):
    """The counts are of the hours in which both arms were seen."""

    matched_impressions: int
    matched_clicks: int
    random_impressions: int
    random_clicks: int
    lift: float | None = None
    """0.5 means that matched ads are clicked 50% more often. None while there are too few clicks."""
    low: float | None = None
    high: float | None = None
    """The ends of the 95% interval."""
    impressions_needed: int = 0
    """Of both arms together, until there is a `lift`."""


def holdout_hours(impressions: pl.DataFrame, clock: Clock) -> pl.DataFrame:
    """From some rows of (arm, impressions, clicks, time in seconds)."""
    rows = impressions.drop_nulls("arm").with_columns(time=clock.local(pl.from_epoch("time")))
    second = second_of_hour(pl.col("time"))
    hours = rows.group_by("arm", hour=pl.col("time").dt.truncate("1h"))
    return hours.agg(_SUMS, first=second.min(), last=second.max()).select(HOLDOUT_COUNTS.names()).cast(HOLDOUT_COUNTS)


def holdout_counts(shards: Sequence[pl.DataFrame], replaced: StoredRun | None) -> pl.DataFrame:
    """The `holdout_hours` of these logs with those of earlier runs. Logs that overlap count once."""
    nothing = HOLDOUT_COUNTS.to_frame()
    earlier = replaced.frame("holdout_counts") if replaced and replaced.has("holdout_counts") else nothing
    now = pl.concat([nothing, *shards]).group_by("hour", "arm").agg(_SUMS, pl.min("first"), pl.max("last"))
    return latest_days(merged_hours(now, earlier, "impressions", ["arm"]), pl.col("hour").dt.date(), KEPT_DAYS)


def lift_of(counts: pl.DataFrame) -> Lift:
    """From rows of `holdout_counts`: the Mantel-Haenszel risk ratio, with Greenland and Robins' (1985) variance."""
    matched, random = (counts.filter(arm=arm).select("hour", "impressions", "clicks") for arm in ARMS)
    hours = matched.join(random, on="hour").sort("hour").drop("hour")
    shown, clicked, shown_at_random, clicked_at_random = hours.to_numpy().astype(np.float64).reshape(-1, 4).T
    totals = Lift(*map(int, hours.sum().row(0)))
    if min(totals.matched_clicks, totals.random_clicks) < LEAST_CLICKS:
        return totals._replace(impressions_needed=_impressions_needed(totals))
    both = shown + shown_at_random
    above, below = clicked @ (shown_at_random / both), clicked_at_random @ (shown / both)
    spread = (shown * shown_at_random * (clicked + clicked_at_random) - clicked * clicked_at_random * both) / both**2
    ratio, margin = float(above / below), math.exp(_Z_95 * math.sqrt(spread.sum() / (above * below)))
    return totals._replace(lift=ratio - 1, low=ratio / margin - 1, high=ratio * margin - 1)


def _impressions_needed(so_far: Lift) -> int:
    """At the rates so far, each drawn towards that of both arms. It is a rough figure, so it has two digits."""
    arms = (so_far.matched_impressions, so_far.matched_clicks), (so_far.random_impressions, so_far.random_clicks)
    impressions, clicks = map(sum, zip(*arms, strict=True))
    common_rate = (clicks + 1) / (impressions + _IMPRESSIONS_TO_A_CLICK)

    def needed(own_impressions: int, own_clicks: int) -> float:
        rate, share = (own_clicks + 1) / (own_impressions + 1 / common_rate), (own_impressions + 1) / (impressions + 2)
        return (LEAST_CLICKS - own_clicks) / rate / share

    return math.ceil(float(f"{max(needed(*arm) for arm in arms):.2g}"))
