"""`segments`: sessions, the categories of their pages, and the segments."""

from typing import Any

import apache_beam as beam

from beam_jobs.job import Job
from beam_jobs.transforms.content import ClassifyPages, WritePages
from beam_jobs.transforms.pages import JoinVariants, MergePages, PageExchange, ReadPages
from beam_jobs.transforms.segments import FindSegments
from beam_jobs.transforms.sessions import BuildSessions, SessionInputs
from matching.segments.settings import SegmentSettings
from matching.steps.inputs import PageInputs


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
