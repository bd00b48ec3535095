"""The steps that give a ranker its learnt click rates. Each writes its part of the run."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import polars as pl

from matching.clicks.counting import (
    all_pairs,
    count_pairs,
    counts_table,
    narrowed,
    possible_pairs,
    sample_impressions,
)
from matching.clicks.joining import Catalogue, Totals
from matching.ranking.inputs import AdInputs
from matching.ranking.learning import Learner, saved_model_rates
from matching.ranking.ranker import Ranker
from matching.ranking.stored import save_learnt_rates
from matching.storage.drafts import Draft
from matching.storage.runs import StoredRun
from matching.storage.tally import Tally


class CountedClicks(NamedTuple):
    pairs: pl.DataFrame
    sample: pl.DataFrame
    tally: Tally


def count_clicks(
    draft: Draft, part: int, rows: pl.DataFrame, catalogue: Catalogue, totals: Totals, seed: int
) -> CountedClicks:
    """From all the joined rows of some pages. Writes click_counts."""
    pairs = count_pairs(rows, totals)
    written = draft.write_table("click_counts", part, counts_table(pairs, catalogue))
    return CountedClicks(narrowed(pairs), sample_impressions(rows, totals, seed), written)


def with_learnt_rates(
    draft: Draft, learner: Learner, pairs: Sequence[pl.DataFrame], sample: pl.DataFrame, relevance: list[pl.DataFrame]
) -> tuple[Ranker, Tally]:
    """From what `count_clicks` and `sampled_relevance` gave for each part. Writes click_rates."""
    possible, left_out = possible_pairs(all_pairs(pairs), learner.catalogue)
    del pairs  # the fits need the room
    rates, learnt = learner.learn(possible, sample, pl.concat(relevance))
    assert rates.counted is not None
    written = draft.write_table("click_rates", 0, rates.counted.nodes), save_learnt_rates(draft, rates)
    return replace(learner.ranker, rates=rates), Tally.merge([left_out, learnt, *written])


def with_saved_model(
    draft: Draft, ranker: Ranker, inputs: AdInputs, pages: list[pl.DataFrame], audience: StoredRun | None
) -> tuple[Ranker, Tally]:
    rates = saved_model_rates(ranker, inputs, pages, audience)
    return replace(ranker, rates=rates), save_learnt_rates(draft, rates)
