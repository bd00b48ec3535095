"""Clicks → (shuffle by page) → counts and a sample → a ranker with click rates."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import apache_beam as beam
import polars as pl
from apache_beam.pvalue import AsList, AsSingleton

from beam_jobs.job import Job
from beam_jobs.runners.spill_store import return_freed_memory
from beam_jobs.transforms.logs import MEGABYTE
from beam_jobs.transforms.segments import Segments
from beam_jobs.transforms.sessions import SessionInputs, SessionOutputs
from beam_jobs.transforms.shuffle import Exchange, Gather, Packed, Shard, shard_count
from beam_jobs.transforms.steps import Spread, Step
from matching.content.pages import ClassifiedPages
from matching.ctr.audience import SampledUsers, of_sampled_users, other_key
from matching.ctr.click_counts import (
    Catalogue,
    ClickSource,
    Digest,
    Totals,
    impressions_table,
    narrowed,
    sum_up,
    widened,
)
from matching.ctr.click_reports import read_clicks
from matching.delivery.results import counted_of
from matching.delivery.traffic import Clock
from matching.kernels.hashing import reseeded
from matching.ranking.inputs import AdInputs
from matching.ranking.ranker import Ranker
from matching.sessions.ad_events import impressions_of
from matching.sessions.survey import Site
from matching.sessions.users import SecretKey
from matching.steps.click_rates import (
    RateLearning,
    catalogue_of,
    count_clicks,
    sampled_relevance,
    with_learnt_rates,
    with_saved_model,
)
from matching.storage.counts import Counts


class Audience(NamedTuple):
    """What a run with logs knows of its users."""

    inputs: SessionInputs
    sessions: SessionOutputs
    segments: Segments


class Rated(NamedTuple):
    ranker: beam.PCollection
    step_counts: list[beam.PCollection]
    counted: beam.PCollection | None = None
    """`Packed` `Counted`, where there are clicks."""


class LearnRates(beam.PTransform):
    """`Classified.pages` → the `ranker` with rates. Writes click_counts, click_rates and, from logs, impressions."""

    def __init__(self, job: Job, inputs: AdInputs, ranker: beam.PCollection, audience: Audience | None) -> None:
        super().__init__()
        self._job, self._inputs, self._ranker, self._audience = job, inputs, ranker, audience
        files, uses_users = inputs.clicks, inputs.settings.click_model != "none"
        if (
            files
            and audience
            and uses_users
            and files.key_fingerprint not in (None, audience.inputs.secret.fingerprint)
        ):
            raise other_key(files.path)

    def expand(self, pages: beam.PCollection) -> Rated:
        job, inputs, ranker, audience = self._job, self._inputs, self._ranker, self._audience
        listed = AsList(pages | beam.MapTuple(lambda _, packed: packed.open().frame.select("page", "url", "category")))
        if inputs.ctr_model is not None:
            segments = AsSingleton(audience.segments.table) if audience else None
            rated = ranker | Step("Preparing the CTR model", job, _use_model, job, inputs, listed, segments)
            return Rated(rated.main, [rated.step_counts])

        known = ranker | "Catalogue" >> beam.Map(catalogue_of, listed, inputs.sites)
        catalogue, joined = AsSingleton(known), self._join(pages.pipeline, AsSingleton(known))
        source = ClickSource.of_file(inputs.clicks.path) if inputs.clicks else ClickSource.of_logs(inputs.views)
        summed = known | Step("Checking clicks", job, _sum_up, AsList(joined.main), source)
        totals = AsSingleton(summed.main)
        site = AsSingleton(audience.sessions.site) if audience else None
        count = Step("Counting clicks", job, _count, job, inputs, catalogue, totals, site, outputs=["pairs", "sample"])
        counted = joined.rows | "By page" >> Gather() | count
        sample = AsSingleton(counted.sample | "Sample" >> Gather())
        relevance = pages | Step("Matching clicked pairs", job, _relevance, AsSingleton(ranker), sample, catalogue)
        find_users = Step("Finding the users who saw ads", job, _sampled_users, sample)
        users = AsList((audience.segments.user_pages | find_users).main) if audience else []
        sides = AsSingleton(ranker), catalogue, totals, sample, AsList(relevance.main), users
        learnt = counted.pairs | "Pairs" >> Gather() | Step("Learning click rates", job, _learn, job, inputs, *sides)
        return Rated(learnt.main, [step.step_counts for step in (joined, summed, counted, learnt)], counted.main)

    def _join(self, pipeline: beam.Pipeline, catalogue: AsSingleton) -> Any:
        """`rows`, sent by page, and a `Digest` of each batch."""
        job, files, audience = self._job, self._inputs.clicks, self._audience
        if files:
            by_page = Exchange(job, "rows", shard_count(files.size, 16 * MEGABYTE))
            return (
                pipeline
                | Spread(job, files.parts)
                | Step("Reading clicks", job, _read, by_page, catalogue, outputs=["rows"])
            )
        assert audience is not None
        by_page = Exchange(job, "rows", shard_count(audience.inputs.logs.weight, 256 * MEGABYTE))
        arguments = by_page, catalogue, AsSingleton(audience.sessions.site), audience.inputs.secret
        find = Step("Finding impressions", job, _find_impressions, *arguments, outputs=["rows"])
        return audience.sessions.ad_requests | "Ad requests" >> beam.Flatten() | "By user" >> Gather() | find


def _read(path: str, by_page: Exchange, catalogue: Catalogue) -> Iterator[Any]:
    for rows in read_clicks(by_page.job.files, path, catalogue.ads["ad_id"]):
        yield from _send_joined(rows, by_page, catalogue)


def _find_impressions(
    requests: Shard, by_page: Exchange, catalogue: Catalogue, site: Site, secret: SecretKey
) -> Iterator[Any]:
    rows, dropped = impressions_of(requests.consume(), site, secret)
    yield from (dropped, Counts(findings={"key_fingerprint": secret.fingerprint}))
    yield from _send_joined(rows, by_page, catalogue)


def _send_joined(rows: pl.DataFrame, by_page: Exchange, catalogue: Catalogue) -> Iterator[Any]:
    rows, digest = catalogue.join(rows)
    yield digest
    # Rows with no page go by their ad, which keeps each pair in one shard all the same.
    yield from by_page.send(narrowed(rows), reseeded(rows["page_row"].fill_null(rows["ad_row"]).to_numpy(), 0))


def _sum_up(catalogue: Catalogue, digests: list[Digest], source: ClickSource) -> tuple[Totals, Counts]:
    return sum_up(digests, catalogue, source)


def _count(
    shard: Shard, job: Job, inputs: AdInputs, catalogue: Catalogue, totals: Totals, site: Site | None
) -> Iterator[Any]:
    rows = widened(_partitions(shard))
    counted = count_clicks(job.pending, shard.number, rows, catalogue, totals, job.seed)
    yield counted.counts
    yield Packed(job, counted_of(rows, catalogue, Clock(inputs.timezone, site.offset_minutes if site else 0)))
    if inputs.clicks is None:
        yield job.pending.write_table("impressions", shard.number, impressions_table(rows, catalogue))
    yield Exchange(job, "pairs", 1).send_to(0, counted.pairs)
    yield Exchange(job, "sample", 1).send_to(0, counted.sample)


def _relevance(
    shard: tuple[int, Packed[ClassifiedPages]], ranker: Ranker, sample: Shard, catalogue: Catalogue
) -> Iterator[pl.DataFrame]:
    yield sampled_relevance(ranker, shard[1].open(), sample.read(), catalogue)


def _sampled_users(user_pages: Shard, sample: Shard) -> Iterator[pl.DataFrame]:
    yield of_sampled_users(user_pages.consume(), sample.read())


def _learn(
    pairs: Shard,
    job: Job,
    inputs: AdInputs,
    ranker: Ranker,
    catalogue: Catalogue,
    totals: Totals,
    sample: Shard,
    relevance: list[pl.DataFrame],
    user_pages: list[pl.DataFrame],
) -> Iterator[Any]:
    known = pl.concat(user_pages) if user_pages else None
    users = None if known is None else SampledUsers(known.unique("user_id"), known)
    learning = RateLearning(ranker, inputs, catalogue, totals, users, job.seed)
    rated = with_learnt_rates(job.pending, learning, _partitions(pairs), sample.read(), relevance)
    return_freed_memory()  # or ranking would add its own peak on top of the fits'
    yield from rated


def _use_model(
    ranker: Ranker, job: Job, inputs: AdInputs, pages: list[pl.DataFrame], segments: pl.DataFrame | None
) -> Iterator[Any]:
    yield from with_saved_model(job.pending, ranker, inputs, pages, segments)


def _partitions(shard: Shard) -> list[pl.DataFrame]:
    """One by one, as each has its own narrow types."""
    return [Shard(shard.number, [partition]).consume() for partition in shard.partitions]
