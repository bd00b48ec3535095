"""Where the assignments' click rates came from."""

from typing import Any

import polars as pl

from matching.publish.report.site import Listing, Site, rows_where

_UNRATED_ADS = 10


def click_rates(site: Site) -> dict[str, Any] | None:
    if not (sources := site.run.manifest["counts"].get("ctr_sources")):
        return None
    guessed = rows_where(site.run, "assignments", ["ad_id", "ctr_source"], pl.col("ctr_source") == "overall")
    unrated = guessed.group_by("ad_id").agg(pages=pl.len().cast(pl.Int64)).sort(-pl.col("pages"), "ad_id")
    return {
        "sources": sorted(sources.items(), key=lambda source: -source[1]),
        "unrated_ads": Listing.of(site.with_ads(unrated), _UNRATED_ADS),
    }
