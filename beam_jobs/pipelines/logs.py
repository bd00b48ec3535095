"""`parse` and `sessions`."""

from typing import Any

import apache_beam as beam
import numpy as np

from beam_jobs.job import Job
from beam_jobs.transforms.logs import ParseLogs
from beam_jobs.transforms.sessions import BuildSessions, SessionInputs
from matching.errors import Mistakes
from matching.logs.files import LogFiles, find_logs
from matching.logs.layouts import grammar_for
from matching.logs.page_views import PageViewRules
from matching.logs.requests import LogReader
from matching.logs.sample import reader_for
from matching.logs.settings import LogSettings, SiteSettings, ViewSettings
from matching.sessions.settings import SessionSettings
from matching.sessions.site_map import map_of_link_table, merge_maps, read_links
from matching.sessions.users import SecretKey
from matching.storage.files import FileSystem


def load_session_inputs(
    files: FileSystem, logs: LogSettings, site: SiteSettings, views: ViewSettings, sessions: SessionSettings
) -> SessionInputs:
    with Mistakes() as mistakes:
        mistakes.attempt(grammar_for, logs, views.user_cookie)
        found = mistakes.attempt(find_logs, files, logs.logs)
        secret = mistakes.attempt(SecretKey.load, files, sessions.key_file)
        links = mistakes.attempt(_load_links, files, sessions.links, site.sites) if sessions.links else merge_maps([])
    reader = reader_for(files, found, logs, site.timezone, views.user_cookie)
    rules = PageViewRules(reader, views, site.sites, with_referrers="h3" in sessions.rules)
    return SessionInputs(found, rules, sessions, secret, links)


def _load_links(files: FileSystem, path: str, sites: tuple[str, ...]) -> np.ndarray:
    return map_of_link_table(read_links(files, path, sites))


def describe_logs(logs: LogFiles) -> dict[str, Any]:
    """For the inputs of `run.json`."""
    return {"logs": [{"path": file.path, "bytes": file.size} for file in logs.files]}


def wire_parse(logs: LogFiles, reader: LogReader, pipeline: beam.Pipeline, job: Job) -> list[beam.PCollection]:
    return pipeline | ParseLogs(job, logs, reader)


def wire_sessions(
    inputs: SessionInputs, transitions: bool, pipeline: beam.Pipeline, job: Job
) -> list[beam.PCollection]:
    return (pipeline | BuildSessions(job, inputs, with_transitions=transitions)).step_counts


def wire_page_stats(inputs: SessionInputs, pipeline: beam.Pipeline, job: Job) -> list[beam.PCollection]:
    """For `fetch`: the logs as `run` reads them when no page is listed, with the pages behind a password."""
    return (pipeline | "No pages" >> beam.Create([]) | BuildSessions(job, inputs, with_transitions=False)).step_counts
