"""The end of every run: write the files made from its tables, and commit."""

from typing import Any

from matching.publish import assignments_csv
from matching.publish.report import document
from matching.storage.drafts import Draft
from matching.storage.tally import Tally


def finish_run(draft: Draft, tally: Tally, description: dict[str, Any]) -> None:
    run = draft.finished(tally, description)
    copies = []
    if run.has("assignments"):
        draft.write_file(document.NAME, document.report_html(run, draft.replaces))
        copies.append(document.NAME)
        draft.write_file(assignments_csv.NAME, assignments_csv.assignments_csv(run))
        copies.append(assignments_csv.NAME)
    draft.commit(run, copies)
