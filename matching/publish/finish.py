"""The end of every run: write the files made from its tables, and commit."""

from typing import Any

from matching.errors import InputError
from matching.publish import assignments_csv
from matching.publish.report import document
from matching.publish.summary import summary_lines
from matching.storage.drafts import Draft
from matching.storage.runs import StoredRun
from matching.storage.tally import Tally


def finish_run(draft: Draft, tally: Tally, description: dict[str, Any]) -> None:
    run = draft.finished(tally, description)
    _check_page_views(run)
    copies = []
    if run.has("assignments"):
        draft.write_file(document.NAME, document.report_html(run, draft.replaces))
        copies.append(document.NAME)
        draft.write_file(assignments_csv.NAME, assignments_csv.assignments_csv(run))
        copies.append(assignments_csv.NAME)
    draft.commit(run, copies)


def _check_page_views(run: StoredRun) -> None:
    if run.manifest["counts"].get("pageviews") == 0:
        dropped = next(text for label, text in summary_lines(run) if label == "Dropped")
        advice = run.manifest["notes"] or ["Check the logs, and any --include, --exclude, --since and --until."]
        raise InputError(f"The logs hold no page view by a person. Dropped: {dropped}. {' '.join(advice)}")
