"""`classify` and `match`, and the part of `match` that the main job shares."""

from typing import NamedTuple

import apache_beam as beam

from beam_jobs.job import Job
from beam_jobs.runners.staging import by_reference
from beam_jobs.transforms.clicks import Audience, CountAdEvents, LearnRates
from beam_jobs.transforms.content import Classified, ClassifyPages, WritePages
from beam_jobs.transforms.delivery import PlanDelivery
from beam_jobs.transforms.pages import MergePages, PageExchange, ReadPages
from beam_jobs.transforms.ranking import ApplyBandit, DescribeAds, RankAds
from matching.ranking.inputs import AdInputs
from matching.ranking.ranker import Ranker
from matching.steps.inputs import PageInputs


def wire_classify(pages: PageInputs, pipeline: beam.Pipeline, job: Job) -> list[beam.PCollection]:
    classified = _classified(pipeline, job, pages, None)
    return [*classified.step_counts, classified.pages | WritePages(job, classified.model)]


def wire_match(pages: PageInputs, ads: AdInputs, pipeline: beam.Pipeline, job: Job) -> list[beam.PCollection]:
    classified = _classified(pipeline, job, pages, ads)
    written = classified.pages | WritePages(job, classified.model)
    return [*classified.step_counts, written, *wire_ads(job, ads, classified.pages, classified.model).step_counts]


class WiredAds(NamedTuple):
    ranker: beam.PCollection
    candidates: beam.PCollection
    step_counts: list[beam.PCollection]


def wire_ads(
    job: Job, ads: AdInputs, pages: beam.PCollection, model: beam.PCollection, audience: Audience | None = None
) -> WiredAds:
    """From classified pages to what is served. A run with logs gives its `audience`."""
    offset = audience and audience.sessions.offset
    stages = [model | DescribeAds(job, ads, offset)]
    events = audience and pages | CountAdEvents(job, ads, stages[-1].ranker, audience)
    if ads.learns_rates:
        stages.append(pages | LearnRates(job, ads, stages[-1].ranker, audience, events))
    counted = stages[-1].counted
    if ads.bandit is not None:
        stages.append(stages[-1].ranker | ApplyBandit(job, ads.bandit))
    ranker = by_reference(job, stages[-1].ranker, Ranker)
    ranked = pages | RankAds(job, ranker, has_logs=audience is not None)
    views = audience and audience.sessions.logged_views
    planned = ranker | PlanDelivery(job, ads, ranked.offered, views, counted, events, offset)
    earlier = [counts for stage in (*stages, events) if stage for counts in stage.step_counts]
    return WiredAds(ranker, ranked.candidates, [*earlier, ranked.step_counts, planned])


def _classified(pipeline: beam.Pipeline, job: Job, pages: PageInputs, ads: AdInputs | None) -> Classified:
    by_page = PageExchange.sized_for(job, pages)
    listed = pipeline | ReadPages(by_page, pages)
    return listed.partitions | MergePages(by_page) | ClassifyPages(job, pages, ads)
