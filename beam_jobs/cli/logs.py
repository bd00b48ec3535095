"""Commands that read logs alone."""

from functools import partial
from typing import Annotated

from cyclopts import Parameter

from beam_jobs.cli.options import BeamArguments, Output, Running, flat
from beam_jobs.cli.terminal import launcher_for, run_and_summarise
from beam_jobs.settings import JobSettings
from matching.logs.settings import LogSettings, SiteSettings, ViewSettings
from matching.sessions.settings import SessionSettings

Logs = Annotated[LogSettings, flat("Logs")]
Site = Annotated[SiteSettings, flat("Site")]
Views = Annotated[ViewSettings, flat("Page views")]
Sessions = Annotated[SessionSettings, flat("Sessions")]


def parse(
    *,
    logs: Logs,
    output: Output,
    site: Site = SiteSettings(),
    running: Running = JobSettings(),
    beam_arguments: BeamArguments = (),
) -> None:
    """Show how each log line is read. Unlike other outputs, this one holds visitors' IP addresses."""
    from beam_jobs.pipelines.logs import describe_logs, wire_parse
    from matching.logs.files import find_logs
    from matching.logs.sample import reader_for

    launcher = launcher_for(output, running, beam_arguments)
    found = find_logs(launcher.files, logs.logs)
    reader = reader_for(launcher.files, found, logs, site.timezone)
    run_and_summarise(launcher, "parse", partial(wire_parse, found, reader), [logs, site], describe_logs(found))


def sessions(
    *,
    logs: Logs,
    output: Output,
    site: Site = SiteSettings(),
    views: Views = ViewSettings(),
    sessions: Sessions = SessionSettings(),
    transitions: Annotated[bool, Parameter(group="Sessions")] = False,
    running: Running = JobSettings(),
    beam_arguments: BeamArguments = (),
) -> None:
    """Find people's page views and visits in the logs.

    Parameters
    ----------
    transitions
        Also count the moves from page to page, as `run` and `segments` do. That takes a little longer.
    """
    from beam_jobs.pipelines.logs import describe_logs, load_session_inputs, wire_sessions

    launcher = launcher_for(output, running, beam_arguments)
    inputs = load_session_inputs(launcher.files, logs, site, views, sessions)
    settings = [logs, site, views, sessions]
    run_and_summarise(
        launcher, "sessions", partial(wire_sessions, inputs, transitions), settings, describe_logs(inputs.logs)
    )
