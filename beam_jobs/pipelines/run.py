"""The main job, from logs, pages and ads to what is served, and `segments`, which stops before the ads."""

from dataclasses import dataclass
from typing import Any

import apache_beam as beam

from beam_jobs.job import Job
from beam_jobs.pipelines.content import wire_ads
from beam_jobs.transforms.borrowed_context import BorrowContext
from beam_jobs.transforms.clicks import Audience
from beam_jobs.transforms.content import ClassifyPages, WritePages
from beam_jobs.transforms.interests import RankForSegments
from beam_jobs.transforms.pages import JoinVariants, MergePages, PageExchange, ReadPages
from beam_jobs.transforms.segments import FindSegments
from beam_jobs.transforms.sessions import BuildSessions, SessionInputs
from matching.ranking.inputs import AdInputs
from matching.segments.settings import SegmentSettings
from matching.steps.inputs import PageInputs


@dataclass(frozen=True)
class RunInputs:
    logs: SessionInputs
    pages: PageInputs
    ads: AdInputs
    segments: SegmentSettings


def wire_run(inputs: RunInputs, pipeline: beam.Pipeline, job: Job) -> list[beam.PCollection]:
    """The diagram in docs/architecture.md."""
    ads, by_page = inputs.ads, PageExchange.sized_for(job, inputs.pages, inputs.logs.logs.weight)
    listed = pipeline | ReadPages(by_page, inputs.pages)
    sessions = listed.links | BuildSessions(job, inputs.logs, with_ad_requests=True)
    merged = listed.partitions | MergePages(by_page, sessions) | JoinVariants(by_page, ads.settings.min_users)
    classified = merged | ClassifyPages(job, inputs.pages, ads)
    reading: Any = {"pages": classified.pages, "model": classified.model, "user_views": sessions.user_views}
    pages = reading | BorrowContext(by_page, ads)
    written = pages | WritePages(job, classified.model)

    learns_rates = beam.pvalue.AsList(sessions.any_ad_requests) if ads.clicks_in_logs else ads.learns_rates
    reading = {"user_views": sessions.user_views, "categories": classified.categories}
    segments = reading | FindSegments(job, inputs.segments, with_user_pages=learns_rates)

    ranked = wire_ads(job, ads, pages, classified.model, Audience(inputs.logs, sessions, segments))
    by_interest = {
        "pages": pages,
        "ranker": ranked.ranker,
        "candidates": ranked.candidates,
        "segment_pages": segments.segment_pages,
        "changes": segments.changes,
    } | RankForSegments(by_page, ads.ctr, inputs.segments)
    parts = sessions, classified, segments, ranked
    return [written, *by_interest, *(counts for part in parts for counts in part.step_counts)]


def wire_segments(
    logs: SessionInputs, pages: PageInputs, settings: SegmentSettings, pipeline: beam.Pipeline, job: Job
) -> list[beam.PCollection]:
    by_page = PageExchange.sized_for(job, pages, logs.logs.weight)
    listed = pipeline | ReadPages(by_page, pages)
    sessions = listed.links | BuildSessions(job, logs)
    classified = listed.partitions | MergePages(by_page, sessions) | JoinVariants(by_page) | ClassifyPages(job, pages)
    inputs: Any = {"user_views": sessions.user_views, "categories": classified.categories}
    segments = inputs | FindSegments(job, settings)
    written = classified.pages | WritePages(job, classified.model)
    return [*sessions.step_counts, *classified.step_counts, written, *segments.step_counts]
