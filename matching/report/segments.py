"""The segments: their size, their reading, and their ads."""

import polars as pl

from matching.report.site import Listing, ReportedSite
from matching.serving.tables import labels_hiding

_MOST_SEGMENTS = 30
_EXAMPLES = 3


def segments(site: ReportedSite) -> Listing | None:
    """Rows of the segments table, with typical `pages`, and the `ads` that suit its reading best."""
    if not site.run.has("segments"):
        return None
    table = site.run.frame("segments").sort(-pl.col("users"), "segment")
    top_pages = table.select("segment", page="top_pages").explode("page")
    typical = site.titled(top_pages)
    private = top_pages.join(site.public_pages, on="page", how="anti")["page"]
    listing = Listing.of(labels_hiding(table, private), _MOST_SEGMENTS)
    ads = _ads_of_interest(site)
    for row in listing.rows:
        own = pl.col("segment") == row["segment"]
        row["pages"] = typical.filter(own)["page"].head(_EXAMPLES).to_list()
        row["ads"] = [] if ads is None else ads.filter(own).head(_EXAMPLES).to_dicts()
    return listing


def _ads_of_interest(site: ReportedSite) -> pl.DataFrame | None:
    if not site.run.has("segment_interests"):
        return None
    running = site.ads.filter(pl.col("barred").is_null())["ad_id"].implode()
    interests = site.run.frame("segment_interests", ["segment", "ad_id"]).filter(pl.col("ad_id").is_in(running))
    return site.with_ads(interests)
