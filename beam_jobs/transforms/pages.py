"""From the user's pages, and the pages that the logs know, to shards of distinct pages."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import apache_beam as beam
import polars as pl

from beam_jobs.job import Job
from beam_jobs.transforms.shuffle import Exchange, Gather, Shard, as_shard, shard_count
from beam_jobs.transforms.steps import Spread, Step
from matching.content.pages import PAGE_SCHEMA, PageSource, read_pages
from matching.ranking.classified import as_listed, with_traffic
from matching.ranking.inputs import PageInputs
from matching.storage.hashing import hash_text

PAGE_BYTES_PER_SHARD = 8_000_000
LOG_BYTES_PER_SHARD = 500_000_000


def page_exchange(job: Job, inputs: PageInputs, log_bytes: float = 0) -> Exchange:
    """The shuffle by page that `ReadPages` and `MergePages` share."""
    return Exchange(job, "pages", shard_count(inputs.size / PAGE_BYTES_PER_SHARD + log_bytes / LOG_BYTES_PER_SHARD, 1))


class ListedPages(NamedTuple):
    parcels: beam.PCollection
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
        # The None gives the first shard a parcel even if there is no page.
        read = begin | Spread([None, *self._inputs.sources]) | step
        return ListedPages(read[exchange.name], read.main)


class MergePages(beam.PTransform):
    """The parcels of `ReadPages`, and the `Shard`s of page_stats if there are logs → `Shard`s of `with_traffic`."""

    def __init__(self, exchange: Exchange, page_stats: beam.PCollection | None = None) -> None:
        super().__init__()
        self._exchange, self._page_stats = exchange, page_stats

    def expand(self, parcels: beam.PCollection) -> beam.PCollection:
        exchange, job, has_logs = self._exchange, self._exchange.job, self._page_stats is not None
        if has_logs:
            seen = self._page_stats | Step("Listing pages", job, _seen, exchange, outputs=[exchange.name])
            parcels = (parcels, seen[exchange.name]) | beam.Flatten()
        return (parcels | Gather() | Step("Merging pages", job, _merge, exchange, has_logs)).main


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


def _merge(shard: Shard, exchange: Exchange, has_logs: bool) -> Iterator[Shard]:
    pages = with_traffic(shard.consume(), has_logs)
    # A restricted page that nobody asked for is no page of the site, and its address stays out of the output.
    yield as_shard(exchange.job, shard.number, pages.filter(~pl.col("restricted") | (pl.col("views") > 0)))
