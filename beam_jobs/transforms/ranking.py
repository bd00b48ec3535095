"""Making a ranker, and ranking ads on classified pages."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import apache_beam as beam

from beam_jobs.job import Job
from beam_jobs.runners.staging import by_reference
from beam_jobs.transforms.clicks import Rated
from beam_jobs.transforms.shuffle import Packed, as_shard
from beam_jobs.transforms.steps import Step
from matching.bandits.state import State
from matching.content.model import ContentModel
from matching.content.pages import ClassifiedPages
from matching.errors import InputError
from matching.ranking.exclusions import today
from matching.ranking.inputs import AdInputs
from matching.ranking.ranker import Ranker
from matching.steps.content import prepare_ranker, rank_pages, with_bandit
from matching.steps.delivery import offered_on

MOST_ADS_SENT = 500_000
"""The ranker takes about 3.4 kB an ad, and is one element, which Dataflow limits to 2 GB."""


class DescribeAds(beam.PTransform):
    """The one `ContentModel` → `Rated`, with no learnt rates yet. Writes the ads' tables.

    `offset` holds the logs' offset from UTC in minutes, if there are logs.
    """

    def __init__(self, job: Job, inputs: AdInputs, offset: beam.PCollection | None) -> None:
        super().__init__()
        self._job, self._inputs, self._offsets = job, inputs, [] if offset is None else beam.pvalue.AsList(offset)

    def expand(self, model: beam.PCollection) -> Rated:
        if not self._job.in_process and (count := self._inputs.ads.height) > MOST_ADS_SENT:
            raise InputError(
                f"--ads has {count:,} ads, and the limit on a cluster is {MOST_ADS_SENT:,}. "
                "Leave out those that do not run, or run without --runner."
            )
        ready = model | Step("Describing ads", self._job, _prepare, self._job, self._inputs, self._offsets)
        return Rated(by_reference(self._job, ready.main, Ranker), [ready.step_counts])


class ApplyBandit(beam.PTransform):
    """The one `Ranker` → `Rated`, with what a bandit has learnt."""

    def __init__(self, job: Job, state: State) -> None:
        super().__init__()
        self._job, self._state = job, state

    def expand(self, ranker: beam.PCollection) -> Rated:
        informed = ranker | Step("Reading the bandit's state", self._job, _with_bandit, self._job, self._state)
        return Rated(by_reference(self._job, informed.main, Ranker), [informed.step_counts])


class Ranked(NamedTuple):
    offered: beam.PCollection
    """A `Packed` `Offered` for each shard."""
    candidates: beam.PCollection
    """(shard number, the `Shard`s of its candidates, unassigned pages and mentions), in a run with logs."""
    step_counts: beam.PCollection


class RankAds(beam.PTransform):
    """`Classified.pages` → `Ranked`. Writes assignments, unassigned and candidates."""

    def __init__(self, job: Job, ranker: beam.PCollection, has_logs: bool) -> None:
        super().__init__()
        arguments = job, beam.pvalue.AsSingleton(ranker), has_logs
        self._step = Step("Ranking ads", job, _rank, *arguments, outputs=["offered"])

    def expand(self, pages: beam.PCollection) -> Ranked:
        ranked = pages | self._step
        return Ranked(ranked.offered, ranked.main, ranked.step_counts)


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
        yield (
            number,
            [as_shard(job, number, rows) for rows in (ranking.candidates, ranking.unassigned, ranking.mentions)],
        )
    yield beam.pvalue.TaggedOutput("offered", Packed(job, offered_on(ranker, pages, ranking)))
