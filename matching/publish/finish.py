"""The end of every run: write the files made from its tables, and commit."""

from typing import Any

from matching.storage.drafts import Draft
from matching.storage.tally import Tally


def finish_run(draft: Draft, tally: Tally, description: dict[str, Any]) -> None:
    draft.commit(draft.finished(tally, description))
