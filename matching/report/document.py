"""The sections' figures, set in one HTML file that needs nothing else."""

import base64
import hashlib
import json
from typing import Any

from markupsafe import Markup

from matching.exports.html_pages import fewest_users, html_templates, site_name, template_text
from matching.report import actions, audience
from matching.report.changes import changes
from matching.report.lookup import LookupData, lookup_data
from matching.report.results import campaign_results, click_rates
from matching.report.site import ReportedSite
from matching.report.summary import boilerplate_note
from matching.serving.performance import Performance
from matching.sessions.tables import DAYPARTS
from matching.storage.runs import StoredRun
from matching.urls import patterns_for_javascript

NAME = "report.html"
_MOST_BYTES = 4_800_000
_PAGES_WITHOUT_SCRIPTS = 200


def report_html(run: StoredRun, previous: StoredRun | None) -> bytes:
    """`run` must have assignments. The searchable ads and pages get the room that the other sections leave."""
    site, results = ReportedSite.of(run), Performance.of(run)
    templates = html_templates(__package__)
    templates.globals.update(_figures(site, results, previous), **_script())
    document = templates.get_template("report.html")
    room = _MOST_BYTES - len(document.render(lookup=LookupData("", 0, 0)).encode())
    return document.render(lookup=lookup_data(site, results, room)).encode()


def _figures(site: ReportedSite, results: Performance | None, previous: StoredRun | None) -> dict[str, Any]:
    manifest = site.run.manifest
    busiest = site.public_pages.head(_PAGES_WITHOUT_SCRIPTS)
    served = site.served.join(busiest, on="page", how="semi").sort("share", "ad_id", descending=[True, False])
    return {
        "manifest": manifest,
        "counts": manifest["counts"],
        "notes": [*filter(None, [boilerplate_note(manifest)]), *manifest["notes"]],
        "site_name": site_name(site.run, site.public_pages),
        "has_logs": site.has_logs,
        "has_rates": bool(manifest["counts"].get("ctr_sources")),
        "has_bids": site.ads["bid"].count() > 0,
        "public_pages": site.public_pages.height,
        "fewest_users": fewest_users(site.run),
        "coverage": actions.coverage(site),
        "unpaid_pages": actions.unpaid_pages(site),
        "categories_to_sell": actions.categories_to_sell(site),
        "idle_ads": actions.idle_ads(site),
        "stopped_ads": actions.stopped_ads(site),
        "unsure_ads": actions.unsure_ads(site),
        "goals": actions.goals(site),
        "risks": actions.risks(site),
        "results": results,
        "campaigns": results and campaign_results(site, results),
        "busiest_pages": busiest.to_dicts(),
        "busiest_ads": site.with_ads(served).rows_by_key("page", named=True),
        "changes": changes(site, previous),
        "dayparts": DAYPARTS,
        "traffic": audience.traffic(site),
        "segments": audience.segments(site),
        "click_rates": click_rates(site),
    }


def _script() -> dict[str, str]:
    """It knows a pasted address by the snippet's own page key. The browser runs no script but one with this digest."""
    patterns = json.dumps(patterns_for_javascript()).replace("<", "\\u003c")
    keys = template_text("matching.exports", "keys.js").replace("PATTERNS_OF_THE_PIPELINE", patterns)
    script = f'"use strict";\n{keys}\n{template_text(__package__, "report.js")}'
    return {
        "script": Markup(script),
        "script_digest": base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    }
