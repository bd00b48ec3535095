"""Ranking ads on classified pages."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import apache_beam as beam

from beam_jobs.job import Job
from beam_jobs.transforms.steps import Step
from matching.content.model import ContentModel
from matching.ranking.classified import ClassifiedPages, category_table
from matching.ranking.inputs import AdInputs
from matching.ranking.ranker import Ranker
from matching.ranking.rules import ad_bar, today
from matching.ranking.tallies import assignment_tally, catalogue_tally


class Ranked(NamedTuple):
    ranker: beam.PCollection
    """The one `Ranker`."""
    tallies: list[beam.PCollection]


class RankAds(beam.PTransform):
    """`Classified.pages` → `Ranked`. Writes `ads`, `ad_categories`, `ctr`, `assignments` and `unassigned`.

    `offset` holds the log's own offset from UTC in minutes, if it has one.
    """

    def __init__(
        self, job: Job, inputs: AdInputs, model: beam.PCollection, offset: beam.PCollection | None = None
    ) -> None:
        super().__init__()
        self._job, self._inputs, self._model, self._offset = job, inputs, model, offset

    def expand(self, pages: beam.PCollection) -> Ranked:
        job = self._job
        offsets = [] if self._offset is None else beam.pvalue.AsList(self._offset)
        ready = self._model | Step("Describing ads", job, _prepare, job, self._inputs, offsets)
        ranked = pages | Step("Ranking ads", job, _rank, job, beam.pvalue.AsSingleton(ready.main))
        return Ranked(ready.main, [ready.tallies, ranked.tallies])


def _prepare(model: ContentModel, job: Job, inputs: AdInputs, offsets: Sequence[int | None]) -> Iterator[Any]:
    ranker = Ranker.of(model, inputs, inputs.settings.date or today(inputs.timezone, *offsets))
    yield job.draft.write_table("ads", 0, inputs.ads.with_columns(ad_bar(ranker.day)))
    yield job.draft.write_table("ad_categories", 0, category_table(model, ranker.ads[["ad_id"]], ranker.described_ads))
    if inputs.ctr is not None:
        yield job.draft.write_table("ctr", 0, inputs.ctr)
    yield catalogue_tally(ranker, inputs)
    yield ranker


def _rank(shard: tuple[int, ClassifiedPages], job: Job, ranker: Ranker) -> Iterator[Any]:
    number, pages = shard
    assigned = ranker.assign(pages)
    yield job.draft.write_table("assignments", number, assigned.assignments)
    yield job.draft.write_table("unassigned", number, assigned.unassigned)
    yield assignment_tally(ranker, pages.frame, assigned)
