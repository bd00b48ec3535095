"""The searchable table: the busiest pages, each with its ads and the reasons for them."""

from collections.abc import Iterator
from typing import Any

import polars as pl

from matching.report.coverage import with_details
from matching.report.site import ReportedSite
from matching.serving.tables import rows_where

ADS_PER_PAGE = 10
_MOST_PAGES = 10_000  # a browser stays quick to search
_RELATED_TOPIC = 0.5
_SIMILAR_MEANING = 0.3
_COLUMNS = [
    *("page", "rank", "ad_id", "score", "relevance", "sim_class", "sim_meaning"),
    *("pctr", "ctr_source", "bid", "bid_type", "category", "shared_words", "fallback"),
]


def pages_with_ads(site: ReportedSite) -> Iterator[dict[str, Any]]:
    """Rows of `ReportedSite.public_pages`, each with a `detail` and its `ads`."""
    pages = site.public_pages.head(_MOST_PAGES)
    wanted = pl.col("page").is_in(pages["page"].implode()) & (pl.col("rank") <= ADS_PER_PAGE)
    assignments = site.with_ads(rows_where(site.run, "assignments", wanted, _COLUMNS)).with_columns(
        same_topic=pl.col("category") == pl.col("ad_category").cast(pl.String),
        related_topic=pl.col("sim_class") >= _RELATED_TOPIC,
        similar_meaning=pl.col("sim_meaning") >= _SIMILAR_MEANING,
    )
    ads = assignments.sort("rank").group_by("page").agg(ads=pl.struct(pl.exclude("page")))
    return with_details(site, pages).join(ads, on="page", how="left", maintain_order="left").iter_rows(named=True)


def score_factors(site: ReportedSite) -> dict[str, bool]:
    """Which of the score's factors had any input, and so deserve a column."""
    return {
        "pctr": bool(site.run.manifest["counts"].get("ctr_sources")),
        "bid": site.run.frame("ads", ["bid"])["bid"].is_not_null().any(),
    }
