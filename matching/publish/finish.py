"""The end of every run: write the files made from its tables, and commit."""

from collections.abc import Iterator
from typing import Any

from matching.errors import InputError
from matching.publish.summary import summary_lines
from matching.sessions.survey import PROXY_NOTE
from matching.storage.drafts import Draft
from matching.storage.runs import StoredRun
from matching.storage.tally import Tally


def finish_run(draft: Draft, tally: Tally, description: dict[str, Any]) -> None:
    run = draft.finished(tally, description)
    _check_page_views(run)
    run = draft.finished(Tally.merge([tally, Tally(notes=set(_last_notes(run, draft.replaces)))]), description)
    copies = []
    if run.has("assignments"):
        # Imported here, since a run of logs alone would wait a tenth of a second for them.
        from matching.publish import assignments_csv
        from matching.publish.report import document

        draft.write_file(document.NAME, document.report_html(run, draft.replaces))
        copies.append(document.NAME)
        draft.write_file(assignments_csv.NAME, assignments_csv.assignments_csv(run))
        copies.append(assignments_csv.NAME)
    draft.commit(run, copies)


def _last_notes(run: StoredRun, replaced: StoredRun | None) -> Iterator[str]:
    """What only the whole run can tell."""
    if run.manifest["inputs"].get("blocklist"):
        from matching.ranking.stored import load_blocklist

        yield from load_blocklist(run).notes(run.frame("unassigned", ["page", "reason"]))
    if replaced and (before := replaced.manifest["command"]) != (now := run.manifest["command"]):
        lost = replaced.manifest["tables"].keys() - run.manifest["tables"].keys()
        kept = (
            f" The earlier one stays for now in {replaced.manifest['folder']}." if run.manifest["earlier_runs"] else ""
        )
        lacks = f", and lacks {len(lost):,} of its tables" if lost else ""
        yield f"This `admatch {now}` replaces a run of `admatch {before}`{lacks}.{kept}"


def _check_page_views(run: StoredRun) -> None:
    if run.manifest["counts"].get("pageviews") == 0:
        dropped = next(text for label, text in summary_lines(run) if label == "Dropped")
        advice = "Check the logs, and any --include, --exclude, --since and --until."
        advice = PROXY_NOTE if PROXY_NOTE in run.manifest["notes"] else advice
        raise InputError(f"The logs hold no page view by a person. Dropped: {dropped}. {advice}")
