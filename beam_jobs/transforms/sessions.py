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
from beam_jobs.transforms.shuffle import Exchange, Gather, Shard, shard_count
from beam_jobs.transforms.steps import Step
from matching.logs.batches import Batch, Decoder
from matching.logs.page_views import PageViewRules, select_page_views
from matching.logs.plan import LogFiles
from matching.sessions.build import build_sessions
from matching.sessions.privacy import doubtful_sightings, public_pages
from matching.sessions.settings import SessionSettings
from matching.sessions.site_map import map_of_pages, merge_maps
from matching.sessions.statistics import page_parts, page_stats_table, transitions_table
from matching.sessions.survey import Site, Survey, find_site
from matching.sessions.users import SecretKey, identity_decoders
from matching.sessions.views import view_rows, without_crowds
from matching.storage.tally import Tally


@dataclass(frozen=True)
class SessionInputs:
    logs: LogFiles
    rules: PageViewRules
    settings: SessionSettings
    secret: SecretKey
    links: np.ndarray
    """The site map of `--links`."""


class SessionOutputs(NamedTuple):
    tallies: list[beam.PCollection]
    page_stats: beam.PCollection
    """`Shard`s of the finished table."""
    user_views: beam.PCollection
    """`Shard`s of `Sessions.user_views`, if they were asked for."""
    offset_minutes: beam.PCollection
    """One element: the log's offset from UTC."""
    days: beam.PCollection
    """One element: how many days of traffic the log holds."""


class BuildSessions(beam.PTransform):
    """Frames of (page, links), which may be none → `SessionOutputs`. Writes all tables of the log side."""

    def __init__(self, job: Job, inputs: SessionInputs, with_user_views: bool = True) -> None:
        super().__init__()
        self._job, self._inputs, self._with_user_views = job, inputs, with_user_views

    def expand(self, pages: beam.PCollection) -> SessionOutputs:
        job, inputs, rules, begin = self._job, self._inputs, self._inputs.rules, pages.pipeline
        shards = shard_count(inputs.logs.weight, _logs_per_shard(inputs.logs.weight))
        by_user, doubtful, moves = (Exchange(job, name, shards) for name in ("rows", "doubtful", "moves"))
        totals = Exchange(job, "totals", shard_count(shards, 8))
        work = partial(_keep_page_views, rules, by_user, doubtful)
        read = begin | ReadLogs(
            job, inputs.logs, rules.reader, partial(_decoders, rules), work, ["rows", "doubtful", "survey"]
        )

        survey = read["survey"] | "Survey" >> beam.CombineGlobally(Survey.merge)
        site = survey | Step("Finding the site", job, _find_site, rules, AsList(read["checked"]))
        public = (
            read["doubtful"] | "By doubtful page" >> Gather() | beam.Map(lambda shard: public_pages(shard.consume()))
        )
        maps = pages | beam.Map(map_of_pages), begin | "Links" >> beam.Create([inputs.links])
        site_map = maps | beam.Flatten() | "Site map" >> beam.CombineGlobally(merge_maps)

        builder = _Builder(job, inputs.settings, inputs.secret, totals, moves, self._with_user_views)
        sides = AsSingleton(site.main), AsSingleton(site_map), AsList(public)
        built = (
            read["rows"]
            | "By user" >> Gather()
            | Step("Building sessions", job, builder, *sides, outputs=["totals", "moves", "views"])
        )
        stats = built.totals | "By page" >> Gather() | Step("Counting pages", job, _count_pages, job, outputs=["stats"])
        paths = built.moves | "By source" >> Gather() | Step("Counting paths", job, _count_moves, job)
        return SessionOutputs(
            [read["tallies"], read["checked"], site.tallies, built.tallies, stats.tallies, paths.tallies],
            stats.stats | "Page statistics" >> Gather(),
            built.views | "User views" >> Gather(),
            site.main | "Offset" >> beam.Map(lambda found: found.offset_minutes),
            site.main | "Days" >> beam.Map(lambda found: found.days),
        )


def _logs_per_shard(weight: int) -> int:
    """A few shards even for a small log, so that every worker has some; then as many as keep each one small."""
    return min(max(weight // 8, 4 * MEGABYTE), 160 * MEGABYTE)


def _decoders(rules: PageViewRules) -> dict[str, Decoder]:
    return rules.decoders() | identity_decoders(rules.settings.user_cookie, bool(rules.reader.settings.forwarded_for))


def _keep_page_views(
    rules: PageViewRules, by_user: Exchange, doubtful: Exchange, batch: Batch, _: str
) -> Iterator[Any]:
    selection = select_page_views(batch)
    rows = view_rows(batch, selection, several_sites=len(rules.sites) > 1)
    yield TaggedOutput("survey", Survey.of(batch, selection.views, rows["address"].to_numpy()[: len(selection.views)]))
    sightings = doubtful_sightings(rows)
    rows, crowds = without_crowds(rows.drop("address"))
    yield from (selection.tally, crowds)
    yield from by_user.send(rows, rows["user"].to_numpy())
    yield from doubtful.send(sightings, sightings["key"].to_numpy())


def _find_site(survey: Survey, rules: PageViewRules, _checked: list[Tally]) -> tuple[Site, Tally]:
    return find_site(survey, rules)


@dataclass(frozen=True)
class _Builder:
    job: Job
    settings: SessionSettings
    secret: SecretKey
    totals: Exchange
    moves: Exchange
    with_user_views: bool

    def __call__(self, shard: Shard, site: Site, site_map: np.ndarray, public: list[np.ndarray]) -> Iterator[Any]:
        sessions = build_sessions(shard.consume(), self.settings, self.secret, site, site_map, public)
        yield sessions.tally
        yield self.job.draft.write_table("pageviews", shard.number, sessions.pageview_table())
        yield self.job.draft.write_table("sessions", shard.number, sessions.session_table())
        parts = page_parts(sessions)
        yield from self.totals.send(parts.totals, parts.totals["key"].to_numpy())
        yield from self.moves.send(parts.moves, parts.moves["pair"].to_numpy())
        if self.with_user_views:
            yield Exchange(self.job, "views", 1).send_to(shard.number, sessions.user_views())


def _count_pages(shard: Shard, job: Job) -> Iterator[Any]:
    table = page_stats_table(shard.consume())
    yield job.draft.write_table("page_stats", shard.number, table)
    yield Exchange(job, "stats", 1).send_to(shard.number, table)


def _count_moves(shard: Shard, job: Job) -> Iterator[Tally]:
    yield job.draft.write_table("transitions", shard.number, transitions_table(shard.consume()))
