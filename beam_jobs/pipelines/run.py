"""The main job: logs, pages and ads → assignments."""

from dataclasses import dataclass
from typing import Any

import apache_beam as beam

from beam_jobs.job import Job
from beam_jobs.transforms.clicks import Audience
from beam_jobs.transforms.content import ClassifyPages
from beam_jobs.transforms.interests import RankForSegments
from beam_jobs.transforms.pages import JoinVariants, MergePages, PageExchange, ReadPages
from beam_jobs.transforms.ranking import RankAds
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
    by_page = PageExchange.sized_for(job, inputs.pages, inputs.logs.logs.weight)
    listed = pipeline | ReadPages(by_page, inputs.pages)
    sessions = listed.links | BuildSessions(job, inputs.logs, with_ad_requests=True)
    pages = listed.partitions | MergePages(by_page, sessions) | JoinVariants(by_page)
    classified = pages | ClassifyPages(job, inputs.pages, inputs.ads, (by_page, sessions.user_views))
    reading: Any = {"user_views": sessions.user_views, "categories": classified.categories}
    learns_rates = (
        beam.pvalue.AsList(sessions.any_ad_requests) if inputs.ads.clicks_in_logs else inputs.ads.learns_rates
    )
    segments = reading | FindSegments(job, inputs.segments, with_user_pages=learns_rates)
    offset = sessions.site | "Offset" >> beam.Map(lambda site: site.offset_minutes)
    audience = Audience(inputs.logs, sessions, segments)
    ranked = classified.pages | RankAds(job, inputs.ads, classified.model, offset, audience)
    by_interest = {
        "pages": classified.pages,
        "ranker": ranked.ranker,
        "candidates": ranked.candidates,
        "segment_pages": segments.segment_pages,
        "changes": segments.changes,
    } | RankForSegments(by_page, inputs.ads.ctr, inputs.segments)
    return [*sessions.step_counts, *classified.step_counts, *segments.step_counts, *ranked.step_counts, *by_interest]
