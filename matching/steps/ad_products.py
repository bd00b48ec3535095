"""Writes what each ad is taken to sell, and tells the user which ads are in doubt and if their floors are raised."""

from collections import Counter

import polars as pl

from matching.content.ads import product_table
from matching.ranking.exclusions import ad_exclusion
from matching.ranking.ranker import BY_RELEVANCE, Ranker
from matching.storage.counts import Counts
from matching.storage.pending_runs import PendingRun

_NAMED_ADS = 5


def write_ad_products(pending: PendingRun, ranker: Ranker) -> Counts:
    """Only an ad that runs, and is placed by its relevance, is marked `unsure`."""
    assert ranker.described_ads.products is not None
    table = product_table(ranker.ads, ranker.described_ads.products, ranker.model.taxonomy)
    by_relevance = ranker.ads.select(ad_exclusion(ranker.day).is_null() & BY_RELEVANCE).to_series()
    table = table.with_columns(pl.col("unsure") & by_relevance)
    written = pending.write_table("ad_products", 0, table)
    if (highest := max(ranker.least_relevance.filter(by_relevance), default=0)) > ranker.relevance.floor:
        written.notes.add(
            f"Among so many ads, one is near almost any page by luck, so they need a relevance of up to {highest:g}. "
            "To fill more pages, set one floor for all with --min-relevance."
        )
    unsure = table.filter("unsure").sort("probability", "ad_id")
    if unsure.is_empty():
        return written
    examples = unsure.head(_NAMED_ADS).select("ad_id", "product").to_dicts()
    return Counts.merge([written, Counts(Counter(unsure_ads=len(unsure)), findings={"unsure_ads": examples})])
