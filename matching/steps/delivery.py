"""The step that plans what is served, and hands on what has been delivered."""

from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import date, timedelta
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from matching.content.pages import ClassifiedPages
from matching.delivery.delivered import delivered_before, delivery_rates, new_pages_served, with_plan
from matching.delivery.forecast import Forecast, SiteForecast, page_forecast, section_of
from matching.delivery.history import History
from matching.delivery.holdout import holdout_counts, lift_of
from matching.delivery.pacing import HAS_GOAL, LIMIT, with_progress
from matching.delivery.plan import Offered, Plan, plan_delivery, plan_new_pages, plan_without_logs
from matching.delivery.results import Counted, with_counted
from matching.delivery.traffic import (
    PAGE_DAYS,
    SITE_DAYS,
    Clock,
    LoggedViews,
    Traffic,
    latest_days,
    traffic_of,
    with_earlier,
)
from matching.ranking.exclusions import ad_exclusion
from matching.ranking.offers import plan_offers
from matching.ranking.ranker import Ranker, Ranking
from matching.storage.counts import Counts
from matching.storage.pending_runs import PendingRun
from matching.storage.runs import StoredRun

_NAMED = 3
_UNCOUNTED = 100  # an ad with fewer planned impressions may well have had none
_ON_COURSE = 0.999
_FAR_MORE = 1.5  # impressions to a planned view


class Observed(NamedTuple):
    """What a run's inputs say has happened."""

    views: Sequence[LoggedViews] = ()
    counted: Sequence[Counted] = ()
    """By a report."""
    counted_in_logs: Sequence[Counted] = ()
    holdout: Sequence[pl.DataFrame] = ()
    """The `holdout_hours` of the logs."""
    clock: Clock = Clock()


def offered_on(ranker: Ranker, pages: ClassifiedPages, ranking: Ranking) -> Offered:
    return Offered.of(pages.frame, plan_offers(ranker, pages, ranking))


def write_plan(
    pending: PendingRun, ads: pl.DataFrame, day: date, offered: Sequence[Offered], observed: Observed
) -> Counts:
    """Writes allocations, campaigns, delivered and results, and the tables that the next run and a forecast need.

    `ads` is the catalogue as read. What was delivered so far comes from the run that `pending` replaces.
    """
    history, everywhere = History.of(pending.replaces), Offered.merge(offered)
    traffic, site = _traffic(history.traffic, observed, everywhere.pages["page"], day)
    bids = _bids(ads, history, day)
    results = with_counted(history.results, observed.counted_in_logs, bids, site.logged if site else None, day)
    results = with_counted(results, observed.counted, bids, None, day)  # a report of the same ad and day wins

    paced = ads.filter(LIMIT.is_not_null())["ad_id"]
    delivered = delivered_before(
        day, history.delivered, history.served, results.results, site, traffic.daily_views, paced
    )
    ads = with_progress(ads, delivered, delivery_rates(delivered, paced, day), day)
    forecast = None if site is None else _forecast(site, traffic.daily_views, everywhere, history)
    if forecast is None:
        plan = plan_without_logs(everywhere, ads, day)
    else:
        is_nightly = (delivered.filter(date=day - timedelta(days=1))["views"] > 0).any()
        plan = plan_delivery(everywhere, ads, day, forecast, is_nightly)
        today = plan.ads.filter(pl.col("views") > 0).select(
            "ad_id", "views", impressions=pl.col("views") * pl.col("rate")
        )
        delivered = with_plan(delivered, today, day)

    campaigns = _campaigns(plan, everywhere, day)
    tables = {"allocations": plan.allocations, "campaigns": campaigns, "delivered": delivered, **plan.tables}
    tables["hourly_views"] = latest_days(traffic.hourly_views, pl.col("hour").dt.date(), SITE_DAYS)
    tables["daily_views"] = latest_days(traffic.daily_views, pl.col("date"), PAGE_DAYS).sort("date", "page")
    findings = {"delivery": _findings(plan, campaigns, forecast, results.results, day)}
    if (holdout := holdout_counts(observed.holdout, pending.replaces)).height:
        tables["holdout_counts"], findings["holdout"] = holdout, lift_of(holdout)._asdict()
    written = [pending.write_table(name, 0, table) for name, table in tables.items()]
    written += (pending.write_table(*file) for file in results.files())
    notes = set(_notes(plan, campaigns, delivered, observed, history, day))
    return Counts.merge(
        [*written, allocation_counts(plan.allocations, everywhere.pages), Counts(notes=notes, findings=findings)]
    )


def allocate_new_pages(run: StoredRun, offered: Offered) -> pl.DataFrame:
    """`allocations` for pages that are added to a finished run. Paced ads get their section's shares."""
    of_plan = run.frame("campaigns").select("ad_id", "remaining", "days", "until")
    ads = run.frame("ads").join(of_plan, on="ad_id", how="left", maintain_order="left")
    ads = ads.with_columns(pl.col("days").fill_null(1), planned=0.0, views=0.0)
    like = run.frame("section_shares") if run.has("section_shares") else None
    return plan_new_pages(offered, ads, date.fromisoformat(run.manifest["findings"]["date"]), like)


def allocation_counts(allocations: pl.DataFrame, pages: pl.DataFrame) -> Counts:
    """The pages that show a paying ad or only house ads, and how many of the logs' views those kinds would get."""
    shown = allocations.drop("views").join(pages.select("page", "views"), on="page", maintain_order="left")
    paid, house = (shown.filter((pl.col("served_as") == "house") == is_house) for is_house in (False, True))
    counts = {"pages": paid["page"].n_unique(), "house_pages": shown["page"].n_unique() - paid["page"].n_unique()}
    if pages["views"].count():
        for name, rows in (("views", paid), ("house_views", house)):
            counts[name] = round((rows["share"] * rows["views"]).to_numpy().sum())
    return Counts(Counter({f"allocated.{name}": count for name, count in counts.items()}))


def _traffic(earlier: Traffic, observed: Observed, pages: pl.Series, day: date) -> tuple[Traffic, SiteForecast | None]:
    """The logs with those of earlier runs. Should these be older logs, the forecast is still for the latest days."""
    if not any(shard.hours.height for shard in observed.views):
        return earlier, None
    traffic = with_earlier(
        traffic_of([_folded(shard, pages) for shard in observed.views], observed.clock, day), earlier
    )
    return traffic, SiteForecast.fit(traffic.hourly_views)


def _folded(views: LoggedViews, pages: pl.Series) -> LoggedViews:
    """The addresses that were set aside count as one page of their section, such as `/shop/*`."""
    is_known = views.pages["page"].is_in(pages.implode())
    others = views.pages.filter(~is_known).with_columns(section_of(pl.col("page")) + "*").explode("day", "views")
    others = others.group_by("page", "day").sum().group_by("page").agg("day", "views")
    return views._replace(pages=pl.concat([views.pages.filter(is_known), others]))


def _forecast(site: SiteForecast, daily_views: pl.DataFrame, offered: Offered, history: History) -> Forecast:
    pages = offered.pages["page"]
    with_offers = pages.gather(offered.offers["page_row"].unique())
    return Forecast(
        site, *page_forecast(daily_views, pages), new_pages_served(history.served, daily_views, with_offers)
    )


def _bids(ads: pl.DataFrame, history: History, day: date) -> pl.DataFrame:
    """The days of the served plan are priced at its bids, and all others at today's."""
    now = [ads.select("ad_id", pl.lit(since).alias("since"), "bid", "bid_type") for since in (date(1, 1, 1), day)]
    return pl.concat([*now, history.bids.filter(pl.col("since") < day).drop_nulls("bid")]).sort("since")


def _campaigns(plan: Plan, offered: Offered, day: date) -> pl.DataFrame:
    """A row for each ad with a goal or a cap."""
    excluded, planned = ad_exclusion(day), pl.col("planned").cast(pl.Float64).round().cast(pl.Int64)
    is_live = excluded.is_null() | (excluded == "not_started")
    lacking = pl.col("impression_goal") - pl.col("delivered") - pl.when(is_live).then(planned).otherwise(0)
    is_short = lacking > (1 - _ON_COURSE) * pl.col("impression_goal")
    has_pages = np.bincount(offered.offers["ad_row"], minlength=len(plan.ads)) > 0
    statuses = {
        "complete": (pl.col("remaining") == 0) & (LIMIT > 0),
        "paused": excluded == "paused",
        "ended": excluded == "ended",
        "capped": excluded == "capped",
        "no_logs": planned.is_null(),
        "no_pages": ~pl.lit(pl.Series(has_pages)),
        "short": HAS_GOAL & is_short,
        "not_started": excluded == "not_started",
        "outranked": pl.col("views") == 0,
    }
    status = pl.coalesce(*(pl.when(holds).then(pl.lit(name)) for name, holds in statuses.items()), pl.lit("on_course"))
    return plan.ads.select(
        "ad_id",
        "start",
        "end",
        goal=pl.col("impression_goal").replace(0, None),
        cap="max_impressions",
        delivered="delivered",
        remaining="remaining",
        today=(pl.col("views").cast(pl.Float64) * pl.col("rate")).round().cast(pl.Int64),
        planned=pl.when(is_live).then(planned).otherwise(0),
        shortfall=pl.when(HAS_GOAL & is_short & (pl.col("remaining") > 0)).then(lacking).otherwise(0),
        days=pl.col("days").cast(pl.Int64),
        until=pl.col("until").cast(pl.Date),
        delivery_rate="rate",
        status=status,
    ).drop_nulls("remaining")


def _findings(
    plan: Plan, campaigns: pl.DataFrame, forecast: Forecast | None, results: pl.DataFrame, day: date
) -> dict[str, Any]:
    live = campaigns.filter(~pl.col("status").is_in(["paused", "ended", "capped"]))
    latest = results.filter(pl.col("date").is_between(day - timedelta(days=7), day))
    sums = {name: latest[name].to_numpy() for name in ("impressions", "clicks", "revenue")}
    return {
        "forecast": forecast
        and {
            "views": float(forecast.site.total(day, 1)),
            "logged_days": round(forecast.site.logged_days, 2),
            "by_weekday": forecast.site.knows_weekdays,
            "on_new_pages": round(float(forecast.new.sum()), 4),
            "new_pages_served": round(forecast.new_pages_served, 4),
        },
        "campaigns": live.drop("start", "end", "until").to_dicts(),
        "more_clicks": round(plan.more_clicks, 4),
        "sold_by_cpm": plan.ads.filter(ad_exclusion(day).is_null(), pl.col("bid") > 0, bid_type="cpm").height,
        "results": {"period": [str(latest["date"].min()), str(latest["date"].max())]}
        | {name: round(np.nansum(values).item(), 2) for name, values in sums.items()}
        if latest.height
        else None,
    }


def _notes(
    plan: Plan, campaigns: pl.DataFrame, delivered: pl.DataFrame, observed: Observed, history: History, day: date
) -> Iterator[str]:
    running = campaigns.filter(~pl.col("status").is_in(["paused", "ended", "capped", "complete"]))
    if ads := _listed(running.filter(pl.col("goal") > pl.col("cap"))):
        yield f"These ads have a goal above their cap, and stop at the cap: {ads}. Correct one of the two."
    sponsored = plan.allocations.filter(served_as="sponsorship").filter(pl.col("page").is_duplicated())
    if ads := _listed(sponsored.unique("ad_id")):
        yield f"These sponsorships have pages in common, whose views they share equally: {ads}."
    unpaced = running.filter(status="no_logs")
    if ads := _listed(unpaced.drop_nulls("cap")):
        yield f"With no logs nothing can be paced, so ads with a cap get no share: {ads}. Use `admatch run`."
    if ads := _listed(unpaced.filter(pl.col("cap").is_null())):
        yield f"With no logs nothing can be paced, so ads with a goal compete by score: {ads}. Use `admatch run`."
    before = delivered.filter(pl.col("date") < day)
    if before.is_empty() and (ads := _listed(running.filter(pl.col("start") < day, pl.col("status") != "no_logs"))):
        yield (
            f"Nothing is known of what was delivered before {day}, so these ads are paced from nothing, though they "
            f"have started: {ads}. If they have run, give --clicks a report with a date column."
        )
    is_dated = any(shard.hours.height or shard.days.height for shard in (*observed.counted, *observed.counted_in_logs))
    if observed.counted and not is_dated and running.height and history.served:
        yield "The --clicks report has no dates, so what was planned counts as delivered. Add a date column to it."
    never_counted = campaigns.join(before.filter(source="counted"), on="ad_id", how="anti")
    if ads := _listed(never_counted.filter(pl.col("delivery_rate") > _FAR_MORE, pl.col("delivered") > 0)):
        yield (
            f"Other ads have far more impressions than the logs' views explain, so the same is assumed for {ads}, "
            "of which nothing was counted. Check that the logs are whole, or add these ads to the --clicks report."
        )
    if is_dated:
        counted = before.filter(pl.col("date") >= day - timedelta(days=7), source="counted")
        missed = before.join(counted, on="date", how="semi").join(counted, on=["date", "ad_id"], how="anti")
        missed = missed.group_by("ad_id").agg(pl.sum("impressions")).filter(pl.col("impressions") >= _UNCOUNTED)
        if ads := _listed(running.join(missed, on="ad_id", how="semi")):
            yield f"Nothing was counted lately for {ads}, so the plan stands as delivered. Are they being served?"


def _listed(ads: pl.DataFrame) -> str:
    ids = ads["ad_id"].sort()
    return ", ".join(ids[:_NAMED]) + (f" and {len(ids) - _NAMED:,} more" if len(ids) > _NAMED else "")
