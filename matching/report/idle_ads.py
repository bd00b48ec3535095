"""Running ads that are on no page, and why."""

import numpy as np
import polars as pl

from matching.ranking.exclusions import PAGE_EXCLUSIONS
from matching.ranking.stored import classify_again, load_ranker
from matching.ranking.top_k import best_ads
from matching.report.site import LISTED_ROWS, Listing, ReportedSite
from matching.serving.tables import rows_where

JUDGED_PAGES = 1_000  # describing a page again costs as much as it did in the run
_CAUSES = {"ad_id": pl.String, "outranked": pl.UInt32, "barred_on": pl.UInt32, "rule": pl.String}


def idle_ads(site: ReportedSite) -> Listing:
    """Each has the pages where it was `outranked`, those where it is relevant but `barred_on`, and the usual `rule`."""
    tables = filter(site.run.has, ["assignments", "allocations"])
    placed = pl.concat(part.unique() for table in tables for part in site.run.parts(table, ["ad_id"]))
    idle = site.ads.filter(pl.col("barred").is_null()).join(placed, on="ad_id", how="anti")
    competed = pl.col("ad_id").is_in(idle["ad_id"].implode()) & ~pl.col("fallback")
    losses = rows_where(site.run, "candidates", competed, ["ad_id", "fallback"]).group_by("ad_id").len("outranked")
    listed = idle.join(losses, on="ad_id", how="left").sort("outranked", "ad_id").head(LISTED_ROWS)
    causes = _judged_again(site, listed.filter(pl.col("outranked").is_null()))
    listed = listed.join(causes, on="ad_id", how="left", suffix="_again", maintain_order="left").with_columns(
        outranked=pl.coalesce("outranked", "outranked_again", 0), barred_on=pl.col("barred_on").fill_null(0)
    )
    return Listing(listed.sort("outranked", "barred_on", "ad_id").to_dicts(), idle.height)


def _judged_again(site: ReportedSite, ads: pl.DataFrame) -> pl.DataFrame:
    """An ad that was no page's candidate may be irrelevant, barred, or behind many more relevant ads."""
    if ads.is_empty():
        return pl.DataFrame(schema=_CAUSES)
    on_topic = pl.col("category").cast(pl.String).is_in(ads["ad_category"].cast(pl.String).implode()).fill_null(False)
    judged = site.pages.sort(~on_topic, maintain_order=True).head(JUDGED_PAGES).select("page", "outcome")
    stored = rows_where(site.run, "pages", pl.col("page").is_in(judged["page"].implode())).join(judged, on="page")
    ranker = load_ranker(site.run)
    pages = classify_again(ranker.model, stored)
    ad_rows = np.flatnonzero(ranker.ads["ad_id"].is_in(ads["ad_id"].implode()))
    pairs = best_ads(pages.descriptions, ranker.described_ads[ad_rows], len(ad_rows), ranker.relevance)
    pairs = pairs.filter(pages.descriptions.enough_text[pairs["page_row"].to_numpy()])
    page_rows, ad_rows = pairs["page_row"].to_numpy(), ad_rows[pairs["ad_row"].to_numpy()]
    relevant = pl.DataFrame(
        {
            "ad_id": ranker.ads["ad_id"].gather(ad_rows),
            "outcome": pages.frame["outcome"].gather(page_rows),
            "rule": ranker.eligibility(pages).exclusions(page_rows, ad_rows, ranker.day),
        }
    )
    rule = pl.when(pl.col("outcome").is_in(PAGE_EXCLUSIONS)).then("outcome").otherwise("rule")
    return relevant.group_by("ad_id").agg(
        outranked=rule.null_count(), barred_on=rule.count(), rule=rule.drop_nulls().mode().min()
    )
