"""What one run hands to the next."""

from dataclasses import dataclass
from datetime import date
from typing import Self

import polars as pl

from matching.delivery.delivered import DELIVERED, ServedPlan
from matching.delivery.pacing import LIMIT
from matching.delivery.results import AS_CODES, HOURLY_RESULTS, PAGE_RESULTS, RESULTS, Results
from matching.delivery.traffic import DAILY_VIEWS, HOURLY_VIEWS, Traffic
from matching.storage.runs import StoredRun

BIDS = pl.Schema({"ad_id": pl.String, "since": pl.Date, "bid": pl.Float64, "bid_type": pl.String})


@dataclass(frozen=True, eq=False)
class History:
    traffic: Traffic
    results: Results
    delivered: pl.DataFrame
    served: ServedPlan | None
    bids: pl.DataFrame
    """Those of the served plan."""

    @classmethod
    def of(cls, run: StoredRun | None) -> Self:
        """From the run that is to be replaced, whatever its command and format."""

        def table(name: str, schema: pl.Schema) -> pl.DataFrame:
            return run.frame(name) if run and run.has(name) else schema.to_frame()

        served, bids = None, BIDS.to_frame()
        if run and run.has("allocations"):
            served = _served(run)
            since = pl.lit(date.fromisoformat(run.manifest["findings"]["date"])).alias("since")
            bids = run.frame("ads").select("ad_id", since, "bid", "bid_type")
        by_page = run.parts("page_results") if run and run.has("page_results") else [PAGE_RESULTS.to_frame()]
        return cls(
            Traffic(table("hourly_views", HOURLY_VIEWS), table("daily_views", DAILY_VIEWS)),
            Results(
                table("results", RESULTS),
                table("hourly_results", HOURLY_RESULTS),
                pl.concat(part.cast(AS_CODES) for part in by_page),
            ),
            table("delivered", DELIVERED),
            served,
            bids,
        )


def _served(run: StoredRun) -> ServedPlan | None:
    findings = run.manifest["findings"]
    day, delivery = date.fromisoformat(findings["date"]), findings["delivery"]
    since, forecast = pl.lit(day), delivery.get("forecast") or {}
    if run.has("delivered"):
        site_views = forecast.get("views")
    else:  # Format 1 kept no count, and served a campaign at one pace from its start.
        site_views = run.manifest["counts"]["pageviews"] / delivery["log_days"]
        since = pl.coalesce(pl.when(LIMIT.is_not_null()).then("start"), since)
    ads = run.frame("ads").select("ad_id", "end", since=since)
    shares = run.frame("allocations").join(ads, on="ad_id")
    shares = shares.select("page", "ad_id", "share", "views", "since", until=pl.min_horizontal("until", "end"))
    return ServedPlan(shares, day, site_views, forecast.get("new_pages_served", 1)) if site_views else None
