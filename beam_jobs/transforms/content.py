"""Fitting the content model on a sample of the pages, and classifying all of them."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import apache_beam as beam
import polars as pl

from beam_jobs.job import Job
from beam_jobs.runners.staging import by_reference
from beam_jobs.transforms.shuffle import Exchange, Gather, Packed, Shard, as_shard
from beam_jobs.transforms.steps import Step
from matching.content.model import FIT_PAGES, ContentModel
from matching.content.pages import ClassifiedPages, in_sample_order, sampled, top_categories
from matching.ranking.exclusions import PageRules
from matching.ranking.inputs import AdInputs
from matching.sources.page_files import access_notes
from matching.steps.content import fit_on_sample, is_set_aside, write_pages, write_set_aside, write_taxonomy
from matching.steps.inputs import PageInputs
from matching.steps.variants import without_needless_articles
from matching.storage.counts import Counts


class Classified(NamedTuple):
    model: beam.PCollection
    """The one `ContentModel`."""
    pages: beam.PCollection
    """(shard number, `Packed` `ClassifiedPages`)."""
    categories: beam.PCollection
    """`Shard`s, split by page, of (page, category, sensitive). `sensitive` is null where a page was set aside."""
    step_counts: list[beam.PCollection]


class ClassifyPages(beam.PTransform):
    """`Shard`s of `with_traffic` → `Classified`. Writes `taxonomy`, and the rows of the pages that it sets aside."""

    def __init__(self, job: Job, inputs: PageInputs, ads: AdInputs | None = None) -> None:
        super().__init__()
        self._job, self._inputs, self._ads = job, inputs, ads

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
        classify = Step("Classifying pages", job, _classify, job, model, rules, ads is not None, outputs=["categories"])
        done = pages | classify
        return Classified(fitted.main, done.main, done.categories, [fitted.step_counts, done.step_counts])


class WritePages(beam.PTransform):
    """`Classified.pages` → the `Counts` of `pages`, `page_categories` and `page_risks`."""

    def __init__(self, job: Job, model: beam.PCollection) -> None:
        super().__init__()
        self._step = Step("Writing pages", job, _write, job, beam.pvalue.AsSingleton(model))

    def expand(self, pages: beam.PCollection) -> beam.PCollection:
        return (pages | self._step).step_counts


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


def _classify(shard: Shard, job: Job, model: ContentModel, rules: PageRules, has_ads: bool) -> Iterator[Any]:
    every, is_aside = shard.consume(), is_set_aside(rules.settings.min_users)
    pages = rules.judge(model, without_needless_articles(model, every.filter(~is_aside), rules.settings.unsafe_words))
    categories = top_categories(model, pages)
    if (aside := every.filter(is_aside)).height:
        yield write_set_aside(job.pending, shard.number, aside, pages, rules if has_ads else None)
        categories = pl.concat([categories, aside.select("page")], how="diagonal")
    yield beam.pvalue.TaggedOutput("categories", as_shard(job, shard.number, categories))
    yield shard.number, Packed(job, pages)


def _write(shard: tuple[int, Packed[ClassifiedPages]], job: Job, model: ContentModel) -> Iterator[Counts]:
    yield write_pages(job.pending, shard[0], model, shard[1].open())
