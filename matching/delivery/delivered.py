"""What each ad has had so far, day by day: as counted where it was, and else as planned."""

from datetime import date, timedelta
from typing import NamedTuple

import numpy as np
import polars as pl

from matching.delivery.forecast import SiteForecast

DELIVERED = pl.Schema(
    {"date": pl.Date, "ad_id": pl.String, "impressions": pl.Int64, "source": pl.String}
    | {"views": pl.Float64, "expected": pl.Float64}
)
"""`views` are those that the ad's shares came to. Where the logs showed them, `expected` is what they would have been,
had each page had its forecast part of the day's views."""
KEPT_DAYS = 400  # for ads with no goal or cap
_DAY = ["date", "ad_id"]
_MEMORY, _LEARNT_DAYS = 0.7, 14
_PRIOR_VIEWS = 300  # with so many of its own, an ad's rate is half its own and half that of all campaigns


class ServedPlan(NamedTuple):
    """The plan of the run before, which was served until this run."""

    shares: pl.DataFrame
    """page, ad_id, share, views, and the dates `since` and `until` between which they held."""
    day: date
    site_views: float
    """The forecast for `day`."""
    new_pages_served: float
    """As that run found it."""


def delivered_before(
    day: date,
    earlier: pl.DataFrame,
    served: ServedPlan | None,
    results: pl.DataFrame,
    site: SiteForecast | None,
    daily_views: pl.DataFrame,
    paced: pl.Series,
) -> pl.DataFrame:
    """The `delivered` table without the plan for `day`. `paced` are the ids of the ads with a goal or a cap."""
    is_planned = pl.col("source") == "planned"
    settled = earlier.filter(pl.col("date") < min(day, served.day if served else day)).group_by(_DAY)
    plans = settled.agg(
        pl.sum("views"),
        expected=pl.when(pl.col("expected").count() > 0).then(pl.sum("expected")),
        rate=(pl.col("impressions") / pl.col("views")).filter(is_planned, pl.col("views") > 0).first(),
    )
    if served is not None:
        plans = pl.concat([plans, _served_days(served, day, site, daily_views)], how="diagonal")

    # A report leaves out an ad that had nothing on a day, but also one that it is not about.
    spans = results.group_by("ad_id").agg(first=pl.min("date"), last=pl.max("date"))
    silent = (
        plans.join(results, on=_DAY, how="anti")
        .join(spans, on="ad_id")
        .filter(pl.col("date").is_between("first", "last"))
    )
    silent = silent.join(results.group_by("date").agg(pl.max("covered")), on="date").with_columns(impressions=0)
    counts = pl.concat(
        [table.select(*_DAY, pl.col("impressions").cast(pl.Int64), "covered") for table in (results, silent)]
    )
    days = plans.join(counts, on=_DAY, how="full", coalesce=True).with_columns(pl.col("views").fill_null(0))

    def part(share: pl.Expr) -> pl.Expr:
        return pl.col("views", "expected") * share

    covered = pl.col("covered").fill_null(0)
    counted = days.drop_nulls("impressions").select(
        *_DAY, "impressions", pl.lit("counted").alias("source"), part(covered)
    )
    rates = delivery_rates(pl.concat([counted, days.select(*_DAY, part(1 - covered))], how="diagonal"), paced, day)
    days = days.join(rates, on="ad_id", how="left")
    rate = pl.col("shown") * pl.when(pl.col("expected").is_null()).then("reach").otherwise(1)
    whole = pl.col("views") * pl.coalesce("rate", rate, 1)
    rest = pl.when(pl.col("covered").is_null()).then((whole - pl.col("impressions").fill_null(0)).clip(0))
    planned = days.filter(covered < 0.999, pl.col("views") > 0).select(
        *_DAY,
        rest.otherwise(whole * (1 - covered)).round().alias("impressions"),
        pl.lit("planned").alias("source"),
        part(1 - covered),
    )
    delivered = pl.concat([counted.cast(DELIVERED), planned.cast(DELIVERED)])
    is_kept = pl.col("ad_id").is_in(paced.implode()) | (pl.col("date") > day - timedelta(days=KEPT_DAYS))
    return delivered.filter(is_kept).sort(*_DAY, "source")


def _served_days(served: ServedPlan, day: date, site: SiteForecast | None, daily_views: pl.DataFrame) -> pl.DataFrame:
    """(date, ad_id, views, expected) for each day on which the plan was served, however many nights were missed."""
    shares = served.shares.sort("ad_id", "page")
    ads = shares.group_by("ad_id", maintain_order=True).agg(pl.min("since"), pl.max("until"))
    number = shares["ad_id"].rle_id().to_numpy()
    ads = ads.with_columns(part=np.bincount(number, (shares["share"] * shares["views"]).to_numpy()) / served.site_views)
    last = pl.min_horizontal("until", day - timedelta(days=1), served.day + timedelta(days=KEPT_DAYS))
    days = ads.select("ad_id", "part", date=pl.date_ranges("since", last)).explode("date").drop_nulls("date")
    days = days.with_columns(site=site.on(days["date"]) if site else pl.lit(served.site_views))

    found = [pl.DataFrame(schema={"date": pl.Date, "ad_id": pl.String, "real_part": pl.Float64})]
    for (when,), views in daily_views.filter(pl.col("date").is_between(served.day, day, "left")).group_by("date"):
        seen = shares.join(views, on="page", how="left", suffix="_seen", maintain_order="left")["views_seen"].fill_null(
            0
        )
        parts = np.bincount(number, (shares["share"] * seen).to_numpy()) / int(views["views"].sum())
        found.append(ads.select(pl.lit(when).alias("date"), "ad_id", real_part=pl.Series(parts)))
    return days.join(pl.concat(found), on=_DAY, how="left").select(
        *_DAY,
        views=pl.col("site") * pl.coalesce("real_part", "part"),
        expected=pl.when(pl.col("real_part").is_not_null()).then(pl.col("site") * pl.col("part")),
    )


def new_pages_served(served: ServedPlan | None, daily_views: pl.DataFrame, offered: pl.Series) -> float:
    """Of the views of pages that were new to the logs, the share that the served plan had ads for.

    It has them for pages that were listed before anybody saw them, and for those that `admatch update` added.
    """
    if served is None:
        return 1.0
    seen = daily_views.filter(pl.col("date") < served.day)["page"]
    page = pl.col("page")
    new = daily_views.filter(pl.col("date") >= served.day, page.is_in(offered.implode()), ~page.is_in(seen.implode()))
    with_ads = new.filter(page.is_in(served.shares["page"].implode()))
    return (int(with_ads["views"].sum()) + 20 * served.new_pages_served) / (int(new["views"].sum()) + 20)


def delivery_rates(delivered: pl.DataFrame, paced: pl.Series, day: date) -> pl.DataFrame:
    """(ad_id, shown, reach) of the `paced` ads. Their product is the share of planned impressions that really happens.

    `reach` is how much of the forecast the ad's pages brought, and `shown` how many of those views were counted.
    """
    age = (day - pl.col("date")).dt.total_days()
    days = delivered.filter(pl.col("ad_id").is_in(paced.implode()), age.is_between(1, _LEARNT_DAYS))
    days = days.with_columns(weight=_MEMORY ** (age - 1)).sort(*_DAY, "source")

    def ratio(rows: pl.DataFrame, real: str, planned: str) -> np.ndarray:
        ads = rows["ad_id"].cast(pl.Enum(paced)).to_physical().to_numpy()
        got, due = (np.bincount(ads, (rows[name] * rows["weight"]).to_numpy(), len(paced)) for name in (real, planned))
        common = (got.sum() + 10) / (due.sum() + 10)
        return (got + _PRIOR_VIEWS * common) / (due + _PRIOR_VIEWS)

    counted = days.filter(pl.col("source") == "counted", pl.col("views") > 0)
    # A day on which serving or counting broke down says nothing of the next.
    of_day = pl.col("impressions").sum().over("date") / pl.col("views").sum().over("date")
    usual = np.median([1, *counted.select("date", of_day).unique("date")["impressions"]])
    shown = ratio(counted.filter(of_day >= usual / 2), "impressions", "views")
    reach = ratio(days.drop_nulls("expected"), "views", "expected")
    return pl.DataFrame({"ad_id": paced, "shown": shown.clip(0.1, 10), "reach": reach.clip(0.2, 2)})


def with_plan(delivered: pl.DataFrame, planned: pl.DataFrame, day: date) -> pl.DataFrame:
    """With the (ad_id, impressions, views) planned for `day`, less what has been counted of it already."""
    counted = delivered.filter(date=day).select("ad_id", counted="impressions")
    rest = (pl.col("impressions").round() - pl.col("counted").fill_null(0)).clip(0)
    rows = planned.join(counted, on="ad_id", how="left").with_columns(
        date=day, impressions=rest, source=pl.lit("planned"), expected=None
    )
    return pl.concat([delivered, rows.select(DELIVERED.names()).cast(DELIVERED)]).sort(*_DAY, "source")
