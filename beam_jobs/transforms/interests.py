"""Ads by interest: what suits each segment's reading, and its ads on the pages that it visits."""

from collections.abc import Iterator
from typing import Any

import apache_beam as beam
import polars as pl
from apache_beam.pvalue import AsList, AsSingleton, TaggedOutput

from beam_jobs.job import Job
from beam_jobs.runners.staging import by_reference
from beam_jobs.transforms.pages import PageExchange
from beam_jobs.transforms.shuffle import Shard
from beam_jobs.transforms.steps import Step
from matching.ranking.interests import (
    NONE_BY_INTEREST,
    SegmentRanker,
    digest_reading,
    interest_exclusions,
    interests_of,
    rates_for_segments,
)
from matching.ranking.ranker import Ranker
from matching.segments.settings import SegmentSettings
from matching.storage.counts import Counts

Grouped = tuple[int, dict[str, Any]]
"""A shard's number, and what each input has for it."""


class RankForSegments(beam.PTransform):
    """{"pages", "ranker", "candidates", "segment_pages", "changes"} → step_counts.

    Writes segment_interests, interest_bars and segment_assignments. `by_page` made the shards of pages.
    """

    def __init__(self, by_page: PageExchange, ctr: pl.DataFrame | None, settings: SegmentSettings) -> None:
        super().__init__()
        self._by_page, self._ctr, self._settings = by_page, ctr, settings

    def expand(self, inputs: dict[str, beam.PCollection]) -> list[beam.PCollection]:
        by_page, job = self._by_page, self._by_page.job
        sent = inputs["segment_pages"] | Step("Sorting visits", job, _send, by_page, outputs=[by_page.name])
        read = {"ranked": inputs["candidates"], "visits": sent[by_page.name]} | "By visited page" >> beam.CoGroupByKey()
        digests = read | Step("Weighing interests", job, _digest, outputs=["visited"])
        sides = AsList(digests.main), AsSingleton(inputs["changes"])
        found = inputs["ranker"] | Step("Finding interests", job, _find, job, self._ctr, self._settings, *sides)
        shards = {"pages": inputs["pages"], "visited": digests.visited} | "With pages" >> beam.CoGroupByKey()
        for_segments = AsSingleton(by_reference(job, found.main, SegmentRanker))
        ranked = shards | Step("Ranking for segments", job, _rank, job, for_segments)
        return [found.step_counts, ranked.step_counts]


def _send(visits: pl.DataFrame, by_page: PageExchange) -> Iterator[Any]:
    yield from by_page.send_by("page", visits)
    # Every shard learns the columns, visited or not.
    yield from (by_page.send_to(number, visits.clear()) for number in range(by_page.shards))


def _digest(grouped: Grouped) -> Iterator[Any]:
    number, parts = grouped
    visits = Shard(number, list(parts["visits"]))
    for candidates, *others in parts["ranked"]:
        yield digest_reading(visits.read(), candidates.read())
        yield TaggedOutput("visited", (number, (visits, candidates, *others)))


def _find(
    ranker: Ranker,
    job: Job,
    ctr: pl.DataFrame | None,
    settings: SegmentSettings,
    digests: list[pl.DataFrame],
    changes: dict[str, Any],
) -> Iterator[Any]:
    rates, notes = rates_for_segments(ctr, changes["carried_on"])
    for_segments = SegmentRanker(ranker, interests_of(ranker, digests, settings.use_sensitive_pages), rates)
    yield Counts(notes=notes)
    if not ranker.model.understands_language and not settings.use_sensitive_pages:
        yield Counts(notes={NONE_BY_INTEREST})
    yield job.pending.write_table("segment_interests", 0, for_segments.interests)
    yield job.pending.write_table("segment_assignments", "anywhere", for_segments.anywhere())
    yield for_segments


def _rank(grouped: Grouped, job: Job, for_segments: SegmentRanker) -> Iterator[Counts]:
    number, parts = grouped
    for packed, visited in zip(parts["pages"], parts["visited"], strict=True):
        pages, (*tables, mentions) = packed.open(), (shard.consume() for shard in visited)
        exclusions = interest_exclusions(for_segments.ranker, pages, for_segments.interests, mentions)
        assignments = for_segments.on_pages(pages, exclusions, *tables)
        yield job.pending.write_table("interest_bars", number, exclusions)
        yield job.pending.write_table("segment_assignments", number, assignments)
