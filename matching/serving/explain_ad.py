"""`admatch explain --ad`: where one ad runs, how its goal stands, and what holds it back."""

from collections.abc import Iterator
from typing import Any

import polars as pl

from matching.ranking.targeting import TARGET_COLUMNS
from matching.serving.ad_standings import ad_standings
from matching.serving.holdups import delivery_rate_of
from matching.serving.tables import served_shares
from matching.serving.wording import counted, day, share
from matching.storage.runs import StoredRun

Line = tuple[str, str]
"""A label and a text. A line with no text is a heading."""

_PAGES_LISTED = 10
SERVED_AS = {
    "pin": "pinned by an override",
    "sponsorship": "a sponsorship",
    "paced": "paced to its goal or cap",
    "open": "the best ad with no goal or cap",
    "house": "a house ad, for what is left",
}


def about_ad(run: StoredRun, ad_id: str) -> Iterator[Line]:
    ad = ad_standings(run, [ad_id]).row(0, named=True)
    yield f"{named(ad)}, in the run for {day(run.manifest['findings']['date'])}", ""
    if ad["advertiser"]:
        yield "Advertiser", ad["advertiser"]
    yield from about_product(run, ad_id)
    yield "Sold as", terms_of(ad)
    if ad["accepts"]:
        yield "Accepts", ", ".join(ad["accepts"])
    if ad["impression_goal"] or ad["max_impressions"]:
        yield "Goal" if ad["impression_goal"] else "Cap", progress_of(ad)
        if ad["cause"] != "too_few_views" and (rate := delivery_rate_of(ad)):
            yield "Counted", rate
    yield from _where(run, ad)
    yield "What holds it back", ""
    if ad["cause"] is None:
        yield "Nothing", "It is on course." if ad["status"] else "It has a share of every page that it competes for."
        return
    yield "Why", ad["why"]
    yield "Next step", ad["next_step"]


def about_product(run: StoredRun, ad_id: str) -> Iterator[Line]:
    if not run.has("ad_products"):
        return
    ad = run.frame("ad_products").filter(ad_id=ad_id).row(0, named=True)
    text = f"{ad['product']} ({ad['probability']:.0%} sure)" if ad["product"] else "not known"
    if ad["unsure"]:
        text += f", or perhaps {ad['alternative']}" if ad["alternative"] else ""
        text += ". To settle it, write what the ad sells in its `category` cell."
    yield "Product", text


def named(ad: dict[str, Any]) -> str:
    return f'{ad["ad_id"]} "{ad["title"] or ad["description"][:60]}"'


def targets_of(ad: dict[str, Any]) -> str:
    """Empty for an ad that goes by relevance."""
    return "; ".join(f"{column} {', '.join(ad[column])}" for column in TARGET_COLUMNS if ad[column])


def how_served(allocation: dict[str, Any]) -> str:
    return SERVED_AS[allocation["served_as"]] + (f", until {day(allocation['until'])}" if allocation["until"] else "")


def terms_of(ad: dict[str, Any]) -> str:
    where = targets_of(ad) or ("for what is left" if ad["priority"] == "house" else "placed by relevance")
    terms = [ad["priority"], where]
    if ad["bid"] is not None:
        terms.append(f"bid {ad['bid']:g} " + ("per thousand impressions" if ad["bid_type"] == "cpm" else "a click"))
    terms += [f"{word} {day(ad[column])}" for word, column in (("from", "start"), ("until", "end")) if ad[column]]
    return "; ".join(terms)


def progress_of(ad: dict[str, Any]) -> str:
    text = counted(ad["impression_goal"] or ad["max_impressions"], "impression")
    if ad["impression_goal"] and ad["max_impressions"]:
        text += f", and at most {ad['max_impressions']:,}"
    if ad["delivered"] is not None:
        text += f": {ad['delivered']:,} delivered"
    if ad["planned"]:
        text += f", {ad['planned']:,} planned over {counted(ad['days'], 'day')}, {ad['today']:,} of them on the day"
    return text + (f"; {ad['shortfall']:,} short" if ad["shortfall"] else "")


def _where(run: StoredRun, ad: dict[str, Any]) -> Iterator[Line]:
    views = f", with {ad['views']:,.0f} views a day" if ad["views"] else ""
    yield f"Served on {counted(ad['pages'], 'page') if ad['pages'] else 'no page'}{views}", ""
    served = served_shares(run, pl.col("ad_id") == ad["ad_id"])
    served = served.sort(-pl.col("share") * pl.col("views").fill_null(1), "page")
    for row in served.head(_PAGES_LISTED).iter_rows(named=True):
        views = "" if row["views"] is None else f", of {row['views']:,.0f} views a day"
        yield share(row["share"], 1), f"{row['page']}{views}: {how_served(row)}"
    if served.height > _PAGES_LISTED:
        yield "And", f"{served.height - _PAGES_LISTED:,} more, which are in the run's allocations table"
    if ad["ranked_pages"]:
        yield "Ranked on", f"{counted(ad['ranked_pages'], 'page')} where it is among the best few ads, in assignments"
