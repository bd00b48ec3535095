"""Offers, page views and counted impressions → the plan, made by one worker."""

from collections.abc import Iterator, Sequence

import apache_beam as beam
import polars as pl
from apache_beam.pvalue import AsList

from beam_jobs.job import Job
from beam_jobs.transforms.clicks import AdEvents
from beam_jobs.transforms.shuffle import Packed
from beam_jobs.transforms.steps import BackgroundStep
from matching.delivery.traffic import Clock
from matching.ranking.inputs import AdInputs
from matching.ranking.ranker import Ranker
from matching.steps.delivery import Observed, write_plan
from matching.storage.counts import Counts


class PlanDelivery(beam.PTransform):
    """The one `Ranker` → the `Counts` of `write_plan`.

    `offered`, `views` and `counted` hold a `Packed` `Offered`, `LoggedViews` or `Counted` for each shard. A run with no
    logs has no `views`, `events` or `offset` from UTC, and one with no report of clicks has no `counted`.
    """

    def __init__(
        self,
        job: Job,
        inputs: AdInputs,
        offered: beam.PCollection,
        views: beam.PCollection | None,
        counted: beam.PCollection | None,
        events: AdEvents | None,
        offset: beam.PCollection | None,
    ) -> None:
        super().__init__()
        logged = (events.counted, events.holdout) if events else (None, None)
        self._job, self._inputs, self._sides = job, inputs, (offered, views, counted, *logged, offset)

    def expand(self, ranker: beam.PCollection) -> beam.PCollection:
        sides: list = [[] if side is None else AsList(side) for side in self._sides]
        plan = BackgroundStep("Planning delivery", self._job, _plan, self._job, self._inputs, *sides)
        return (ranker | plan).step_counts


def _plan(
    ranker: Ranker,
    job: Job,
    inputs: AdInputs,
    offered: Sequence[Packed],
    views: Sequence[Packed],
    counted: Sequence[Packed],
    logged: Sequence[Packed],
    holdout: Sequence[pl.DataFrame],
    offsets: Sequence[int],
) -> Iterator[Counts]:
    def opened(shards: Sequence[Packed]) -> list:
        return [shard.open() for shard in shards]

    observed = Observed(opened(views), opened(counted), opened(logged), holdout, Clock(inputs.timezone, *offsets))
    yield write_plan(job.pending, inputs.ads, ranker.day, opened(offered), observed)
