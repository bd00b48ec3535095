"""How each ad of a finished run fares: where it is served, what holds it back, and what to do about that."""

from collections.abc import Sequence
from datetime import date
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from matching.ranking.bids import VALUE, counted_relevance, filled_bids
from matching.ranking.reach import exclusions_in_target
from matching.ranking.relevance import pair_relevance
from matching.ranking.stored import check_ranks_ads, classify_again, load_ranker, relevance_settings
from matching.ranking.targeting import IS_TARGETED
from matching.serving.holdups import Holdup, holdup_of
from matching.serving.tables import rows_where, served_shares
from matching.storage.runs import StoredRun

JUDGED_PAGES = 1_000  # describing a page again costs as much as it did in the run
_JUDGED_PAIRS = 40_000
_PRIVATE = ("restricted", "too_few_users")
_OF_CAMPAIGN = {
    **dict.fromkeys(("delivered", "today", "planned", "shortfall", "days"), pl.Int64),
    "delivery_rate": pl.Float64,
    "status": pl.String,
}
_AD, _VIEWS = pl.col("ad_id"), pl.col("views")


def ad_standings(
    run: StoredRun, ad_ids: Sequence[str] | None = None, nameable: pl.Series | None = None
) -> pl.DataFrame:
    """A row for each ad, or each of these: its columns of `ads`, and

    pages, views            where `allocations` serves it, and its views in a day; null in a run with no logs
    ranked_pages            where `assignments` has it, for further slots
    delivered, today, planned, shortfall, days, delivery_rate, status      from `campaigns`, with a goal or a cap
    offered_pages           where it is a candidate, or served
    lost_pages, lost_views  of those, where it gets no share; and the views on all of them that go to other ads
    rival, rival_served_as, rival_pages     the ad that takes most of those views, as what, and on how many pages
    winning_bid             the least with which it would take a page from an ad that has no goal or cap
    exclusion, excluded_pages       the commonest that keeps it off a page in its target or relevant to it
    cause, why, next_step   the `Holdup`; null if nothing holds it back
    needs_attention         it is meant to run, and gets no views or will miss its goal

    `why` names no private page, and none that is missing from `nameable`, if that is given.
    """
    check_ranks_ads(run)
    catalogue = run.frame("ads")
    ads = catalogue if ad_ids is None else catalogue.filter(_AD.is_in(ad_ids))
    served = served_shares(run)
    is_asked = _AD.is_in(ads["ad_id"].implode())
    own = served.filter(is_asked).group_by("ad_id").agg(pages=pl.len(), views=(pl.col("share") * _VIEWS).sum())
    ranked = rows_where(run, "assignments", is_asked, ["ad_id"]).group_by("ad_id").len("ranked_pages")
    campaigns = (
        run.frame("campaigns") if run.has("campaigns") else pl.DataFrame(schema={"ad_id": pl.String, **_OF_CAMPAIGN})
    )
    for more in (own, ranked, campaigns.select("ad_id", *_OF_CAMPAIGN), _rivals(run, catalogue, is_asked, served)):
        ads = ads.join(more, on="ad_id", how="left", maintain_order="left")
    ads = ads.with_columns(
        pl.col("pages", "ranked_pages", "offered_pages", "lost_pages").fill_null(0),
        views=pl.when("pageviews" in run.manifest["counts"]).then(_VIEWS.fill_null(0)),
    )
    by_relevance = ~IS_TARGETED & (pl.col("priority") != "house")
    unoffered = ads.filter(by_relevance, pl.col("barred").is_null(), offered_pages=0)["ad_id"]
    judged, counts = _judged_again(run, unoffered, nameable), run.manifest["counts"]
    titles = dict(catalogue.select("ad_id", "title").rows())
    rows = []
    for ad in ads.with_columns(is_targeted=IS_TARGETED).iter_rows(named=True):
        excluded = exclusions_in_target(counts, ad["ad_id"]) or judged.get(ad["ad_id"], _UNJUDGED).exclusions
        exclusion, excluded_pages = next(iter(excluded.items()), (None, 0))
        facts = ad | judged.get(ad["ad_id"], _UNJUDGED)._asdict()
        facts |= {"exclusion": exclusion, "excluded_pages": excluded_pages, "rival_title": titles.get(ad["rival"])}
        holdup = holdup_of(facts | {"target_size": counts.get("in_target", {}).get(ad["ad_id"], 0)})
        rows.append((exclusion, excluded_pages, *(holdup or [None] * len(Holdup._fields))))
    schema = {"exclusion": pl.String, "excluded_pages": pl.Int64, **dict.fromkeys(Holdup._fields, pl.String)}
    is_idle = pl.col("barred").is_null() & (pl.col("pages") == 0) & pl.col("status").ne_missing("complete")
    needs_attention = (is_idle & (pl.col("priority") != "house")) | pl.col("status").is_in(["short", "no_pages"])
    return ads.hstack(pl.DataFrame(rows, schema, orient="row")).with_columns(
        needs_attention=needs_attention.fill_null(False)
    )


def _rivals(run: StoredRun, catalogue: pl.DataFrame, is_asked: pl.Expr, served: pl.DataFrame) -> pl.DataFrame:
    """For each ad that is offered anywhere, what goes to other ads there. On a page, the one with most counts."""
    bids = filled_bids(catalogue, date.fromisoformat(run.manifest["findings"]["date"]))
    floor = relevance_settings(run).floor
    bids = bids.select("ad_id", "bid", "bid_type", floor=IS_TARGETED * float(floor))
    by_share = served.sort("page", -pl.col("share"), "ad_id").with_columns(place=pl.int_range(pl.len()).over("page"))
    leaders = by_share.select("page", "place", rival="ad_id", rival_served_as="served_as", rival_score="score")
    pages = by_share.group_by("page").agg(_VIEWS.first().fill_null(1), filled=pl.col("share").sum())
    own = by_share.filter(is_asked).select("page", "ad_id", "share", "place")
    parts = []
    # Where the fallback ad is offered as a house ad, it does not compete, and no bid would win it the page.
    competes = ~pl.col("fallback") | _AD.is_in(catalogue.filter(priority="house")["ad_id"].implode())
    for part in run.batches("candidates", ["page", "ad_id", "relevance", "pctr", "fallback"]):
        in_part = pl.col("page").is_in(part["page"].unique().implode())
        offered = (
            part.filter(is_asked, competes)
            .unique(["page", "ad_id"])
            .join(own.filter(in_part), ["page", "ad_id"], "full", coalesce=True)
        )
        offered = offered.with_columns(pl.col("share").fill_null(0), place=pl.col("place").eq_missing(0).cast(pl.Int64))
        offered = offered.join(leaders.filter(in_part, pl.col("place") < 2), ["page", "place"], "left")
        offered = offered.join(pages.filter(in_part), "page", "left").join(bids, "ad_id")
        is_lost = (pl.col("share") == 0) & pl.col("rival").is_not_null()
        score = counted_relevance(pl.col("floor")) * VALUE
        winning_bid = pl.col("bid") * pl.col("rival_score") / score
        parts.append(
            offered.group_by("ad_id", "rival", "rival_served_as").agg(
                offered_pages=pl.len(),
                lost_pages=is_lost.sum(),
                lost_views=((pl.col("filled") - pl.col("share")) * _VIEWS).sum(),
                winning_bid=winning_bid.filter(
                    is_lost, pl.col("rival_served_as") == "open", winning_bid >= pl.col("bid"), score > 0
                ).min(),
            )
        )
    sums, least = pl.col("offered_pages", "lost_pages", "lost_views").sum(), pl.col("winning_bid").min()
    by_rival = pl.concat(parts).group_by("ad_id", "rival", "rival_served_as").agg(sums, least)
    # House ads take only what nobody wanted, so they are no rivals.
    is_rival = pl.col("rival_served_as") != "house"
    by_rival = by_rival.with_columns(pl.col("lost_views") * is_rival.fill_null(False))
    by_rival = by_rival.sort(
        -pl.col("lost_views").round(6), -pl.col("offered_pages").cast(pl.Int64), "rival", "rival_served_as"
    )
    return by_rival.group_by("ad_id").agg(
        sums,
        least,
        pl.col("rival", "rival_served_as").filter(is_rival).first(),
        rival_pages=pl.col("offered_pages").filter(is_rival).first(),
    )


class _Judged(NamedTuple):
    """Of an ad that was no page's candidate."""

    exclusions: dict[str, int]
    """On the pages where it is relevant, the commonest first."""
    relevant_pages: int = 0
    closest_page: str | None = None
    closest_relevance: float = 0
    floor: float = 0


_UNJUDGED = _Judged({})


def _judged_again(run: StoredRun, ad_ids: pl.Series, nameable: pl.Series | None) -> dict[str, _Judged]:
    """Such an ad may be irrelevant, excluded, or behind many more relevant ads. Its likeliest pages tell which."""
    if ad_ids.is_empty():
        return {}
    categories = run.frame("ad_categories").filter(_AD.is_in(ad_ids.implode()), rank=1)["category"].implode()
    listed = rows_where(run, "pages", pl.col("category").is_not_null(), ["page", "category", "views"])
    is_private = pl.col("reason").is_in(_PRIVATE) & pl.col("page").is_in(listed["page"].implode())
    listed = listed.join(rows_where(run, "unassigned", is_private, ["page", "reason"]), on="page", how="anti")
    listed = listed if nameable is None else listed.filter(pl.col("page").is_in(nameable.implode()))
    if listed.is_empty():
        return {}
    listed = listed.sort(~pl.col("category").is_in(categories).fill_null(False), -_VIEWS, "page").head(JUDGED_PAGES)
    ranker = load_ranker(run)
    pages = classify_again(
        ranker.model, rows_where(run, "pages", pl.col("page").is_in(listed["page"].implode())).sort("page")
    )
    pages = pages[np.flatnonzero(pages.descriptions.enough_text)]
    ads = np.flatnonzero(ranker.ads["ad_id"].is_in(ad_ids.implode()))
    likeness = ranker.described_ads[ads].meaning @ pages.descriptions.meaning.T
    nearest = np.argsort(-likeness, axis=1, kind="stable")[:, : max(_JUDGED_PAIRS // len(ads), 3)]
    pairs = pair_relevance(
        pages.descriptions, ranker.described_ads, nearest.ravel(), ads.repeat(nearest.shape[1]), ranker.relevance
    ).sort(-pl.col("relevance"), "page_row")
    relevant = pairs.filter(pl.col("relevance") >= ranker.least_relevance.gather(pairs["ad_row"]))
    relevant = relevant.with_columns(
        ranker.eligibility(pages).exclusions(relevant["page_row"], relevant["ad_row"], ranker.day)
    )
    found: dict[int, dict[Any, int]] = {}
    for ad, exclusion, count in (
        relevant.group_by("ad_row", "exclusion").len().sort("len", "exclusion", descending=True).rows()
    ):
        found.setdefault(ad, {})[exclusion] = count
    judged = {}
    for ad, page, relevance in pairs.unique("ad_row", keep="first").select("ad_row", "page_row", "relevance").rows():
        exclusions = found.get(ad, {})
        eligible = exclusions.pop(None, 0)
        judged[ranker.ads["ad_id"][ad]] = _Judged(
            exclusions, eligible, pages.frame["page"][page], relevance, ranker.least_relevance[ad]
        )
    return judged
