"""What differs from the run that this one replaces."""

from typing import Any

import polars as pl

from matching.errors import InputError
from matching.report.site import HAS_RELEVANT_AD, Listing, ReportedSite, first_ads, short_ads
from matching.storage.runs import StoredRun

_NOW, _BEFORE = pl.col("first_ad"), pl.col("earlier_ad")
_CHANGE = (
    pl.when(pl.col("was_there").is_null())
    .then(pl.lit("new"))
    .when(_NOW.eq_missing(_BEFORE))
    .then(None)
    .when(_BEFORE.is_null())
    .then(pl.lit("gained"))
    .when(_NOW.is_null())
    .then(pl.lit("lost"))
    .otherwise(pl.lit("swapped"))
)


def changes(site: ReportedSite, previous: StoredRun | None) -> dict[str, Any] | None:
    """None if there is nothing to compare with. A damaged earlier run must not stop the one that would mend it."""
    if previous is None or not previous.has("assignments"):
        return None
    try:
        earlier = first_ads(previous)
        earlier_pages = previous.frame("pages", ["page", "views"])
        earlier_ads = short_ads(previous)
    except (InputError, pl.exceptions.PolarsError):
        return None
    weights = earlier_pages.select("page", weight=pl.col("views").fill_null(1))
    covered = weights.join(earlier.filter(HAS_RELEVANT_AD), on="page", how="semi")
    running, ran = (ads.filter(pl.col("barred").is_null()) for ads in (site.ads, earlier_ads))
    before = earlier_pages.select("page", was_there=True).join(earlier, on="page", how="left")
    return {
        "manifest": previous.manifest,
        "same_measure": site.has_logs == ("pageviews" in previous.manifest["counts"]),
        "whole": weights["weight"].sum(),
        "covered": {"weight": covered["weight"].sum(), "pages": covered.height},
        "started_ads": Listing.of(running.join(ran, on="ad_id", how="anti").sort("ad_id")),
        "stopped_ads": Listing.of(ran.join(running, on="ad_id", how="anti").sort("ad_id")),
        "ad_titles": dict(site.ads.select("ad_id", "ad_title").iter_rows()),
        "earlier_titles": dict(earlier_ads.select("ad_id", "ad_title").iter_rows()),
        **_page_changes(site, before.select("page", "was_there", earlier_ad="first_ad")),
    }


def _page_changes(site: ReportedSite, earlier: pl.DataFrame) -> dict[str, Any]:
    compared = site.pages.join(earlier, on="page", how="left", maintain_order="left")
    changed = compared.with_columns(change=_CHANGE).drop_nulls("change")
    by_kind = {kind: changed.filter(change=kind) for kind in ("new", "gained", "lost", "swapped")}
    return {
        "new_with_ads": by_kind["new"]["first_ad"].count(),
        "gone": earlier["earlier_ad"].count() - compared["earlier_ad"].count(),
        # Each list's total is its figure, though only public pages are named.
        "pages": {
            kind: Listing(Listing.of(pages.filter("public")).rows, pages.height) for kind, pages in by_kind.items()
        },
    }
