"""The sections' figures, set in one HTML file that needs nothing else."""

import base64
import hashlib
from collections.abc import Callable, Iterable
from importlib.resources import files
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from matching.report import assignments, coverage, wording
from matching.report.changes import changes
from matching.report.click_rates import click_rates
from matching.report.idle_ads import JUDGED_PAGES, idle_ads
from matching.report.segments import segments
from matching.report.site import ReportedSite, fewest_users
from matching.report.traffic import traffic
from matching.sessions.tables import DAYPARTS
from matching.storage.runs import StoredRun
from matching.urls import site_of

NAME = "report.html"
_MOST_BYTES = 4_900_000


def report_html(run: StoredRun, previous: StoredRun | None) -> bytes:
    """`run` must have assignments. Their table gets the room that the other sections leave."""
    site = ReportedSite.of(run)
    templates = _templates()
    templates.globals.update(_figures(site, previous))
    document = templates.get_template("report.html")
    room = _MOST_BYTES - len(document.render(page_rows=[]).encode())
    page_row = vars(templates.get_template("report_page_row.html").module)["page_row"]
    return document.render(page_rows=_fitted(assignments.pages_with_ads(site), page_row, room)).encode()


def _figures(site: ReportedSite, previous: StoredRun | None) -> dict[str, Any]:
    manifest = site.run.manifest
    return {
        "manifest": manifest,
        "counts": manifest["counts"],
        "site_name": _site_name(site),
        "has_logs": site.has_logs,
        "public_pages": site.public_pages.height,
        "fewest_users": fewest_users(site.run),
        "coverage": coverage.coverage(site),
        "bare_pages": coverage.bare_pages(site),
        "unsold_topics": coverage.unsold_topics(site),
        "idle_ads": idle_ads(site),
        "judged_pages": JUDGED_PAGES,
        "stopped_ads": coverage.stopped_ads(site),
        "goals": coverage.goals(site),
        "changes": changes(site, previous),
        "factors": assignments.score_factors(site),
        "ads_per_page": assignments.ADS_PER_PAGE,
        "dayparts": DAYPARTS,
        "traffic": traffic(site),
        "segments": segments(site),
        "click_rates": click_rates(site),
    }


def _site_name(site: ReportedSite) -> str:
    named = site.run.manifest["findings"].get("sites") or site.run.manifest["settings"].get("site")
    busiest = site.public_pages["link"].drop_nulls().head(1)
    return ", ".join(named or map(site_of, busiest))


def _templates() -> Environment:
    templates = Environment(
        loader=PackageLoader("matching.report"),
        extensions=["jinja2.ext.do"],
        autoescape=True,
        finalize=wording.clipped,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters.update({function.__name__: function for function in wording.FILTERS})
    style, script = (
        files("matching.report").joinpath("templates", name).read_text("utf-8") for name in ("report.css", "report.js")
    )
    # The browser runs no script but the one with this digest.
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    templates.globals.update(style=Markup(style), script=Markup(script), script_digest=digest)
    return templates


def _fitted(pages: Iterable[dict[str, Any]], render: Callable[[dict[str, Any]], Markup], room: int) -> list[Markup]:
    rows = []
    for row in map(render, pages):
        room -= len(row.encode())
        if room < 0:
            break
        rows.append(row)
    return rows
