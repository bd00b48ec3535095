"""How campaigns have done: impressions, clicks and revenue by day and against the period before, and their pacing."""

from dataclasses import dataclass
from datetime import date, timedelta
from typing import Any, Self

import polars as pl

from matching.storage.runs import StoredRun

PERIOD_DAYS = 7
_WHOLE_DAY = 0.9  # of its hours; a quiet night leaves a gap at each end of a log
_AMOUNTS, _RATES = ("impressions", "clicks", "revenue"), ("click_rate", "ecpm")
_DATE, _REVENUE, _IMPRESSIONS = pl.col("date"), pl.col("revenue"), pl.col("impressions")
_PRICED = _IMPRESSIONS.filter(_REVENUE.is_not_null()).sum()
MEASURES = {
    "impressions": _IMPRESSIONS.sum(),
    "clicks": pl.col("clicks").sum(),
    "click_rate": pl.when(_IMPRESSIONS.sum() > 0).then(pl.col("clicks").sum() / _IMPRESSIONS.sum()),
    "revenue": pl.when(_REVENUE.count() > 0).then(_REVENUE.sum()),
    "ecpm": pl.when(_PRICED > 0).then(1000 * _REVENUE.sum() / _PRICED),
}
"""Of rows of `results`. An ad with no bid has no revenue, and does not lower the eCPM."""


@dataclass(frozen=True, eq=False)
class Performance:
    """The latest `PERIOD_DAYS` that were counted, against those before."""

    rows: pl.DataFrame
    """Of `results`, on all days, with `whole` for a day that was counted from start to end."""
    period: list[date]
    """The days of the latest period on which anything was counted."""
    whole_days: list[date]
    whole_days_before: list[date]

    @classmethod
    def of(cls, run: StoredRun, ad_ids: pl.Series | None = None) -> Self | None:
        """None if nothing was counted for these ads."""
        if not run.has("results"):
            return None
        rows = run.frame("results").with_columns(
            whole=(pl.col("covered").fill_null(0) >= _WHOLE_DAY).any().over("date")
        )
        # The days are the site's, so that a day on which one ad was never shown counts against it.
        days = dict(rows.select("date", "whole").unique().sort("date").rows())
        rows = rows if ad_ids is None else rows.filter(pl.col("ad_id").is_in(ad_ids.implode()))
        if rows.is_empty():
            return None
        last = rows.select(_DATE.max()).item()
        now, before = ([day for day in days if (last - day) // timedelta(PERIOD_DAYS) == ago] for ago in (0, 1))
        return cls(rows, now, list(filter(days.get, now)), list(filter(days.get, before)))

    @property
    def is_compared(self) -> bool:
        return bool(self.whole_days and self.whole_days_before)

    def total(self) -> dict[str, Any]:
        return self._compared(self.rows.with_columns(ad_id=pl.lit(""))).row(0, named=True)

    def by_ad(self) -> pl.DataFrame:
        """Each of the `MEASURES` with its `_change`, the most shown ad first. 0.5 is half as much again."""
        return self._compared(self.rows)

    def by_day(self, *keys: str, days: int = 2 * PERIOD_DAYS) -> pl.DataFrame:
        """The latest first."""
        recent = self.rows.filter(self.period[-1] - timedelta(days) < _DATE)
        return recent.group_by(*keys, "date", "whole").agg(**MEASURES).sort(*keys, "date", descending=True)

    def _compared(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Changes go by the mean of a whole day, so that a missed night or a morning's log is no fall."""
        recent = rows.filter(_DATE.is_in(pl.Series(self.period + self.whole_days_before).implode()))
        ads = recent.select("ad_id").unique()

        def during(days: list[date]) -> pl.DataFrame:
            measured = recent.filter(_DATE.is_in(pl.Series(days, dtype=pl.Date).implode())).group_by("ad_id")
            return ads.join(measured.agg(**MEASURES), on="ad_id", how="left", maintain_order="left").with_columns(
                pl.col("impressions", "clicks").fill_null(0)
            )

        now, before = during(self.whole_days), during(self.whole_days_before)
        days = len(self.whole_days_before) / len(self.whole_days) if self.is_compared else float("nan")
        ratios = {name: now[name] / before[name] * (days if name in _AMOUNTS else 1) for name in (*_AMOUNTS, *_RATES)}
        changes = {f"{name}_change": pl.when(ratio.is_finite()).then(ratio - 1) for name, ratio in ratios.items()}
        return during(self.period).with_columns(**changes).sort(-_IMPRESSIONS, "ad_id")


def pacing(run: StoredRun) -> pl.DataFrame:
    """The `campaigns`, with `pace`: what was delivered, over what an even delivery of the goal would have by now.

    `estimated` is the part of `delivered` that was planned and never counted.
    """
    day = date.fromisoformat(run.manifest["findings"]["date"])
    flight = (pl.col("end") - pl.col("start")).dt.total_days() + 1
    elapsed = pl.min_horizontal((day - pl.col("start")).dt.total_days(), flight)
    campaigns = run.frame("campaigns")
    planned = run.frame("delivered").filter(day > _DATE, source="planned").join(campaigns, on="ad_id")
    planned = planned.filter(pl.col("start").is_null() | (pl.col("start") <= _DATE))
    estimated = planned.group_by("ad_id").agg(estimated=_IMPRESSIONS.sum())
    return campaigns.join(estimated, on="ad_id", how="left", maintain_order="left").with_columns(
        pl.col("estimated").fill_null(0),
        pace=pl.when(elapsed > 0, pl.col("goal") > 0).then(pl.col("delivered") * flight / (pl.col("goal") * elapsed)),
    )
