"""The delivery plan: which share of each page's views goes to which ad, so that goals and caps are met.

A *campaign* is an ad with an `impression_goal` or `max_impressions`. A view shows one ad, so rivals never meet.
"""

from datetime import date
from typing import Any

import numpy as np
import polars as pl

from matching.content.pages import ClassifiedPages
from matching.delivery.allocation import Market, allocate
from matching.ranking.exclusions import ad_exclusion
from matching.ranking.offers import plan_offers
from matching.ranking.ranker import Ranker, Ranking

IS_CAMPAIGN = (pl.col("impression_goal").fill_null(0) > 0) | pl.col("max_impressions").is_not_null()


def offers(ranker: Ranker, pages: ClassifiedPages, ranking: Ranking) -> pl.DataFrame:
    """(page, views, ad_row, score) of what each viewed page could show: its campaigns, and its best other ad."""
    found = plan_offers(ranker, pages, ranking).join(pages.frame.select("page", "views"), on="page")
    found = found.filter(pl.col("views") > 0, ranker.running()[found["ad_row"].to_numpy()])
    is_campaign = ranker.ads.select(IS_CAMPAIGN).to_series().gather(found["ad_row"])
    others = found.filter(~is_campaign).sort(pl.col("priority") == "house", "rank", nulls_last=True)
    return pl.concat([found.filter(is_campaign), others.unique("page", keep="first")])[
        "page", "views", "ad_row", "score"
    ]


def plan_delivery(
    offered: pl.DataFrame, ads: pl.DataFrame, day: date, log_days: int
) -> tuple[pl.DataFrame, dict[str, Any]]:
    """`allocations`, and how each running campaign fares.

    The forecast is that each day brings a page the views of an average day of the logs. A campaign with an end is
    spread evenly from its start, or else from `day`, to its end; one with none, over as many days as the logs have.
    """
    flight = (pl.col("end") - pl.col("start").fill_null(day)).dt.total_days() + 1
    ads = ads.with_row_index("ad_row").with_columns(days=pl.when(IS_CAMPAIGN).then(flight).fill_null(log_days))
    campaigns = ads.filter(IS_CAMPAIGN, ad_exclusion(day).is_null()).with_row_index("campaign")
    planned = _views_taken(offered, campaigns, log_days).join(ads.select("ad_row", "ad_id", "days"), on="ad_row")
    allocations = (
        planned.select(
            "page",
            "ad_id",
            share=(pl.col("taken") / pl.col("views")).clip(0, 1),
            impressions=pl.col("taken") * pl.col("days") / log_days,
            days="days",
            score="score",
        )
        .filter(pl.col("share") > 1e-9)
        .sort("page", -pl.col("share"), "ad_id")
    )
    totals = allocations.group_by("ad_id").agg(planned=pl.col("impressions").sum().round().cast(pl.Int64))
    outcomes = campaigns.join(totals, on="ad_id", how="left", maintain_order="left").select(
        "ad_id", "days", goal="impression_goal", cap="max_impressions", planned=pl.col("planned").fill_null(0)
    )
    shortfall = (pl.col("goal").fill_null(0) - pl.col("planned")).clip(0)
    return allocations, {"log_days": log_days, "campaigns": outcomes.with_columns(shortfall=shortfall).to_dicts()}


def _views_taken(offered: pl.DataFrame, campaigns: pl.DataFrame, log_days: int) -> pl.DataFrame:
    """The offers, with how many of the page's logged views each has `taken`."""
    # In one order whatever the sharding, since the solver's choice among equally good plans follows the order.
    offered = offered.sort("page", "ad_row").with_columns(number=pl.col("page").rle_id())
    offered = offered.join(campaigns.select("ad_row", "campaign"), on="ad_row", how="left", maintain_order="left")
    pairs, others = offered.drop_nulls("campaign"), offered.filter(pl.col("campaign").is_null())
    views = offered.unique("number", maintain_order=True)["views"].to_numpy()
    otherwise = np.zeros(len(views))
    otherwise[others["number"]] = others["score"]
    page, pace = pairs["number"].to_numpy().astype(np.intp), log_days / campaigns["days"]
    taken = allocate(
        Market(
            page,
            pairs["campaign"].to_numpy().astype(np.intp),
            pairs["score"].to_numpy() - otherwise[page],
            views,
            goals=(campaigns["impression_goal"] * pace).fill_null(0).to_numpy(),
            caps=(campaigns["max_impressions"] * pace).fill_null(np.inf).to_numpy(),
        )
    )
    left = views - np.bincount(page, taken, len(views)).astype(float)
    return pl.concat([pairs.with_columns(taken=taken), others.with_columns(taken=left[others["number"]])])
