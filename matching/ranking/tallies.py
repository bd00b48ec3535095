"""What a run tells its user about pages, ads and click rates."""

from collections import Counter

import polars as pl

from matching.ranking.delivery import IS_CAMPAIGN
from matching.ranking.inputs import AdInputs
from matching.ranking.pctr import Rates
from matching.ranking.ranker import Assigned, Ranker
from matching.ranking.rules import ad_bar
from matching.storage.tally import Tally


def page_tally(pages: pl.DataFrame) -> Tally:
    counts = Counter(pages=pages.height, pages_with_text=int(pages["has_text"].sum()))
    if pages["views"].is_not_null().any():
        counts["views_with_text"] = int(pages.filter("has_text")["views"].sum())
        counts["pages_with_context"] = pages["context"].count()
    return Tally(counts)


def catalogue_tally(ranker: Ranker, inputs: AdInputs, has_logs: bool) -> Tally:
    ads = inputs.ads.with_columns(ad_bar(ranker.day))
    running = ads.filter(pl.col("barred").is_null())
    tally = Tally(Counter(ads=ads.height, running_ads=running.height), findings={"date": ranker.day.isoformat()})
    tally.notes.update(inputs.notes)
    tally.counts.update(f"barred_ads.{reason}" for reason in ads["barred"].drop_nulls())
    if ads["bid"].is_not_null().any() and len(blank := running.filter(pl.col("bid").is_null())["ad_id"]):
        tally.counts["blank_bids"] = len(blank)
        tally.notes.add(
            f"A blank bid counts as the lowest bid. Running ads with none: {len(blank):,}, such as {blank[0]}."
        )
    if not has_logs and running.filter(IS_CAMPAIGN).height:
        tally.notes.add("Impression goals and caps are planned from page views, which `admatch run` reads from logs.")
    fallback = ads.filter(pl.col("ad_id").eq_missing(ranker.settings.fallback_ad)).drop_nulls("barred")
    for ad_id, reason in fallback.select("ad_id", "barred").rows():
        tally.notes.add(f"The fallback ad {ad_id} goes on no page: it is {reason.replace('_', ' ')}.")
    if inputs.ctr is not None and isinstance(ranker.rates, Rates):
        for_segments = int(inputs.ctr.drop_nulls("segment")["rows"].sum())
        tally.counts["ctr_rows"] = int(inputs.ctr["rows"].sum()) - for_segments
        tally.counts["ctr_segment_rows"] = for_segments
        tally.counts["ctr_joined"] = ranker.rates.rows_joined_anywhere()
        if repeated := int((inputs.ctr["rows"] > 1).sum()):
            tally.notes.add(
                f"Where the CTR file has several rows for one rate ({repeated:,} times), their mean is used."
            )
    return tally


def assignment_tally(ranker: Ranker, pages: pl.DataFrame, assigned: Assigned) -> Tally:
    """For one shard of pages."""
    assignments, unassigned = assigned
    best = assignments.filter(pl.col("rank") == 1)
    counts = Counter(assigned_pages=best.height, fallback_pages=int(best["fallback"].sum()))
    counts.update(f"unassigned.{reason}" for reason in unassigned["reason"])
    if pages["views"].is_not_null().any():
        counts["views_with_ad"] = int(pages.join(best, on="page", how="semi")["views"].sum())
        counts["views_with_fallback"] = int(pages.join(best.filter("fallback"), on="page", how="semi")["views"].sum())
    if isinstance(ranker.rates, Rates):
        counts["ctr_joined"] = ranker.rates.rows_joined_on(pages["page"])
    if ranker.exploration is not None:
        counts.update(places=assignments.height, exploring_places=int(assignments["exploring"].sum()))
    if ranker.rates is not None:
        counts.update({f"ctr_sources.{name}": n for name, n in assignments["ctr_source"].value_counts().rows()})
    return Tally(counts)
