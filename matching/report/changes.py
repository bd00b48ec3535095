"""What differs from the run that this one replaces."""

from typing import Any

import polars as pl

from matching.errors import InputError
from matching.exports.html_pages import LISTED_ROWS, Listing
from matching.report.actions import ad_titles, paid_coverage
from matching.report.site import ReportedSite, short_ads
from matching.serving.tables import served_shares
from matching.storage.runs import StoredRun

_PAIR = ["page", "ad_id"]
_NAMED_ADS = 10


def changes(site: ReportedSite, previous: StoredRun | None) -> dict[str, Any] | None:
    """None if there is nothing to compare with. A damaged earlier run must not stop the one that would mend it."""
    if previous is None or not previous.has("assignments"):
        return None
    try:
        before = _ads_of_pages(previous.frame("assignments", _PAIR), served_shares(previous))
        earlier_pages, earlier_ads = previous.frame("pages", ["page"]), short_ads(previous)
    except (InputError, pl.exceptions.PolarsError):
        return None
    counts, now = previous.manifest["counts"], _ads_of_pages(site.ranked, site.served)
    running, ran = (ads.filter(pl.col("barred").is_null()).sort("ad_id") for ads in (site.ads, earlier_ads))
    new_pages = site.pages.filter(pl.col("page") != "").join(earlier_pages, on="page", how="anti")
    started, stopped = (a.join(b, "ad_id", "anti", maintain_order="left") for a, b in ((running, ran), (ran, running)))
    return {
        "manifest": previous.manifest,
        "whole": counts.get("pageviews", counts["pages"]),
        "covered": paid_coverage(counts) if site.has_logs == ("pageviews" in counts) else None,
        "started_ads": Listing.of(started, _NAMED_ADS),
        "stopped_ads": Listing.of(stopped, _NAMED_ADS),
        "titles": dict(earlier_ads.select("ad_id", "ad_title").iter_rows()) | ad_titles(site),
        "new_pages": new_pages.height,
        "new_with_ads": new_pages.join(now, on="page", how="semi").height,
        "gone": before.join(site.pages, on="page", how="anti")["page"].n_unique(),
        **_page_changes(site.pages.join(earlier_pages, "page", "semi", maintain_order="left"), before, now),
    }


def _ads_of_pages(ranked: pl.DataFrame, served: pl.DataFrame) -> pl.DataFrame:
    """(page, ad_id, leads) of the ads that are ranked or have a share. The one that leads has most views."""
    leads = pl.col("share") > 0.5
    return pl.concat(
        [served.select(*_PAIR, leads=leads), ranked.join(served, on=_PAIR, how="anti").select(*_PAIR, leads=False)]
    )


def _page_changes(pages: pl.DataFrame, before: pl.DataFrame, now: pl.DataFrame) -> dict[str, Any]:
    pairs = now.join(before, on=_PAIR, how="full", coalesce=True, suffix="_before")
    leads, led = pl.col("leads"), pl.col("leads_before")
    differences = pairs.filter(leads.ne_missing(led), leads | led.is_null() | leads.is_null())
    ad = pl.col("ad_id")
    by_page = differences.sort("ad_id").group_by("page")
    changed = pages.join(
        by_page.agg(gained=ad.filter(led.is_null()), lost=ad.filter(leads.is_null()), leader=ad.filter(leads).first()),
        on="page",
        maintain_order="left",
    ).with_columns(emptied=~pl.col("page").is_in(now["page"].implode()))
    public = changed.filter("public").sort(~pl.col("emptied"), maintain_order=True)
    return {
        # The total counts every page, though only public ones are named.
        "pages": Listing(public.head(LISTED_ROWS).to_dicts(), changed.height),
        **{kind: (changed[kind].list.len() > 0).sum() for kind in ("gained", "lost")},
        "emptied": changed["emptied"].sum(),
    }
