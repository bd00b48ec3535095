"""What the ads earned, where their predicted click rates came from, and how well such rates have held."""

from typing import Any

import polars as pl

from matching.exports.html_pages import Listing
from matching.report.site import ReportedSite
from matching.report.summary import model_verdict
from matching.serving.performance import Performance, pacing
from matching.serving.tables import rows_where

_MOST_CAMPAIGNS, _UNRATED_ADS = 200, 10


def campaign_results(site: ReportedSite, results: Performance) -> dict[str, Any]:
    """An ad that has left the ads file keeps its results, under its id."""
    ads = results.by_ad().join(
        site.ads.select("ad_id", "ad_title", "advertiser"), "ad_id", "left", maintain_order="left"
    )
    return {
        "ads": Listing.of(ads, _MOST_CAMPAIGNS),
        "paced": pacing(site.run).rows_by_key("ad_id", named=True, unique=True),
        "days": results.by_day().to_dicts(),
    }


def click_rates(site: ReportedSite) -> dict[str, Any] | None:
    if not (sources := site.run.manifest["counts"].get("ctr_sources")):
        return None
    is_guessed = pl.col("ctr_source").is_in(["overall", "similar_ads"])
    guessed = rows_where(site.run, "assignments", is_guessed, ["ad_id", "ctr_source"])
    unrated = guessed.group_by("ad_id").agg(pages=pl.len().cast(pl.Int64)).sort(-pl.col("pages"), "ad_id")
    learnt = site.run.manifest["findings"].get("clicks", {})
    return {
        "sources": sorted(sources.items(), key=lambda source: -source[1]),
        "unrated_ads": Listing.of(site.with_ads(unrated), _UNRATED_ADS),
        "calibration": [_group(**group) for group in learnt.get("calibration", [])],
        "by_model": "pages" in learnt.get("serves", []),
        "verdict": model_verdict(site.run.manifest),
    }


def _group(impressions: int, predicted: float, clicks: int) -> dict[str, Any]:
    """Chance alone keeps 19 groups in 20 within two standard deviations of what was predicted."""
    gap = clicks - predicted
    reading = "within chance" if gap**2 <= 4 * max(predicted, 1) else "too low" if gap > 0 else "too high"
    rates = {"predicted": predicted / impressions, "observed": clicks / impressions}
    return {"impressions": impressions, "clicks": clicks, "reading": reading, **rates}
