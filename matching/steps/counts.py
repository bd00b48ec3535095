"""What a run tells its user about pages, ads and click rates."""

from collections import Counter

import polars as pl

from matching.ctr.back_off import Rates
from matching.ranking.exclusions import ad_exclusion
from matching.ranking.inputs import AdInputs
from matching.ranking.ranker import Ranker, Ranking
from matching.safety.risks import UNREAD
from matching.storage.counts import Counts

_OTHER_LANGUAGES = (
    "Brand safety reads English, German, French, Spanish, Italian, Portuguese, Dutch and Polish, so pages in other "
    "languages get house ads alone. For other ads, put their grim sections on the --blocklist and pass --allow unread."
)


def page_counts(pages: pl.DataFrame) -> Counts:
    counts = Counter(pages=pages.height, pages_with_text=int(pages["has_text"].sum()))
    if pages["views"].is_not_null().any():
        counts["views_with_text"] = int(pages.filter("has_text")["views"].sum())
        counts["pages_with_context"] = pages["context"].count()
    return Counts(counts)


def catalogue_counts(ranker: Ranker, inputs: AdInputs) -> Counts:
    ads = inputs.ads.with_columns(ad_exclusion(ranker.day))
    running = ads.filter(pl.col("barred").is_null())
    counts = Counts(Counter(ads=ads.height, running_ads=running.height), findings={"date": ranker.day.isoformat()})
    counts.notes.update(inputs.notes)
    counts.totals.update(f"barred_ads.{reason}" for reason in ads["barred"].drop_nulls())
    counts.totals.update(f"priorities.{name}" for name in running["priority"] if name != "standard")
    competing = running.filter(priority="standard")
    if competing["bid"].count() and len(blank := competing.filter(pl.col("bid").is_null())["ad_id"]):
        counts.totals["blank_bids"] = len(blank)
        counts.notes.add(
            f"A blank bid counts as the lowest bid. Running ads with none: {len(blank):,}, such as {blank[0]}. "
            "Give them a bid if they should compete on price."
        )
    fallback = ads.filter(pl.col("ad_id").eq_missing(ranker.settings.fallback_ad)).drop_nulls("barred")
    for ad_id, reason in fallback.select("ad_id", "barred").rows():
        counts.notes.add(
            f"The fallback ad {ad_id} goes on no page: it is {reason.replace('_', ' ')}. Name one that runs."
        )
    if inputs.ctr is not None and isinstance(ranker.rates, Rates):
        for_segments = int(inputs.ctr.drop_nulls("segment")["rows"].sum())
        counts.totals["ctr_rows"] = int(inputs.ctr["rows"].sum()) - for_segments
        counts.totals["ctr_segment_rows"] = for_segments
        counts.totals["ctr_joined"] = ranker.rates.rows_joined_anywhere()
        if repeated := int((inputs.ctr["rows"] > 1).sum()):
            counts.notes.add(
                f"Where the CTR file has several rows for one rate ({repeated:,} times), their mean is used."
            )
    return counts


def assignment_counts(ranker: Ranker, pages: pl.DataFrame, ranking: Ranking) -> Counts:
    """For one shard of pages."""
    assignments, unassigned = ranking.assignments, ranking.unassigned
    best = assignments.filter(pl.col("rank") == 1)
    counts = Counter(assigned_pages=best.height, fallback_pages=int(best["fallback"].sum()))
    counts.update(ranking.reach)
    counts.update(f"unassigned.{reason}" for reason in unassigned["reason"])
    if isinstance(ranker.rates, Rates):
        counts["ctr_joined"] = ranker.rates.rows_joined_on(pages["page"])
    if ranker.exploration is not None:
        counts.update(places=assignments.height, exploring_places=int(assignments["exploring"].sum()))
    if ranker.rates is not None:
        counts.update({f"ctr_sources.{name}": n for name, n in assignments["ctr_source"].value_counts().rows()})
    is_unread = UNREAD not in ranker.settings.allow and pages["risks"].list.contains(UNREAD).any()
    return Counts(counts, notes={_OTHER_LANGUAGES} if is_unread else set())
