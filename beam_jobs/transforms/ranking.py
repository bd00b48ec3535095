"""Ranking ads on classified pages, and planning their delivery."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import apache_beam as beam

from beam_jobs.job import Job
from beam_jobs.runners.staging import by_reference
from beam_jobs.transforms.clicks import Audience, CountAdEvents, LearnRates
from beam_jobs.transforms.delivery import PlanDelivery
from beam_jobs.transforms.shuffle import Packed, as_shard
from beam_jobs.transforms.steps import Step
from matching.bandits.state import State
from matching.content.model import ContentModel
from matching.content.pages import ClassifiedPages
from matching.ranking.exclusions import today
from matching.ranking.inputs import AdInputs
from matching.ranking.ranker import Ranker
from matching.steps.content import prepare_ranker, rank_pages, with_bandit
from matching.steps.delivery import offered_on


class Ranked(NamedTuple):
    ranker: beam.PCollection
    """The one `Ranker`."""
    candidates: beam.PCollection
    """(shard number, the `Shard`s of its candidates and its unassigned pages), in a run with logs."""
    step_counts: list[beam.PCollection]


class RankAds(beam.PTransform):
    """`Classified.pages` → `Ranked`. Writes ads, ad_categories, ctr, assignments, unassigned and allocations.

    A run with logs gives its `audience`, and `offset`, which holds the logs' offset from UTC in minutes.
    """

    def __init__(
        self,
        job: Job,
        inputs: AdInputs,
        model: beam.PCollection,
        offset: beam.PCollection | None = None,
        audience: Audience | None = None,
    ) -> None:
        super().__init__()
        self._job, self._inputs, self._model, self._offset = job, inputs, model, offset
        self._audience = audience

    def expand(self, pages: beam.PCollection) -> Ranked:
        job, has_logs = self._job, self._offset is not None
        offsets = [] if self._offset is None else beam.pvalue.AsList(self._offset)
        ready = self._model | Step("Describing ads", job, _prepare, job, self._inputs, offsets)
        rated, step_counts = by_reference(job, ready.main, Ranker), [ready.step_counts]
        counted = events = None
        if self._audience:
            events = pages | CountAdEvents(job, self._inputs, rated, self._audience)
            step_counts += events.step_counts
        if self._inputs.learns_rates:
            learnt = pages | LearnRates(job, self._inputs, rated, self._audience, events)
            rated, step_counts = by_reference(job, learnt.ranker, Ranker), [*step_counts, *learnt.step_counts]
            counted = learnt.counted
        if self._inputs.bandit is not None:
            informed = rated | Step("Reading the bandit's state", job, _with_bandit, job, self._inputs.bandit)
            rated, step_counts = by_reference(job, informed.main, Ranker), [*step_counts, informed.step_counts]
        ranker = beam.pvalue.AsSingleton(rated)
        ranked = pages | Step("Ranking ads", job, _rank, job, ranker, has_logs, outputs=["offered"])
        views = self._audience and self._audience.sessions.logged_views
        planned = rated | PlanDelivery(job, self._inputs, ranked.offered, views, counted, events, self._offset)
        step_counts += [ranked.step_counts, planned]
        return Ranked(rated, ranked.main, step_counts)


def _prepare(model: ContentModel, job: Job, inputs: AdInputs, offsets: Sequence[int | None]) -> Iterator[Any]:
    day = inputs.settings.date or today(inputs.timezone, *offsets)
    yield from prepare_ranker(job.pending, model, inputs, day)


def _with_bandit(ranker: Ranker, job: Job, state: State) -> Iterator[Any]:
    yield from with_bandit(job.pending, ranker, state, job.seed)


def _rank(shard: tuple[int, Packed[ClassifiedPages]], job: Job, ranker: Ranker, has_logs: bool) -> Iterator[Any]:
    number, pages = shard[0], shard[1].open()
    ranking, counts = rank_pages(job.pending, number, ranker, pages)
    yield counts
    if has_logs:
        yield number, (as_shard(job, number, ranking.candidates), as_shard(job, number, ranking.unassigned))
    yield beam.pvalue.TaggedOutput("offered", Packed(job, offered_on(ranker, pages, ranking)))
