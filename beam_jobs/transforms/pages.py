"""From the user's pages, and the pages that the logs know, to shards of distinct pages."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import apache_beam as beam
import polars as pl

from beam_jobs.job import Job
from beam_jobs.transforms.context import Grouped
from beam_jobs.transforms.shuffle import Exchange, Gather, Shard, as_shard, shard_count
from beam_jobs.transforms.steps import Spread, Step
from matching.content.pages import as_listed, with_traffic
from matching.kernels.hashing import hash_text
from matching.sources.pages import PAGE_SCHEMA, PageSource, read_pages
from matching.steps import variants
from matching.steps.inputs import PageInputs

PAGE_BYTES_PER_SHARD = 8_000_000
LOG_BYTES_PER_SHARD = 500_000_000


def page_exchange(job: Job, inputs: PageInputs, log_bytes: float = 0) -> Exchange:
    """The shuffle by page that `ReadPages` and `MergePages` share."""
    return Exchange(job, "pages", shard_count(inputs.size / PAGE_BYTES_PER_SHARD + log_bytes / LOG_BYTES_PER_SHARD, 1))


class ListedPages(NamedTuple):
    partitions: beam.PCollection
    """For `MergePages`."""
    links: beam.PCollection
    """Frames of (page, links), for every listed page, with links or not."""


class ReadPages(beam.PTransform):
    """The start of a pipeline → the `ListedPages` of zero or more files."""

    def __init__(self, exchange: Exchange, inputs: PageInputs) -> None:
        super().__init__()
        self._exchange, self._inputs = exchange, inputs

    def expand(self, begin: beam.pvalue.PBegin) -> ListedPages:
        exchange = self._exchange
        step = Step("Reading pages", exchange.job, _read, exchange, self._inputs.sites, outputs=[exchange.name])
        # The None gives the first shard a partition even if there is no page.
        read = begin | Spread([None, *self._inputs.sources]) | step
        return ListedPages(read[exchange.name], read.main)


class MergePages(beam.PTransform):
    """The partitions of `ReadPages`, and the `Shard`s of page_stats if there are logs → `Shard`s of `with_traffic`."""

    def __init__(self, exchange: Exchange, page_stats: beam.PCollection | None = None) -> None:
        super().__init__()
        self._exchange, self._page_stats = exchange, page_stats

    def expand(self, partitions: beam.PCollection) -> beam.PCollection:
        exchange, job, name = self._exchange, self._exchange.job, self._exchange.name
        if self._page_stats is None:
            return (partitions | Gather() | Step("Merging pages", job, _merge, job)).main
        seen = self._page_stats | Step("Listing pages", job, _seen, exchange, outputs=[name])
        shards = (partitions, seen[name]) | beam.Flatten() | Gather()
        # A variant and its article lie in different shards, so the one asks and the other answers.
        merged = shards | Step("Merging pages", job, _merge_and_claim, exchange, outputs=[name])
        claimed = {"pages": merged.main, "claims": merged[name]} | "By article" >> beam.CoGroupByKey()
        granted = claimed | Step("Finding articles", job, _grant, exchange, outputs=[name])
        answered = {"pages": merged.main, "grants": granted[name]} | "By variant" >> beam.CoGroupByKey()
        return (answered | Step("Joining variants", job, _inherit, job)).main


def _read(source: PageSource | None, exchange: Exchange, sites: tuple[str, ...]) -> Iterator[Any]:
    batches = (
        read_pages(exchange.job.files, source, sites, with_restricted=True) if source else [PAGE_SCHEMA.to_frame()]
    )
    for pages in batches:
        yield from exchange.send(as_listed(pages), hash_text(pages["page"]))
        yield pages.filter(restricted=False).select("page", "links")


def _seen(page_stats: Shard, exchange: Exchange) -> Iterator[Any]:
    pages = page_stats.read()
    yield from exchange.send(as_listed(pages), hash_text(pages["page"]))


def _merge(shard: Shard, job: Job) -> Iterator[Shard]:
    yield _of_the_site(job, shard.number, with_traffic(shard.consume(), has_logs=False))


def _merge_and_claim(shard: Shard, exchange: Exchange) -> Iterator[Any]:
    pages = with_traffic(shard.consume(), has_logs=True)
    claims = variants.claims(pages)
    yield from exchange.send(claims, hash_text(claims["article"]))
    yield shard.number, as_shard(exchange.job, shard.number, pages)


def _grant(grouped: Grouped, exchange: Exchange) -> Iterator[Any]:
    number, parts = grouped
    if partitions := list(parts["claims"]):
        claims = Shard(number, partitions).consume()
        for shard in parts["pages"]:
            grants = variants.granted(shard.read(), claims)
            yield from exchange.send(grants, hash_text(grants["page"]))


def _inherit(grouped: Grouped, job: Job) -> Iterator[Shard]:
    number, parts = grouped
    for shard in parts["pages"]:
        pages = shard.consume()
        if partitions := list(parts["grants"]):
            pages = variants.with_articles(pages, Shard(number, partitions).consume())
        yield _of_the_site(job, number, pages)


def _of_the_site(job: Job, number: int, pages: pl.DataFrame) -> Shard:
    # A restricted page that nobody asked for is no page of the site, and its address stays out of the output.
    return as_shard(job, number, pages.filter(~pl.col("restricted") | (pl.col("views") > 0)))
