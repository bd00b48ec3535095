"""Giving a ranker the click rates that its run's clicks, or its saved model, come to."""

from dataclasses import dataclass
from typing import Any

import polars as pl

from matching.content.pages import ClassifiedPages, category_table
from matching.ctr.audience import browsing_of, check_users, with_segments
from matching.ctr.click_joining import Catalogue, Totals
from matching.ctr.counted_rates import CountedRates, calibration_of_counts
from matching.ctr.model_selection import MIN_EARLIER_CLICKS, MIN_LATER_CLICKS, Contest, has_enough
from matching.ctr.pair_scoring import USES, LearntRates, ModelRates
from matching.errors import InputError
from matching.ranking.inputs import AdInputs
from matching.ranking.ranker import Ranker
from matching.ranking.relevance import pair_relevance
from matching.storage.counts import Counts
from matching.storage.runs import StoredRun

_PAIR = ["page_row", "ad_row"]


def catalogue_of(ranker: Ranker, pages: list[pl.DataFrame], sites: tuple[str, ...]) -> Catalogue:
    """`pages` are the shards of (page, url, category)."""
    return Catalogue(pl.concat(pages).drop("url").sort("page"), _described_ads(ranker)["ad_id", "ad_category"], sites)


def saved_model_rates(
    ranker: Ranker, inputs: AdInputs, pages: list[pl.DataFrame], audience: StoredRun | None
) -> LearntRates:
    assert inputs.ctr_model is not None
    segments = pl.DataFrame() if audience is None else audience.frame("segments", ["segment", "users"])
    known = pl.concat(pages).sort("page"), _described_ads(ranker), segments
    return LearntRates(None, dict.fromkeys(USES, ModelRates.of_saved(inputs.ctr_model, *known, ranker.day)))


def sampled_relevance(
    ranker: Ranker, pages: ClassifiedPages, sample: pl.DataFrame, catalogue: Catalogue
) -> pl.DataFrame:
    """(page_row, ad_row, relevance) of the sample's pairs on one shard of pages."""
    here = pages.frame.select("page").with_row_index("here")
    pairs = catalogue.named(sample.select(_PAIR).unique()).join(here, on="page")
    found = pair_relevance(pages.descriptions, ranker.described_ads, pairs["here"], pairs["ad_row"], ranker.relevance)
    return pairs.select(*_PAIR, found["relevance"])


@dataclass(frozen=True, eq=False)
class Learner:
    ranker: Ranker
    inputs: AdInputs
    catalogue: Catalogue
    totals: Totals
    audience: StoredRun | None
    """The run so far, with the tables of users, if it has logs."""
    seed: int

    def learn(self, pairs: pl.DataFrame, sample: pl.DataFrame, relevance: pl.DataFrame) -> tuple[LearntRates, Counts]:
        """From `all_pairs`, and the rows of `sample_impressions` and `sampled_relevance` in any order."""
        wanted, counts = self.ranker.settings.click_model, Counts()
        if (files := self.inputs.clicks) and (wanted == "lookalike" or not files.key_fingerprint) and wanted != "none":
            note = check_users(sample, self.audience, files.path, needed=wanted == "lookalike")
            counts.notes.update([note] if note else [])
        models: dict[str, ModelRates] = {}
        findings: dict[str, Any] = {}
        if wanted != "none" and has_enough(sample, self.totals):
            sample = with_segments(sample.join(relevance, on=_PAIR, how="left"), self.audience)
            browsing = browsing_of(sample, self.audience) if wanted == "lookalike" and self.audience else None
            contest = Contest(wanted, self.catalogue, _described_ads(self.ranker), self.totals, browsing, self.seed)
            try:
                models, findings = contest.hold(sample, pairs)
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


def _described_ads(ranker: Ranker) -> pl.DataFrame:
    """What click rates may depend on of each ad, in the order of the ranker's."""
    topics = category_table(ranker.model, ranker.ads[["ad_id"]], ranker.described_ads).filter(rank=1)
    ads = ranker.ads.select("ad_id", "advertiser", "bid", "bid_type")
    return ads.join(topics.select("ad_id", ad_category="category"), on="ad_id", how="left", maintain_order="left")
