"""A finished run in a few lines."""

from collections.abc import Iterator

from matching.report.matching_summary import matching_lines
from matching.serving.wording import counted, share
from matching.sources.boilerplate import boilerplate_pages
from matching.storage.runs import StoredRun

_TABLES_NAMED = 6
_VISIT_COUNTS = {"sessions": "session", "users": "user", "pageviews": "page view"}


def summary_lines(run: StoredRun) -> Iterator[tuple[str, str]]:
    """(label, text) for each part that the run has."""
    counts = run.manifest["counts"]
    if "lines" in counts:
        kinds = f"{counted(counts.get('requests', 0), 'request')}, {_listed(counts, 'rejected', 'skipped')}"
        yield "Lines", f"{counts['lines']:,} read: {kinds}"
    if period := run.manifest["findings"].get("period"):
        yield "Period", " to ".join(period)
    if "pageviews" in counts:
        dropped = counts.get("dropped", {})
        reasons = _listed(dropped, *sorted(filter(dropped.get, dropped), key=dropped.get, reverse=True))
        yield "Dropped", counted(sum(dropped.values()), "request") + (f": {reasons}" if reasons else "")
        yield "Sessions", ", ".join(counted(counts.get(name, 0), noun) for name, noun in _VISIT_COUNTS.items())
    if counts.get("segments"):
        yield "Segments", _segments(run)
    yield from matching_lines(run.manifest)
    if counts.get("pages_with_text") and (boilerplate := _boilerplate(run)):
        yield "Note", boilerplate
    if borrowers := counts.get("pages_with_context"):
        yield "Context", f"pages with little text that borrow from the pages read with them: {borrowers:,}"
    for note in run.manifest["notes"]:
        yield "Note", note
    out = run.folder.removesuffix(run.manifest["folder"])
    for name in run.manifest["copies"]:
        yield "Open", out + name
    tables = run.manifest["tables"]
    yield "Tables", f"{', '.join(tables) if len(tables) <= _TABLES_NAMED else len(tables)} in {run.folder}/"


def update_lines(run: StoredRun | None) -> Iterator[tuple[str, str]]:
    if run is None:
        yield "Updated", "nothing: no page is new or changed"
        return
    update = run.manifest["update"]
    pages = f"{counted(update['new_pages'], 'new page')}, {update['changed_pages']:,} changed"
    yield "Updated", f"the run of {run.manifest['findings']['date']}: {pages}"
    yield from (
        line for line in matching_lines(run.manifest) if line[0] in ("Pages", "Assigned", "Served", "Unassigned")
    )


def _boilerplate(run: StoredRun) -> str | None:
    parts = run.parts("pages", ["page", "url", "title", "text"])
    odd, listed = boilerplate_pages(part.drop_nulls("url") for part in parts)
    if not odd:
        return None
    return (
        f"Pages whose text looks like boilerplate (a notice, the same as other pages', or none): {len(odd):,} of "
        f"{listed:,} ({share(len(odd), listed)}), such as {odd[0][:200]}. If they have a text of their own, give it "
        "in a table of pages."
    )


def _segments(run: StoredRun) -> str:
    largest = run.frame("segments").sort("users", descending=True, maintain_order=True)
    names = [
        f"{label} ({counted(users, 'user')})" for label, users in largest.select("label", "users").head(5).iter_rows()
    ]
    text = f"{largest.height}: " + "; ".join(
        names + [f"and {largest.height - len(names)} more"] * (largest.height > len(names))
    )
    changes = run.manifest["findings"]["segments"]
    if changes["previous_run"]:
        text += f". Since the last run: {len(changes['appeared'])} appeared, {len(changes['ended'])} ended"
    return text


def _listed(counts: dict[str, int], *names: str) -> str:
    return ", ".join(f"{counts.get(name, 0):,} {name.replace('_', ' ')}" for name in names)
