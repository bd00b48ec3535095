"""Pages with little text borrow context from the pages that are read with them."""

from collections.abc import Iterator
from typing import Any

import apache_beam as beam
import polars as pl
from apache_beam.pvalue import AsList, AsSingleton, TaggedOutput

from beam_jobs.job import Job
from beam_jobs.transforms.shuffle import Exchange, Packed, Shard, as_shard
from beam_jobs.transforms.steps import Step
from matching.content.model import ContentModel
from matching.content.pages import ClassifiedPages
from matching.kernels.hashing import hash_text
from matching.ranking.inputs import AdInputs
from matching.steps import context

Grouped = tuple[int, dict[str, Any]]
"""A shard's number, and what each input has for it."""


class BorrowContext(beam.PTransform):
    """{"pages": `Classified.pages`, "model", "user_views"} → the same pages, some with a context.

    `by_page` is the shuffle that made the shards of pages.
    """

    def __init__(self, by_page: Exchange, ads: AdInputs) -> None:
        super().__init__()
        self._by_page, self._ads = by_page, ads

    def expand(self, inputs: dict[str, beam.PCollection]) -> beam.PCollection:
        by_page, job, ads, model = self._by_page, self._by_page.job, self._ads, AsSingleton(inputs["model"])
        judged = inputs["pages"] | Step("Weighing texts", job, _judge, by_page, ads, model, outputs=["short"])
        short = judged.main | Step("Finding short pages", job, _borrowers, ads, model, AsList(judged.short))
        count = Step("Finding neighbours", job, _neighbours, by_page, AsList(short.main), outputs=[by_page.name])
        read_with = {"pages": judged.main, "neighbours": (inputs["user_views"] | count)[by_page.name]}
        lend = Step("Lending context", job, _lend, by_page, ads, outputs=[by_page.name])
        lent = (read_with | "By lender" >> beam.CoGroupByKey() | lend)[by_page.name]
        borrowing = {"pages": inputs["pages"], "lent": lent} | "By borrower" >> beam.CoGroupByKey()
        return (borrowing | Step("Borrowing context", job, _borrow, job, model)).main


def _judge(
    shard: tuple[int, Packed[ClassifiedPages]], by_page: Exchange, ads: AdInputs, model: ContentModel
) -> Iterator[Any]:
    number, pages = shard[0], shard[1].open()
    yield number, as_shard(by_page.job, number, context.standing(model, pages, ads.settings))
    yield TaggedOutput("short", context.short_sample(pages.frame, ads.settings, by_page.job.seed))


def _borrowers(
    shard: tuple[int, Shard], ads: AdInputs, model: ContentModel, short: list[pl.DataFrame]
) -> Iterator[Any]:
    yield context.borrowers_among(shard[1].read(), pl.concat(short), model.language, ads.settings)


def _neighbours(views: Shard, by_page: Exchange, borrowers: list[pl.Series]) -> Iterator[Any]:
    pairs = context.count_neighbours(views.read(), pl.concat(borrowers))
    yield from by_page.send(pairs, hash_text(pairs["page"]))


def _lend(grouped: Grouped, by_page: Exchange, ads: AdInputs) -> Iterator[Any]:
    number, parts = grouped
    for shard in parts["pages"]:
        pages = shard.consume()
        if partitions := list(parts["neighbours"]):
            lent = context.lend(pages, Shard(number, partitions).consume(), ads.blocklist, ads.settings)
            yield from by_page.send(lent, hash_text(lent["borrower"]))


def _borrow(grouped: Grouped, job: Job, model: ContentModel) -> Iterator[tuple[int, Packed[ClassifiedPages]]]:
    number, parts = grouped
    for pages in parts["pages"]:
        if (partitions := list(parts["lent"])) and (lent := Shard(number, partitions).consume()).height:
            pages = Packed(job, context.with_context(model, pages.open(), context.contexts(lent)))
        yield number, pages
