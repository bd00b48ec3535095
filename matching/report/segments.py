"""The segments: their size, their reading, and their ads."""

import polars as pl

from matching.report.site import Listing, ReportedSite
from matching.serving.tables import labels_hiding, rows_where

_MOST_SEGMENTS = 30
_EXAMPLES = 3


def segments(site: ReportedSite) -> Listing | None:
    """Rows of the segments table, with typical `pages`, and the `ads` that suit the segment anywhere."""
    if not site.run.has("segments"):
        return None
    table = site.run.frame("segments").sort(-pl.col("users"), "segment")
    top_pages = table.select("segment", page="top_pages").explode("page")
    typical = site.titled(top_pages)
    private = top_pages.join(site.public_pages, on="page", how="anti")["page"]
    listing = Listing.of(labels_hiding(table, private), _MOST_SEGMENTS)
    ads = _ads_for_anywhere(site)
    for row in listing.rows:
        own = pl.col("segment") == row["segment"]
        row["pages"] = typical.filter(own)["page"].head(_EXAMPLES).to_list()
        row["ads"] = [] if ads is None else ads.filter(own).head(_EXAMPLES).to_dicts()
    return listing


def _ads_for_anywhere(site: ReportedSite) -> pl.DataFrame | None:
    if not site.run.has("segment_assignments"):
        return None
    columns = ["segment", "page", "rank", "ad_id"]
    return site.with_ads(rows_where(site.run, "segment_assignments", pl.col("page").is_null(), columns).sort("rank"))
