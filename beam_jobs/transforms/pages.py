"""From the user's pages, and the pages that the logs know, to shards of distinct pages."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import apache_beam as beam
import polars as pl

from beam_jobs.job import Job
from beam_jobs.transforms.sessions import SessionOutputs
from beam_jobs.transforms.shuffle import Exchange, Gather, Meet, Shard, as_shard, shard_count
from beam_jobs.transforms.steps import Spread, Step
from matching.content.pages import as_listed, with_traffic
from matching.kernels.hashing import hash_text
from matching.ranking.settings import RankingSettings
from matching.sessions.privacy import ClosedPages
from matching.sources.page_files import PageSource, read_pages
from matching.sources.pages import PAGE_SCHEMA, noindex_unlisted
from matching.steps import variants
from matching.steps.inputs import PageInputs

PAGE_BYTES_PER_SHARD = 8_000_000
LOG_BYTES_PER_SHARD = 500_000_000
_JUNK_BYTES_PER_SHARD, _JUNK_SHARDS = 32_000_000, 16  # each line of a log may name a new address


class PageExchange(Exchange):
    """The shuffle by page. All spellings of an address meet in one shard."""

    @classmethod
    def sized_for(cls, job: Job, inputs: PageInputs, log_bytes: float = 0) -> "PageExchange":
        for_junk = min(log_bytes / _JUNK_BYTES_PER_SHARD, _JUNK_SHARDS)
        shards = max(inputs.size / PAGE_BYTES_PER_SHARD, log_bytes / LOG_BYTES_PER_SHARD, for_junk)
        return cls(job, "pages", shard_count(shards, 1))

    def send_by(self, column: str, frame: pl.DataFrame) -> Iterator[beam.pvalue.TaggedOutput]:
        return self.send(frame, hash_text(variants.any_spelling(frame[column])))


class ListedPages(NamedTuple):
    partitions: beam.PCollection
    """For `MergePages`."""
    links: beam.PCollection
    """Frames of (page, links), for every listed page, with links or not."""


class ReadPages(beam.PTransform):
    """The start of a pipeline → the `ListedPages` of zero or more files."""

    def __init__(self, exchange: PageExchange, inputs: PageInputs) -> None:
        super().__init__()
        self._exchange, self._inputs = exchange, inputs

    def expand(self, begin: beam.pvalue.PBegin) -> ListedPages:
        exchange = self._exchange
        step = Step("Reading pages", exchange.job, _read, exchange, self._inputs.sites, outputs=[exchange.name])
        # The None gives the first shard a partition even if there is no page.
        read = begin | Spread(exchange.job, [None, *self._inputs.sources]) | step
        return ListedPages(read[exchange.name], read.main)


class MergePages(beam.PTransform):
    """The partitions of `ReadPages`, and what the logs say of pages if there are any, → `Shard`s of `with_traffic`."""

    def __init__(self, exchange: PageExchange, sessions: SessionOutputs | None = None) -> None:
        super().__init__()
        self._exchange, self._sessions = exchange, sessions

    def expand(self, partitions: beam.PCollection) -> beam.PCollection:
        exchange, job, name = self._exchange, self._exchange.job, self._exchange.name
        closed = None
        if self._sessions is not None:
            closed = beam.pvalue.AsSingleton(self._sessions.closed_pages)
            seen = self._sessions.page_stats | Step("Listing pages", job, _seen, exchange, outputs=[name])
            partitions = (partitions, seen[name]) | beam.Flatten()
        return (partitions | Gather() | Step("Merging pages", job, _merge, job, closed)).main


class JoinVariants(beam.PTransform):
    """The `Shard`s of `MergePages` → the same, where each other address of a listed page has that page's content."""

    def __init__(self, exchange: PageExchange, min_users: int = RankingSettings.min_users) -> None:
        super().__init__()
        self._exchange, self._min_users = exchange, min_users

    def expand(self, pages: beam.PCollection) -> beam.PCollection:
        exchange, job, name = self._exchange, self._exchange.job, self._exchange.name
        # A variant and its article lie in different shards, so the one asks and the other answers.
        claims = (pages | Step("Finding other addresses", job, _claim, exchange, self._min_users, outputs=[name]))[name]
        grant = Step("Finding articles", job, _grant, exchange, outputs=[name])
        grants = ((pages, claims) | "By article" >> Meet() | grant)[name]
        return ((pages, grants) | "By variant" >> Meet() | Step("Joining variants", job, _inherit, job)).main


def _read(source: PageSource | None, exchange: PageExchange, sites: tuple[str, ...]) -> Iterator[Any]:
    batches = (
        read_pages(exchange.job.files, source, sites, with_restricted=True) if source else [PAGE_SCHEMA.to_frame()]
    )
    for pages in batches:
        yield from exchange.send_by("page", as_listed(pages))
        yield pages.filter(restricted=False, noindex=False).select("page", "links")


def _seen(page_stats: Shard, exchange: PageExchange) -> Iterator[Any]:
    yield from exchange.send_by("page", as_listed(page_stats.read()))


def _merge(shard: Shard, job: Job, closed: ClosedPages | None) -> Iterator[Shard]:
    pages = noindex_unlisted(with_traffic(shard.consume(), has_logs=closed is not None))
    yield as_shard(job, shard.number, closed.restrict(pages) if closed else pages.filter(variants.OF_THE_SITE))


def _claim(shard: Shard, exchange: PageExchange, min_users: int) -> Iterator[Any]:
    yield from exchange.send_by("article", variants.claims(shard.read(), min_users))


def _grant(met: tuple[Shard, Shard | None], exchange: PageExchange) -> Iterator[Any]:
    shard, claims = met
    if claims:
        yield from exchange.send_by("page", variants.granted(shard.read(), claims.consume()))


def _inherit(met: tuple[Shard, Shard | None], job: Job) -> Iterator[Shard]:
    shard, grants = met
    pages = shard.read()
    kept = (variants.with_articles(pages, grants.consume()) if grants else pages).filter(variants.OF_THE_SITE)
    if grants or kept.height < pages.height:
        shard.release()
        shard = as_shard(job, shard.number, kept)
    yield shard
