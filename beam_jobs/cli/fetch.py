"""The command that reads a live site."""

from collections.abc import Callable
from functools import partial
from tempfile import TemporaryDirectory
from typing import Annotated

from cyclopts import Parameter

from beam_jobs.cli.logs import Logs, Site, Views
from beam_jobs.cli.options import flat
from beam_jobs.cli.terminal import print_summary, showing_progress
from beam_jobs.settings import JobSettings
from matching.logs.settings import LogSettings, SiteSettings, ViewSettings
from matching.ranking.settings import RankingSettings
from matching.sessions.settings import SessionSettings
from matching.sources.fetching.settings import FetchSettings
from matching.storage.settings import OutputSettings


def fetch(
    url: str,
    /,
    *,
    out: Annotated[str, Parameter(group="Fetching")],
    limits: Annotated[FetchSettings, flat("Fetching")] = FetchSettings(),
    logs: Logs | None = None,
    site: Site = SiteSettings(),
    views: Views = ViewSettings(),
) -> None:
    """Download your site's pages into a folder for --pages. Later calls fetch only what has changed.

    Parameters
    ----------
    url
        The site's address, such as https://example.com.
    out
        A folder on this machine: a new one, or that of an earlier call.
    """
    from matching.sources.fetching.site import fetch_site

    with showing_progress() as show:
        in_logs = partial(_public_pages, logs, site, views, show) if logs else None
        lines = fetch_site(url, out, limits, views, in_logs, show)
    print_summary(lines)


def _public_pages(logs: LogSettings, site: SiteSettings, views: ViewSettings, show: Callable[[str], None]) -> list[str]:
    """Those that `admatch run` would name, the busiest first."""
    from beam_jobs.pipelines.logs import load_session_inputs, wire_page_stats
    from beam_jobs.runners.launch import Launcher
    from matching.content.pages import as_listed, is_public, with_traffic
    from matching.sessions.privacy import ClosedPages

    with TemporaryDirectory() as folder:
        launcher = Launcher(OutputSettings(folder), JobSettings(), ())
        inputs = load_session_inputs(launcher.files, logs, site, views, SessionSettings())
        run = launcher.run("sessions", partial(wire_page_stats, inputs), [], {}, show)
        seen = ClosedPages.of(run).restrict(with_traffic(as_listed(run.frame("page_stats")), has_logs=True))
    pages = seen.filter(is_public(RankingSettings.min_users))
    return pages.sort("views", descending=True, maintain_order=True)["page"].to_list()
