"""What to act on: pages and topics that lack ads, ads that lack pages, and goals that will be missed."""

from typing import Any

import polars as pl

from matching.ranking.exclusions import is_utility_page
from matching.ranking.relevance_settings import RelevanceSettings
from matching.report.site import HAS_RELEVANT_AD, LISTED_ROWS, Listing, ReportedSite
from matching.serving.tables import rows_where

# Selling an ad on the subject would fill these pages. The others are kept clear on purpose, or have no known subject.
_UNSOLD = pl.col("outcome").is_in(["no_relevant_ad", "no_eligible_ad", "fallback"])
_WEIGHT = pl.col("weight").sum()


def coverage(site: ReportedSite) -> dict[str, Any]:
    outcomes = site.pages.group_by("outcome").agg(_WEIGHT, pages=pl.len())
    settings = site.run.manifest["settings"]
    covered = outcomes.filter(HAS_RELEVANT_AD).select(_WEIGHT, pl.sum("pages")).row(0, named=True)
    if served := site.run.manifest["counts"].get("allocated"):
        covered = {"weight": served.get("views", served["pages"]), "pages": served["pages"]}
    return {
        "outcomes": outcomes.sort(~HAS_RELEVANT_AD, -pl.col("weight"), "outcome").to_dicts(),
        "whole": outcomes.select(_WEIGHT, pl.sum("pages")).row(0, named=True),
        "covered": covered,
        "restricted": site.pages["restricted"].sum(),
        "floor": RelevanceSettings(*(settings[name] for name in ("scoring", "alpha", "beta", "min_relevance"))).floor,
    }


def with_details(site: ReportedSite, pages: pl.DataFrame) -> pl.DataFrame:
    """With the `detail` of why a page has no ad."""
    wanted = pl.col("page").is_in(pages["page"].implode())
    details = rows_where(site.run, "unassigned", wanted, ["page", "detail"])
    return pages.join(details, on="page", how="left", maintain_order="left")


def bare_pages(site: ReportedSite) -> Listing:
    bare = site.public_pages.filter(~HAS_RELEVANT_AD)
    return Listing(with_details(site, bare.head(LISTED_ROWS)).to_dicts(), bare.height)


def unsold_topics(site: ReportedSite) -> Listing:
    pages = site.public_pages.filter(~is_utility_page(site.public_pages["page"]))
    topics = (
        pages.drop_nulls("category")
        .group_by("category")
        .agg(
            _WEIGHT,
            unsold=pl.col("weight").filter(_UNSOLD).sum(),
            pages=_UNSOLD.sum(),
            example=pl.coalesce("title", "page").filter(_UNSOLD).first(),
        )
        .filter(pl.col("unsold") > 0)
        .join(_ads_by_topic(site), on="category", how="left")
    )
    return Listing.of(topics.with_columns(pl.col("ads").fill_null(0)).sort(-pl.col("unsold"), "category"))


def _ads_by_topic(site: ReportedSite) -> pl.DataFrame:
    """(category, ads): how many running ads are on a topic, or are placed on its pages for their relevance."""
    topics = site.pages.select("page", "category")
    placed = [
        part.filter(~pl.col("fallback")).join(topics, on="page").select("category", "ad_id").unique()
        for part in site.run.parts("assignments", ["page", "ad_id", "fallback"])
    ]
    running = site.ads.filter(pl.col("barred").is_null()).select(pl.col("ad_category").alias("category"), "ad_id")
    return pl.concat([running, *placed]).group_by("category").agg(ads=pl.col("ad_id").n_unique())


def stopped_ads(site: ReportedSite) -> Listing:
    return Listing.of(site.ads.drop_nulls("barred").sort("barred", "ad_id"))


def goals(site: ReportedSite) -> dict[str, Any] | None:
    delivery = site.run.manifest["findings"].get("delivery", {})
    if not (
        campaigns := [
            campaign
            for campaign in delivery.get("campaigns", [])
            if campaign["goal"] and campaign["planned"] is not None
        ]
    ):
        return None
    planned = site.with_ads(pl.DataFrame(campaigns, infer_schema_length=None))
    return {
        "campaigns": Listing.of(planned.sort(-pl.col("shortfall"), pl.col("planned") / pl.col("goal"), "ad_id")),
        "at_risk": (planned["shortfall"] > 0).sum(),
        "shortfall": planned["shortfall"].sum(),
        "log_days": delivery.get("log_days") or max(round(delivery["forecast"]["logged_days"]), 1),
    }
