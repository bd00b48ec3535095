"""Pages with little text borrow context from the pages that are read with them."""

from collections.abc import Iterator
from typing import Any

import apache_beam as beam
import polars as pl
from apache_beam.pvalue import AsList, AsSingleton, TaggedOutput

from beam_jobs.job import Job
from beam_jobs.transforms.pages import PageExchange
from beam_jobs.transforms.shuffle import Meet, Packed, Shard, as_shard
from beam_jobs.transforms.steps import Step
from matching.content.model import ContentModel
from matching.content.pages import ClassifiedPages
from matching.ranking.inputs import AdInputs
from matching.steps import borrowed_context

ClassifiedShard = tuple[int, Packed[ClassifiedPages]]


class BorrowContext(beam.PTransform):
    """{"pages": `Classified.pages`, "model", "user_views"} → the same pages, some with a context.

    `by_page` is the shuffle that made the shards of pages.
    """

    def __init__(self, by_page: PageExchange, ads: AdInputs) -> None:
        super().__init__()
        self._by_page, self._ads = by_page, ads

    def expand(self, inputs: dict[str, beam.PCollection]) -> beam.PCollection:
        by_page, job, ads, model = self._by_page, self._by_page.job, self._ads, AsSingleton(inputs["model"])
        judged = inputs["pages"] | Step("Weighing texts", job, _judge, by_page, ads, model, outputs=["short"])
        short = judged.main | Step("Finding short pages", job, _borrowers, ads, model, AsList(judged.short))
        count = Step("Finding neighbours", job, _neighbours, by_page, AsList(short.main), outputs=[by_page.name])
        neighbours = (inputs["user_views"] | count)[by_page.name]
        lend = Step("Lending context", job, _lend, by_page, ads, outputs=[by_page.name])
        lent = ((judged.main, neighbours) | "By lender" >> Meet() | lend)[by_page.name]
        borrow = Step("Borrowing context", job, _borrow, job, model)
        return ((inputs["pages"], lent) | "By borrower" >> Meet() | borrow).main


def _judge(shard: ClassifiedShard, by_page: PageExchange, ads: AdInputs, model: ContentModel) -> Iterator[Any]:
    number, pages = shard[0], shard[1].open()
    yield as_shard(by_page.job, number, borrowed_context.standing(model, pages, ads.settings))
    yield TaggedOutput("short", borrowed_context.short_sample(pages.frame, ads.settings, by_page.job.seed))


def _borrowers(shard: Shard, ads: AdInputs, model: ContentModel, short: list[pl.DataFrame]) -> Iterator[Any]:
    yield borrowed_context.borrowers_among(shard.read(), pl.concat(short), model.language, ads.settings)


def _neighbours(views: Shard, by_page: PageExchange, borrowers: list[pl.Series]) -> Iterator[Any]:
    if len(every := pl.concat(borrowers)):
        yield from by_page.send_by("page", borrowed_context.count_neighbours(views.read(), every))


def _lend(met: tuple[Shard, Shard | None], by_page: PageExchange, ads: AdInputs) -> Iterator[Any]:
    pages, neighbours = met[0].consume(), met[1]
    if neighbours:
        yield from by_page.send_by("borrower", borrowed_context.lend(pages, neighbours.consume(), ads.page_rules))


def _borrow(met: tuple[ClassifiedShard, Shard | None], job: Job, model: ContentModel) -> Iterator[ClassifiedShard]:
    (number, pages), sent = met
    if sent and (lent := sent.consume()).height:
        pages = Packed(job, borrowed_context.with_context(model, pages.open(), borrowed_context.contexts(lent)))
    yield number, pages
