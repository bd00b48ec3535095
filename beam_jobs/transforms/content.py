"""Fitting the content model on a sample of the pages, and classifying all of them."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import apache_beam as beam
import polars as pl

from beam_jobs.job import Job
from beam_jobs.runners.staging import by_reference
from beam_jobs.transforms.borrowed_context import BorrowContext
from beam_jobs.transforms.pages import PageExchange
from beam_jobs.transforms.shuffle import Exchange, Gather, Packed, Shard, as_shard
from beam_jobs.transforms.steps import Step
from matching.content.model import FIT_PAGES, ContentModel
from matching.content.pages import ClassifiedPages, in_sample_order, sampled, top_categories
from matching.ranking.exclusions import PageRules
from matching.ranking.inputs import AdInputs
from matching.sources.page_files import access_notes
from matching.steps.content import fit_on_sample, write_pages, write_taxonomy
from matching.steps.inputs import PageInputs
from matching.steps.variants import without_needless_articles
from matching.storage.counts import Counts


class Classified(NamedTuple):
    model: beam.PCollection
    """The one `ContentModel`."""
    pages: beam.PCollection
    """(shard number, `Packed` `ClassifiedPages`)."""
    categories: beam.PCollection
    """`Shard`s, split by page, of (page, category, sensitive)."""
    step_counts: list[beam.PCollection]


class ClassifyPages(beam.PTransform):
    """The `Shard`s of `MergePages` → `Classified`. Writes `pages`, `page_categories` and `page_risks`.

    Given `reading`, the shuffle that made the shards and the `user_views`, pages with little text borrow context.
    """

    def __init__(
        self,
        job: Job,
        inputs: PageInputs,
        ads: AdInputs | None = None,
        reading: tuple[PageExchange, beam.PCollection] | None = None,
    ) -> None:
        super().__init__()
        self._job, self._inputs, self._ads, self._reading = job, inputs, ads, reading

    def expand(self, pages: beam.PCollection) -> Classified:
        job, inputs = self._job, self._inputs
        ads, rules = (self._ads.ads, self._ads.page_rules) if self._ads else (None, PageRules())
        order = inputs.labels, rules.settings.min_users, job.seed
        # Only numbers meet to find the sample's last draw, so that no step is sent more texts than the sample holds.
        draws = (pages | Step("Drawing pages", job, _draws, order)).main
        last = beam.pvalue.AsSingleton(
            draws | beam.CombineGlobally(_lowest) | beam.Map(lambda lowest: max(lowest, default=0))
        )
        to_fit = Exchange(job, "sample", 1)
        sample = (pages | Step("Sampling pages", job, _sample, order, last, ads, to_fit, outputs=["sample"])).sample
        fitted = sample | Gather() | Step("Learning categories", job, _fit, job, inputs, last, ads)
        model = beam.pvalue.AsSingleton(by_reference(job, fitted.main, ContentModel))
        done = pages | Step("Classifying pages", job, _classify, job, model, rules, outputs=["categories"])
        classified = done.main
        if self._ads and self._reading:
            by_page, user_views = self._reading
            parts = {"pages": classified, "model": fitted.main, "user_views": user_views}
            classified = parts | BorrowContext(by_page, self._ads)
        written = classified | Step("Writing pages", job, _write, job, model)
        return Classified(fitted.main, classified, done.categories, [fitted.step_counts, written.step_counts])


def _draws(shard: Shard, order: tuple) -> Iterator[list[int]]:
    yield in_sample_order(shard.read(), *order)["draw"].head(FIT_PAGES).to_list()


def _lowest(lists: list[list[int]]) -> list[int]:
    return sorted(draw for draws in lists for draw in draws)[:FIT_PAGES]


def _sample(shard: Shard, order: tuple, last: int, ads: pl.DataFrame | None, to_fit: Exchange) -> Iterator[Any]:
    yield to_fit.send_to(0, sampled(in_sample_order(shard.read(), *order), last, ads))


def _fit(sample: Shard, job: Job, inputs: PageInputs, last: int, ads: pl.DataFrame | None) -> Iterator[Any]:
    yield Counts(notes=set(access_notes(inputs.sources)))
    model = fit_on_sample(sample.consume(), last, inputs, ads, job.seed)
    yield model
    yield write_taxonomy(job.pending, model)


def _classify(shard: Shard, job: Job, model: ContentModel, rules: PageRules) -> Iterator[Any]:
    listed = without_needless_articles(model, shard.read(), rules.settings.unsafe_words)
    pages = rules.judge(model, listed)
    yield beam.pvalue.TaggedOutput("categories", as_shard(job, shard.number, top_categories(model, pages)))
    yield shard.number, Packed(job, pages)


def _write(shard: tuple[int, Packed[ClassifiedPages]], job: Job, model: ContentModel) -> Iterator[Counts]:
    yield write_pages(job.pending, shard[0], model, shard[1].open())
