"""The pipelines that need no logs: `classify` and `match`."""

import apache_beam as beam

from beam_jobs.job import Job
from beam_jobs.transforms.content import Classified, ClassifyPages
from beam_jobs.transforms.pages import MergePages, PageExchange, ReadPages
from beam_jobs.transforms.ranking import RankAds
from matching.ranking.inputs import AdInputs
from matching.steps.inputs import PageInputs


def wire_classify(pages: PageInputs, pipeline: beam.Pipeline, job: Job) -> list[beam.PCollection]:
    return _classified(pipeline, job, pages, None).step_counts


def wire_match(pages: PageInputs, ads: AdInputs, pipeline: beam.Pipeline, job: Job) -> list[beam.PCollection]:
    classified = _classified(pipeline, job, pages, ads)
    ranked = classified.pages | RankAds(job, ads, classified.model)
    return [*classified.step_counts, *ranked.step_counts]


def _classified(pipeline: beam.Pipeline, job: Job, pages: PageInputs, ads: AdInputs | None) -> Classified:
    by_page = PageExchange.sized_for(job, pages)
    listed = pipeline | ReadPages(by_page, pages)
    return listed.partitions | MergePages(by_page) | ClassifyPages(job, pages, ads)
