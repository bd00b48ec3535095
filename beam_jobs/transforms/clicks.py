"""The logs' ad events, or a report → (shuffle by page) → counts and a sample → a ranker with click rates."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import apache_beam as beam
import polars as pl
from apache_beam.pvalue import AsList, AsSingleton

from beam_jobs.job import Job
from beam_jobs.runners.memory import return_freed_memory
from beam_jobs.runners.staging import by_reference
from beam_jobs.transforms.logs import MEGABYTE
from beam_jobs.transforms.segments import Segments
from beam_jobs.transforms.sessions import SessionInputs, SessionOutputs
from beam_jobs.transforms.shuffle import Exchange, Gather, Packed, Shard, as_shard, shard_count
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
from matching.delivery.holdout import holdout_hours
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
    check_needs_no_rates,
    count_clicks,
    sampled_relevance,
    with_learnt_rates,
    with_saved_model,
)
from matching.storage.batches import joined_up_to
from matching.storage.counts import Counts


class Audience(NamedTuple):
    """What a run with logs knows of its users."""

    inputs: SessionInputs
    sessions: SessionOutputs
    segments: Segments


class AdEvents(NamedTuple):
    """What the logs hold of impressions and clicks. Where they hold none, every collection is empty."""

    catalogue: beam.PCollection
    digests: beam.PCollection
    rows: beam.PCollection
    """`Shard`s of the joined rows, by page, if the rates are to come from them."""
    counted: beam.PCollection
    """`Packed` `Counted`."""
    holdout: beam.PCollection
    """Frames of `holdout_hours`."""
    step_counts: list[beam.PCollection]


class CountAdEvents(beam.PTransform):
    """`Classified.pages` → `AdEvents`. Writes impressions."""

    def __init__(self, job: Job, inputs: AdInputs, ranker: beam.PCollection, audience: Audience) -> None:
        super().__init__()
        self._job, self._inputs, self._ranker, self._audience = job, inputs, ranker, audience

    def expand(self, pages: beam.PCollection) -> AdEvents:
        job, inputs, logs, sessions = self._job, self._inputs, self._audience.inputs, self._audience.sessions
        wanted = AsList(sessions.any_ad_requests)
        listed = AsList(pages | "Pages" >> beam.Filter(_only_if, wanted) | beam.MapTuple(_listed))
        known = self._ranker | beam.Filter(_only_if, wanted) | beam.Map(catalogue_of, listed, inputs.sites)
        sides = inputs, AsSingleton(known, None), AsSingleton(sessions.site)
        by_page = Exchange(job, "rows", shard_count(logs.logs.weight, 256 * MEGABYTE))
        find = Step("Finding impressions", job, _find, by_page, logs.secret, *sides, outputs=["rows", "holdout"])
        found = sessions.ad_requests | beam.Flatten() | "By user" >> Gather() | find
        count = Step("Counting impressions", job, _count_impressions, job, *sides, outputs=["rows"])
        counted = found.rows | "By page" >> Gather() | count
        step_counts = [found.step_counts, counted.step_counts]
        return AdEvents(known, found.main, counted.rows, counted.main, found.holdout, step_counts)


class Rated(NamedTuple):
    ranker: beam.PCollection
    step_counts: list[beam.PCollection]
    counted: beam.PCollection | None = None
    """`Packed` `Counted`, of a report."""


class LearnRates(beam.PTransform):
    """`Classified.pages` → the `ranker` with rates. Writes click_counts and click_rates.

    With no report and no model, the rates come from the `events`. If there are none, the ranker stays as it is.
    """

    def __init__(
        self, job: Job, inputs: AdInputs, ranker: beam.PCollection, audience: Audience | None, events: AdEvents | None
    ) -> None:
        super().__init__()
        self._job, self._inputs, self._ranker, self._audience, self._events = job, inputs, ranker, audience, events
        files, uses_users = inputs.clicks, inputs.settings.click_model != "none"
        if (
            files
            and audience
            and uses_users
            and files.key_fingerprint not in (None, audience.inputs.secret.fingerprint)
        ):
            raise other_key(files.path)

    def expand(self, pages: beam.PCollection) -> Rated:
        job, inputs, ranker, audience, events = self._job, self._inputs, self._ranker, self._audience, self._events
        if inputs.clicks_in_logs:
            assert events is not None
            rated = self._learn(pages, events.catalogue, events.digests, events.rows, ClickSource.of_logs(inputs.views))
            learnt = AsList(by_reference(job, rated.ranker, Ranker))
            return Rated((ranker | Step("Choosing click rates", job, _rated_if_any, learnt)).main, rated.step_counts)

        listed = AsList(pages | beam.MapTuple(_listed))
        if inputs.clicks is None:
            segments = AsSingleton(audience.segments.table) if audience else None
            modelled = ranker | Step("Preparing the CTR model", job, _use_model, job, inputs, listed, segments)
            return Rated(modelled.main, [modelled.step_counts])

        known = ranker | "Catalogue" >> beam.Map(catalogue_of, listed, inputs.sites)
        by_page = Exchange(job, "rows", shard_count(inputs.clicks.size, 16 * MEGABYTE))
        read = Step("Reading clicks", job, _read, by_page, AsSingleton(known), outputs=["rows"])
        joined = pages.pipeline | Spread(job, inputs.clicks.parts) | read
        rows = joined.rows | "By page" >> Gather()
        return self._learn(pages, known, joined.main, rows, ClickSource.of_file(inputs.clicks.path))

    def _learn(
        self,
        pages: beam.PCollection,
        known: beam.PCollection,
        digests: beam.PCollection,
        rows: beam.PCollection,
        source: ClickSource | None,
    ) -> Rated:
        job, inputs, ranker, audience = self._job, self._inputs, AsSingleton(self._ranker), self._audience
        summed = known | Step("Checking clicks", job, _sum_up, AsList(digests), source)
        catalogue, totals = AsSingleton(known, None), AsSingleton(summed.main, None)
        site = AsSingleton(audience.sessions.site) if audience else None
        count = Step("Counting clicks", job, _count, job, inputs, catalogue, totals, site, outputs=["pairs", "sample"])
        counted = rows | count
        sample = AsSingleton(counted.sample | "Sample" >> Gather(), None)
        relevance = pages | Step("Matching clicked pairs", job, _relevance, ranker, sample, catalogue)
        find_users = Step("Finding the users who saw ads", job, _sampled_users, sample)
        users = AsList((audience.segments.user_pages | find_users).main) if audience else []
        sides = ranker, catalogue, totals, sample, AsList(relevance.main), users
        learnt = counted.pairs | "Pairs" >> Gather() | Step("Learning click rates", job, _learn, job, inputs, *sides)
        return Rated(learnt.main, [step.step_counts for step in (summed, counted, learnt)], counted.main)


def _only_if(_: Any, signs: list[bool]) -> bool:
    return bool(signs)


def _listed(_: int, pages: Packed[ClassifiedPages]) -> pl.DataFrame:
    return pages.open().frame.select("page", "url", "category")


def _rated_if_any(ranker: Ranker, rated: list[Ranker]) -> Iterator[Ranker]:
    if not rated:
        check_needs_no_rates(ranker)
    yield rated[0] if rated else ranker


def _read(path: str, by_page: Exchange, catalogue: Catalogue) -> Iterator[Any]:
    for rows in joined_up_to(64 * MEGABYTE, read_clicks(by_page.job.files, path, catalogue.ads["ad_id"])):
        yield from _send_joined(rows, by_page, catalogue)


def _find(
    requests: Shard, by_page: Exchange, secret: SecretKey, inputs: AdInputs, catalogue: Catalogue, site: Site
) -> Iterator[Any]:
    rows, counts = impressions_of(requests.consume(), site, secret, catalogue.ads["ad_id"])
    yield counts
    if rows.height:
        yield Counts(findings={"key_fingerprint": secret.fingerprint})
        yield beam.pvalue.TaggedOutput("holdout", holdout_hours(rows, Clock(inputs.timezone, site.offset_minutes)))
        yield from _send_joined(rows.drop("arm"), by_page, catalogue)


def _count_impressions(shard: Shard, job: Job, inputs: AdInputs, catalogue: Catalogue, site: Site) -> Iterator[Any]:
    rows = widened(_partitions(shard))
    yield job.pending.write_table("impressions", shard.number, impressions_table(rows, catalogue))
    yield Packed(job, counted_of(rows, catalogue, Clock(inputs.timezone, site.offset_minutes)))
    if inputs.clicks_in_logs:
        yield beam.pvalue.TaggedOutput("rows", as_shard(job, shard.number, narrowed(rows)))


def _send_joined(rows: pl.DataFrame, by_page: Exchange, catalogue: Catalogue) -> Iterator[Any]:
    rows, digest = catalogue.join(rows)
    yield digest
    # Rows with no page go by their ad, which keeps each pair in one shard all the same.
    yield from by_page.send(narrowed(rows), reseeded(rows["page_row"].fill_null(rows["ad_row"]).to_numpy(), 0))


def _sum_up(catalogue: Catalogue, digests: list[Digest], source: ClickSource | None) -> Iterator[Any]:
    if digests or source:
        yield from sum_up(digests, catalogue, source)


def _count(
    shard: Shard, job: Job, inputs: AdInputs, catalogue: Catalogue, totals: Totals, site: Site | None
) -> Iterator[Any]:
    rows = widened(_partitions(shard))
    counted = count_clicks(job.pending, shard.number, rows, catalogue, totals, job.seed)
    yield counted.counts
    if inputs.clicks:
        yield Packed(job, counted_of(rows, catalogue, Clock(inputs.timezone, site.offset_minutes if site else 0)))
    yield Exchange(job, "pairs", 1).send_to(0, counted.pairs)
    yield Exchange(job, "sample", 1).send_to(0, counted.sample)


def _relevance(
    shard: tuple[int, Packed[ClassifiedPages]], ranker: Ranker, sample: Shard | None, catalogue: Catalogue
) -> Iterator[pl.DataFrame]:
    if sample:
        yield sampled_relevance(ranker, shard[1].open(), sample.read(), catalogue)


def _sampled_users(user_pages: Shard, sample: Shard | None) -> Iterator[pl.DataFrame]:
    if sample:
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
