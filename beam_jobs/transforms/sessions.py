"""Logs → page views → (shuffle by user) → sessions → (shuffle by page) → page statistics."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import apache_beam as beam
import numpy as np
from apache_beam.pvalue import AsList, AsSingleton, TaggedOutput

from beam_jobs.job import Job
from beam_jobs.transforms.logs import MEGABYTE, ReadLogs
from beam_jobs.transforms.shuffle import Exchange, Gather, Packed, Shard, as_shard, shard_count
from beam_jobs.transforms.steps import Spread, Step
from matching.delivery.traffic import logged_views
from matching.logs.batches import Batch, Decoder
from matching.logs.files import LogFiles
from matching.logs.page_views import PageViewRules, select_page_views
from matching.sessions.ad_events import ad_requests, has_ad_requests, marks_of_machines
from matching.sessions.build import build_sessions
from matching.sessions.privacy import ClosedPages, password_signs, personal_sightings, public_pages
from matching.sessions.robots import without_crowds
from matching.sessions.settings import SessionSettings
from matching.sessions.site_map import map_of_pages, merge_maps
from matching.sessions.survey import Site, Survey, find_site
from matching.sessions.tables import page_moves, page_stats_table, page_totals, transitions_table
from matching.sessions.users import SecretKey, identity_decoders
from matching.sessions.views import view_rows
from matching.storage.counts import Counts


@dataclass(frozen=True)
class SessionInputs:
    logs: LogFiles
    rules: PageViewRules
    settings: SessionSettings
    secret: SecretKey
    links: np.ndarray
    """The site map of `--links`."""


class SessionOutputs(NamedTuple):
    step_counts: list[beam.PCollection]
    page_stats: beam.PCollection
    """`Shard`s of the finished table."""
    closed_pages: beam.PCollection | None
    """The one `ClosedPages`, if there are pages."""
    user_views: beam.PCollection
    """`Shard`s of `Sessions.user_views`."""
    logged_views: beam.PCollection
    """`Packed` `LoggedViews`, for the forecast."""
    site: beam.PCollection
    """The one `Site`."""
    offset: beam.PCollection
    """The logs' offset from UTC, in minutes."""
    ad_requests: tuple[beam.PCollection, ...]
    """Partitions, by user, of what `impressions_of` takes."""
    any_ad_requests: beam.PCollection
    """Empty unless the logs have some, or the user's patterns promise them. Work on them waits for this sign."""


class BuildSessions(beam.PTransform):
    """Frames of (page, links) → `SessionOutputs`. Writes all tables of the log side.

    Applied to the pipeline itself, it knows no pages and gives no `user_views`.
    """

    def __init__(
        self, job: Job, inputs: SessionInputs, with_ad_requests: bool = False, with_transitions: bool = True
    ) -> None:
        super().__init__()
        self._job, self._inputs = job, inputs
        self._with_ad_requests, self._with_transitions = with_ad_requests, with_transitions

    def expand(self, pages: beam.PCollection | beam.pvalue.PBegin) -> SessionOutputs:
        job, inputs, rules = self._job, self._inputs, self._inputs.rules
        shards = shard_count(inputs.logs.weight, _logs_per_shard(inputs.logs.weight))
        by_user = Exchange(job, "rows", shards)
        sightings, totals = (Exchange(job, name, shard_count(shards, 8)) for name in ("sightings", "totals"))
        moves = Exchange(job, "moves", totals.shards) if self._with_transitions else None
        ads = Exchange(job, "ads", shards) if self._with_ad_requests else None
        has_pages = isinstance(pages, beam.PCollection)
        keep = partial(_keep_page_views, rules, has_pages, by_user, sightings, ads)
        outputs = ["rows", "sightings", "passwords", "survey", "ads", "any_ads"]
        read = pages.pipeline | ReadLogs(job, inputs.logs, rules.reader, partial(_decoders, rules), keep, outputs)

        survey = read["survey"] | beam.CombinePerKey(Survey.merge)
        site = survey | Step("Finding the site", job, _find_site, rules, AsList(read["checked"]))
        public = read["sightings"] | "By address" >> Gather() | beam.Map(_public_pages, AsSingleton(site.main))
        site_map = inputs.links
        if has_pages:
            maps = pages | beam.Map(map_of_pages), pages.pipeline | Spread(job, [inputs.links])
            site_map = AsSingleton(maps | beam.Flatten() | beam.CombineGlobally(merge_maps).without_defaults())

        builder = _Builder(job, inputs.settings, inputs.secret, totals, moves, ads, with_user_views=has_pages)
        sides = AsSingleton(site.main), site_map, AsList(public), AsList(read["any_ads"])
        build = Step("Building sessions", job, builder, *sides, outputs=["totals", "moves", "ads", "logged"])
        built = read["rows"] | "By user" >> Gather() | build
        stats = built.totals | "By page" >> Gather() | Step("Counting pages", job, _count_pages, job)
        step_counts = [read["step_counts"], read["checked"], site.step_counts, built.step_counts, stats.step_counts]
        closed = None
        if has_pages:
            signs = AsList(read["passwords"]), AsList(stats.main)
            found = site.main | Step("Finding pages behind a password", job, _closed_pages, job, *signs)
            closed = found.main
            step_counts.append(found.step_counts)
        if moves:
            paths = built.moves | "By move" >> Gather() | Step("Counting paths", job, _count_moves, job)
            step_counts.append(paths.step_counts)
        ad_events = (read["ads"], built.ads), read["any_ads"]
        offset = site.main | "Offset" >> beam.Map(lambda found: found.offset_minutes)
        return SessionOutputs(step_counts, stats.main, closed, built.main, built.logged, site.main, offset, *ad_events)


def _logs_per_shard(weight: int) -> int:
    """A few shards even for a small log, so that every worker has some; then as many as keep each one small."""
    return min(max(weight // 8, 4 * MEGABYTE), 320 * MEGABYTE)


def _decoders(rules: PageViewRules) -> dict[str, Decoder]:
    return rules.decoders() | identity_decoders(rules.reader, rules.settings.user_cookie)


def _keep_page_views(
    rules: PageViewRules,
    has_pages: bool,
    by_user: Exchange,
    sightings: Exchange,
    ads: Exchange | None,
    batch: Batch,
    _: str,
) -> Iterator[Any]:
    selection = select_page_views(batch)
    rows = view_rows(selection, several_sites=len(rules.sites) > 1)
    yield TaggedOutput("survey", (0, Survey.of(selection.views)))
    seen = personal_sightings(selection.views, rows)
    rows, crowds = without_crowds(rows)
    yield from (selection.counts, crowds)
    if has_pages:
        yield TaggedOutput("passwords", password_signs(batch, selection, several_sites=len(rules.sites) > 1))
    yield from by_user.send(rows, rows["user"].to_numpy())
    yield from sightings.send(seen, seen["key"].to_numpy())
    if ads and (rules.settings.click_url or has_ad_requests(batch)):
        requests, dropped = ad_requests(batch)
        yield from (TaggedOutput("any_ads", True), dropped, *ads.send(requests, requests["user"].to_numpy()))


def _find_site(keyed: tuple[int, Survey], rules: PageViewRules, _checked: list[Counts]) -> tuple[Site, Counts]:
    return find_site(keyed[1], rules)


def _public_pages(sightings: Shard, site: Site) -> np.ndarray:
    return public_pages(sightings.consume(), site)


def _closed_pages(site: Site, job: Job, signs: list[Any], page_stats: list[Shard]) -> tuple[ClosedPages, Counts]:
    closed, counts = ClosedPages.find(signs, map(Shard.read, page_stats), site)
    closed.save(job.pending)
    return closed, counts


@dataclass(frozen=True)
class _Builder:
    job: Job
    settings: SessionSettings
    secret: SecretKey
    totals: Exchange
    moves: Exchange | None
    ads: Exchange | None
    with_user_views: bool

    def __call__(
        self, shard: Shard, site: Site, site_map: np.ndarray, public: list[np.ndarray], any_ads: list[bool]
    ) -> Iterator[Any]:
        users = shard.read()["user"].unique().to_numpy() if any_ads else np.empty(0, np.uint64)
        sessions = build_sessions(shard.consume(), self.settings, self.secret, site, site_map, public)
        if self.ads and any_ads:
            yield self.ads.send_to(shard.number, marks_of_machines(users, sessions.user))
        yield sessions.counts
        yield self.job.pending.write_table("pageviews", shard.number, sessions.pageview_table())
        yield self.job.pending.write_table("sessions", shard.number, sessions.session_table())
        yield from self.totals.send(page_totals(sessions), sessions.keys)
        if self.moves:
            moves = page_moves(sessions)
            yield from self.moves.send(moves, moves["source_key"].to_numpy() + moves["target_key"].to_numpy())
        if self.with_user_views:
            yield as_shard(self.job, shard.number, sessions.user_views())
            yield TaggedOutput("logged", Packed(self.job, logged_views(sessions)))


def _count_pages(shard: Shard, job: Job) -> Iterator[Any]:
    table = page_stats_table(shard.consume())
    yield job.pending.write_table("page_stats", shard.number, table)
    yield as_shard(job, shard.number, table)


def _count_moves(shard: Shard, job: Job) -> Iterator[Counts]:
    yield job.pending.write_table("transitions", shard.number, transitions_table(shard.consume()))
