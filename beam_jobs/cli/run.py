"""The commands that read both logs and pages: the main job, and `segments`."""

from functools import partial
from typing import Annotated

from beam_jobs.cli.content import Ads, Content, Pages, Ranking, Relevance
from beam_jobs.cli.logs import Logs, Sessions, Site, Views
from beam_jobs.cli.options import BeamArguments, Output, Running, flat
from beam_jobs.cli.terminal import launcher_for, run_and_summarise
from beam_jobs.settings import JobSettings
from matching.content.settings import ContentSettings
from matching.errors import Mistakes
from matching.logs.settings import SiteSettings, ViewSettings
from matching.ranking.settings import PageFiles, RankingSettings, RelevanceSettings
from matching.segments.settings import SegmentSettings
from matching.sessions.settings import SessionSettings

Segments = Annotated[SegmentSettings, flat("Segments")]


def run(
    *,
    logs: Logs,
    ads: Ads,
    output: Output,
    pages: Pages = PageFiles(),
    content: Content = ContentSettings(),
    site: Site = SiteSettings(),
    views: Views = ViewSettings(),
    sessions: Sessions = SessionSettings(),
    segments: Segments = SegmentSettings(),
    relevance: Relevance = RelevanceSettings(),
    ranking: Ranking = RankingSettings(),
    running: Running = JobSettings(),
    beam_arguments: BeamArguments = (),
) -> None:
    """Choose the ads for every page, plan the day's delivery, and write the report.

    Most sites need only --logs, --pages, --ads and --out. Keep one --out for the nightly run, and give trials another.
    """
    from beam_jobs.pipelines.logs import describe_logs, load_session_inputs
    from beam_jobs.pipelines.run import RunInputs, wire_run
    from matching.steps.inputs import load_ads, load_pages

    launcher = launcher_for(output, running, beam_arguments)
    with Mistakes() as mistakes:
        page_inputs = mistakes.attempt(load_pages, launcher.files, pages, site, content)
        site = page_inputs.site if page_inputs else site
        inputs = RunInputs(
            mistakes.attempt(load_session_inputs, launcher.files, logs, site, views, sessions),
            page_inputs,
            mistakes.attempt(load_ads, launcher.files, ads, site, relevance, ranking, views),
            segments,
        )
    settings = [logs, site, views, sessions, segments, content, relevance, ranking]
    files = describe_logs(inputs.logs.logs) | vars(pages) | vars(ads)
    run_and_summarise(launcher, "run", partial(wire_run, inputs), settings, files)


def segments(
    *,
    logs: Logs,
    output: Output,
    segments: Segments = SegmentSettings(),
    pages: Pages = PageFiles(),
    content: Content = ContentSettings(),
    site: Site = SiteSettings(),
    views: Views = ViewSettings(),
    sessions: Sessions = SessionSettings(),
    running: Running = JobSettings(),
    beam_arguments: BeamArguments = (),
) -> None:
    """Group readers by what they read."""
    from beam_jobs.pipelines.logs import describe_logs, load_session_inputs
    from beam_jobs.pipelines.run import wire_segments
    from matching.steps.inputs import load_pages

    launcher = launcher_for(output, running, beam_arguments)
    with Mistakes() as mistakes:
        page_inputs = mistakes.attempt(load_pages, launcher.files, pages, site, content)
        site = page_inputs.site if page_inputs else site
        log_inputs = mistakes.attempt(load_session_inputs, launcher.files, logs, site, views, sessions)
    wiring = partial(wire_segments, log_inputs, page_inputs, segments)
    settings = [logs, site, views, sessions, content, segments]
    run_and_summarise(launcher, "segments", wiring, settings, describe_logs(log_inputs.logs) | vars(pages))
