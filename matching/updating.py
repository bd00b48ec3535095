"""Publishing an update: a finished run again, with the pages that are new or changed since."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace

from matching.errors import InputError
from matching.publishing import finish_run
from matching.ranking.stored import check_ranks_ads, unmatched_notes
from matching.sources.page_files import plan_pages
from matching.steps.update import changed_pages, write_update
from matching.storage.files import FileSystem
from matching.storage.locks import brief_writer
from matching.storage.pending_runs import PendingRun, clear_abandoned_runs, whole_run_ids
from matching.storage.runs import StoredRun, find_run, open_run
from matching.storage.settings import OutputSettings

_DESCRIPTION = ("command", "admatch_version", "settings", "inputs", "working_folder")


def update_run(files: FileSystem, out: str, paths: Sequence[str], force: bool = False) -> StoredRun | None:
    """The updated run, or None if no page has changed."""
    check_ranks_ads(open_run(out, files))  # before the lock makes a folder
    sources = plan_pages(files, paths)
    with nullcontext() if "://" in out else brief_writer(out):
        run = open_run(out, files)
        if run.manifest["format_version"] == 1:
            raise InputError(f"{out} was made by admatch 0.1, which kept no plan for new pages. Run it again first.")
        nights = whole_run_ids(run)
        pending = PendingRun.begin(files, OutputSettings(out, keep=len(nights) + 1, force=force))
        if (changed := changed_pages(run, sources)).keys.is_empty():
            return None
        if "://" not in out:
            clear_abandoned_runs(out)
        try:
            counts = write_update(pending, run, changed)
            counts.notes -= set(unmatched_notes(run))  # a target may match one of the new pages
            description = {name: run.manifest[name] for name in _DESCRIPTION} | {"update": changed.figures(nights[0])}
            # The report goes on comparing with the night before.
            night_before = find_run(f"{pending.out}/runs/{nights[1]}", files) if len(nights) > 1 else None
            updated, copies = finish_run(replace(pending, replaces=night_before), counts, description)
            pending.commit(replace(updated, manifest=updated.manifest | pending.kept_runs()), copies)
        finally:
            pending.discard()
        return open_run(out, files)
