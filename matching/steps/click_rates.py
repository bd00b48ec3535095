"""The steps that give a ranker the click rates that its run's clicks, or its saved model, come to."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import polars as pl

from matching.content.pages import ClassifiedPages, category_table
from matching.ctr.audience import SampledUsers, browsing_of, check_users, with_segments
from matching.ctr.click_counts import (
    Catalogue,
    Totals,
    all_pairs,
    count_pairs,
    counts_table,
    narrowed,
    possible_pairs,
    sample_impressions,
)
from matching.ctr.model_selection import MIN_EARLIER_CLICKS, MIN_LATER_CLICKS, ModelSelection, has_enough
from matching.ctr.pair_scoring import USES, LearntRates, ModelRates
from matching.ctr.slots import level_slots
from matching.ctr.smoothing import CountedRates, calibration_of_counts
from matching.errors import InputError
from matching.ranking.bids import check_comparable
from matching.ranking.inputs import AdInputs
from matching.ranking.ranker import Ranker
from matching.ranking.relevance import pair_relevance
from matching.ranking.stored import save_learnt_rates
from matching.storage.counts import Counts
from matching.storage.pending_runs import PendingRun

_PAIR = ["page_row", "ad_row"]


def catalogue_of(ranker: Ranker, pages: list[pl.DataFrame], sites: tuple[str, ...]) -> Catalogue:
    """`pages` are the shards of (page, url, category)."""
    return Catalogue(pl.concat(pages).drop("url").sort("page"), _described_ads(ranker)["ad_id", "ad_category"], sites)


class CountedClicks(NamedTuple):
    pairs: pl.DataFrame
    sample: pl.DataFrame
    counts: Counts


def count_clicks(
    pending: PendingRun, part: int, rows: pl.DataFrame, catalogue: Catalogue, totals: Totals, seed: int
) -> CountedClicks:
    """From all the joined rows of some pages. Writes click_counts."""
    pairs = count_pairs(rows, totals)
    written = pending.write_table("click_counts", part, counts_table(pairs, catalogue))
    return CountedClicks(narrowed(pairs), sample_impressions(rows, totals, seed), written)


def sampled_relevance(
    ranker: Ranker, pages: ClassifiedPages, sample: pl.DataFrame, catalogue: Catalogue
) -> pl.DataFrame:
    """(page_row, ad_row, relevance) of the sample's pairs on one shard of pages."""
    here = pages.frame.select("page").with_row_index("here")
    pairs = catalogue.named(sample.select(_PAIR).unique()).join(here, on="page")
    found = pair_relevance(pages.descriptions, ranker.described_ads, pairs["here"], pairs["ad_row"], ranker.relevance)
    return pairs.select(*_PAIR, found["relevance"])


@dataclass(frozen=True, eq=False)
class RateLearning:
    ranker: Ranker
    inputs: AdInputs
    catalogue: Catalogue
    totals: Totals
    users: SampledUsers | None
    """If the run has logs."""
    seed: int

    def learn(self, pairs: pl.DataFrame, sample: pl.DataFrame, relevance: pl.DataFrame) -> tuple[LearntRates, Counts]:
        """From `all_pairs`, and the rows of `sample_impressions` and `sampled_relevance` in any order."""
        wanted, counts = self.ranker.settings.click_model, Counts()
        if (files := self.inputs.clicks) and (wanted == "lookalike" or not files.key_fingerprint) and wanted != "none":
            note = check_users(sample, self.users, files.path, needed=wanted == "lookalike")
            counts.notes.update([note] if note else [])
        models: dict[str, ModelRates] = {}
        findings: dict[str, Any] = {}
        if wanted != "none" and has_enough(sample, self.totals):
            sample = with_segments(sample.join(relevance, on=_PAIR, how="left"), self.users)
            browsing = browsing_of(sample, self.users) if wanted == "lookalike" and self.users else None
            selection = ModelSelection(
                wanted, self.catalogue, _described_ads(self.ranker), self.totals, browsing, self.seed
            )
            try:
                models, findings = selection.select(sample, pairs)
            except InputError as cause:
                counts.notes.add(f"No model could be trained, so the counts give the rates. Of {cause}")
        elif wanted not in ("auto", "none"):
            counts.notes.add(
                f"No {wanted} model was tried. It takes a row with a time for each impression, {MIN_EARLIER_CLICKS} "
                f"clicks to learn from, and {MIN_LATER_CLICKS} in the latest fifth."
            )
        if "calibration" not in findings:
            findings["calibration"] = calibration_of_counts(pairs, self.catalogue, self.seed)
        counts.findings["clicks"] = findings
        return LearntRates(CountedRates.fit(pairs, self.catalogue), models), counts


def with_learnt_rates(
    pending: PendingRun,
    learning: RateLearning,
    pairs: Sequence[pl.DataFrame],
    sample: pl.DataFrame,
    relevance: list[pl.DataFrame],
) -> tuple[Ranker, Counts]:
    """From what `count_clicks` and `sampled_relevance` gave for each part. Writes click_rates."""
    joined, sample, of_slots = level_slots(all_pairs(pairs), sample)
    possible, left_out = possible_pairs(joined, learning.catalogue)
    del pairs, joined  # the fits need the room
    rates, learnt = learning.learn(possible, sample, pl.concat(relevance))
    assert rates.counted is not None
    written = pending.write_table("click_rates", 0, rates.counted.nodes), save_learnt_rates(pending, rates)
    return replace(learning.ranker, rates=rates), Counts.merge([Counts(notes=of_slots), left_out, learnt, *written])


def check_needs_no_rates(ranker: Ranker) -> None:
    """For a run whose rates were to come from its logs, once those have proved to hold no impression."""
    check_comparable(ranker.ads, ranker.day)
    if (name := ranker.settings.click_model) not in ("auto", "none"):
        raise InputError(
            f"--click-model {name} learns from clicks, and the logs hold none of the snippet's counts. "
            "Add --clicks, or --impression-url and --click-url."
        )


def with_saved_model(
    pending: PendingRun, ranker: Ranker, inputs: AdInputs, pages: list[pl.DataFrame], segments: pl.DataFrame | None
) -> tuple[Ranker, Counts]:
    """`pages` are the shards of (page, url, category), and `segments` is (segment, users) if the run has logs."""
    assert inputs.ctr_model is not None
    known = pl.concat(pages).sort("page"), _described_ads(ranker), pl.DataFrame() if segments is None else segments
    rates = LearntRates(None, dict.fromkeys(USES, ModelRates.of_saved(inputs.ctr_model, *known, ranker.day)))
    return replace(ranker, rates=rates), save_learnt_rates(pending, rates)


def _described_ads(ranker: Ranker) -> pl.DataFrame:
    """What click rates may depend on of each ad, in the order of the ranker's."""
    categories = category_table(ranker.model, ranker.ads[["ad_id"]], ranker.described_ads).filter(rank=1)
    ads = ranker.ads.select("ad_id", "advertiser", "bid", "bid_type")
    return ads.join(categories.select("ad_id", ad_category="category"), on="ad_id", how="left", maintain_order="left")
