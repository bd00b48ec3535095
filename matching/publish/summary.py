"""A finished run in a few lines."""

from collections.abc import Iterator

from matching.storage.runs import StoredRun


def summary_lines(run: StoredRun) -> Iterator[tuple[str, str]]:
    """(label, text) for each part that the run has."""
    counts = run.manifest["counts"]
    if "lines" in counts:
        yield "Lines", _listed(counts, "lines", "requests", "rejected", "skipped").replace(" lines,", " read:")
    if "pageviews" in counts:
        dropped = counts.get("dropped", {})
        reasons = _listed(dropped, *sorted(filter(dropped.get, dropped), key=dropped.get, reverse=True))
        yield "Dropped", f"{sum(dropped.values()):,} requests" + (f": {reasons}" if reasons else "")
        yield "Sessions", _listed(counts, "sessions", "users", "pageviews").replace("pageviews", "page views")
    for note in run.manifest["notes"]:
        yield "Note", note
    out = run.folder.removesuffix(run.manifest["folder"])
    for name in run.manifest["copies"]:
        yield "Open", out + name
    yield "Tables", f"{run.folder}/ ({', '.join(run.manifest['tables'])})"


def _listed(counts: dict[str, int], *names: str) -> str:
    return ", ".join(f"{counts.get(name, 0):,} {name.replace('_', ' ')}" for name in names)
