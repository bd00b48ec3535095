"""The steps that give a ranker its learnt click rates. Each writes its part of the run."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import polars as pl

from matching.ctr.click_counting import (
    all_pairs,
    count_pairs,
    counts_table,
    narrowed,
    possible_pairs,
    sample_impressions,
)
from matching.ctr.click_joining import Catalogue, Totals
from matching.ranking.inputs import AdInputs
from matching.ranking.ranker import Ranker
from matching.ranking.stored import save_learnt_rates
from matching.steps.learning import Learner, saved_model_rates
from matching.storage.counts import Counts
from matching.storage.pending_runs import PendingRun
from matching.storage.runs import StoredRun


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


def with_learnt_rates(
    pending: PendingRun,
    learner: Learner,
    pairs: Sequence[pl.DataFrame],
    sample: pl.DataFrame,
    relevance: list[pl.DataFrame],
) -> tuple[Ranker, Counts]:
    """From what `count_clicks` and `sampled_relevance` gave for each part. Writes click_rates."""
    possible, left_out = possible_pairs(all_pairs(pairs), learner.catalogue)
    del pairs  # the fits need the room
    rates, learnt = learner.learn(possible, sample, pl.concat(relevance))
    assert rates.counted is not None
    written = pending.write_table("click_rates", 0, rates.counted.nodes), save_learnt_rates(pending, rates)
    return replace(learner.ranker, rates=rates), Counts.merge([left_out, learnt, *written])


def with_saved_model(
    pending: PendingRun, ranker: Ranker, inputs: AdInputs, pages: list[pl.DataFrame], audience: StoredRun | None
) -> tuple[Ranker, Counts]:
    rates = saved_model_rates(ranker, inputs, pages, audience)
    return replace(ranker, rates=rates), save_learnt_rates(pending, rates)
