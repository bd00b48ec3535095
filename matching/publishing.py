"""The end of every run: write the files made from its tables, and the last checks and notes."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from matching.errors import InputError
from matching.report.summary import boilerplate_finding, dropped_requests
from matching.sessions.privacy import private_notes
from matching.sessions.survey import PROXY_NOTE
from matching.storage.counts import Counts
from matching.storage.pending_runs import PendingRun
from matching.storage.runs import StoredRun

_TELLING_TABLES = {"requests": "requests", "pageviews": "page views", "pages": "pages", "ads": "ads"}
_FAR_FEWER = 2  # times


def finish_run(pending: PendingRun, counts: Counts, description: dict[str, Any]) -> tuple[StoredRun, list[str]]:
    """What `PendingRun.commit` takes."""
    run = pending.finished(counts, description)
    _check_page_views(run)
    last = Counts(notes=set(_last_notes(run, pending.replaces)))
    if run.has("pages"):
        last.findings["boilerplate"] = boilerplate_finding(run)
    run = pending.finished(Counts.merge([counts, last]), description)
    copies = []
    if run.has("assignments"):
        # Imported here, since a run of logs alone would wait a tenth of a second for them.
        from matching.exports.tables import ASSIGNMENTS_CSV, assignments_csv
        from matching.report import document

        with ThreadPoolExecutor(1) as beside:
            table = beside.submit(assignments_csv, run)
            pending.write_file(document.NAME, document.report_html(run, pending.replaces))
            pending.write_file(ASSIGNMENTS_CSV, table.result())
        copies = [document.NAME, ASSIGNMENTS_CSV]
    return run, copies


def _last_notes(run: StoredRun, replaced: StoredRun | None) -> Iterator[str]:
    """What only the whole run can tell."""
    yield from private_notes(run.manifest["counts"])
    if run.has("assignments"):
        from matching.ranking.stored import unmatched_notes

        yield from unmatched_notes(run)
    if replaced and (loss := _loss(run.manifest, replaced.manifest)):
        is_kept = bool(run.manifest["earlier_runs"])
        yield f"{loss} The earlier one stays for now in {replaced.manifest['folder']}." if is_kept else loss


def _loss(now: dict[str, Any], before: dict[str, Any]) -> str | None:
    """How a run is less than the one that it replaces, by their manifests."""
    if now["command"] != before["command"]:
        lost = before["tables"].keys() - now["tables"].keys()
        lacks = f", and lacks {len(lost):,} of its tables" if lost else ""
        return f"This `admatch {now['command']}` replaces a run of `admatch {before['command']}`{lacks}."
    for table, rows in _TELLING_TABLES.items():
        has, had = now["tables"].get(table, 0), before["tables"].get(table, 0)
        if has * _FAR_FEWER < had:
            return f"This run has far fewer {rows} than the one that it replaces: {has:,} against {had:,}."
    is_for_a_later_day = now["findings"].get("date", "") > before["findings"].get("date", "")
    period, earlier_period = now["findings"].get("period"), before["findings"].get("period")
    if is_for_a_later_day and period and earlier_period and period[1] <= earlier_period[1]:
        return f"The logs end on {period[1]}, no later than those of the run that this one replaces."
    return None


def _check_page_views(run: StoredRun) -> None:
    if run.manifest["counts"].get("pageviews") == 0:
        dropped = dropped_requests(run.manifest["counts"])
        advice = "Check the logs, and any --include, --exclude, --since and --until."
        advice = PROXY_NOTE if PROXY_NOTE in run.manifest["notes"] else advice
        raise InputError(f"The logs hold no page view by a person. Dropped: {dropped}. {advice}")
