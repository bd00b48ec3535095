"""A finished run in a few lines, each of which says what happened, and what to do if anything is amiss."""

from collections.abc import Iterator
from typing import Any

import polars as pl

from matching.report.delivery_summary import coverage_line, delivery_lines
from matching.serving.wording import breakdown, counted, share
from matching.sources.boilerplate import boilerplate_pages
from matching.storage.runs import StoredRun

Line = tuple[str, str]
"""A label and a text."""

_TABLES_NAMED, _SEGMENTS_NAMED, _ADS_NAMED = 6, 5, 3
_FEW_TEXTS = 0.9
_VISIT_COUNTS = {"sessions": "session", "users": "user", "pageviews": "page view"}
_PRIORITIES = {"sponsorship": "sponsorship", "house": "house ad"}
_LEFT_OUT = {
    "asset": "for images, scripts or files",
    "feed": "for feeds or sitemaps",
    "api": "to an API",
    "health_check": "for health checks",
    "private": "for private pages",
    "excluded": "for pages that you excluded",
    "not_get": "by POST or another method",
    "not_get_or_post": "neither GET nor POST",
    "error": "answered with an error",
    "redirect_or_partial": "redirected or answered in part",
    "prefetch": "prefetched",
    "background_call": "made by a page itself",
    "crawler": "by crawlers",
    "robot_behaviour": "by users who behave like robots",
    "shared_address": "by crowds behind one address",
    "outside_dates": "outside the dates",
    "other_site": "of other sites",
    "ad_event": "for counting ads",
    "malformed": "malformed",
    "unknown_ad": "of ads that are not in --ads",
    "repeated": "repeated",
    "double_click": "double clicks",
    "click_without_impression": "clicks without an impression",
}


def summary_lines(run: StoredRun) -> Iterator[Line]:
    """For each part that the run has."""
    manifest, counts = run.manifest, run.manifest["counts"]
    yield from _log_lines(manifest)
    if counts.get("segments"):
        yield "Segments", _segments(run)
    if "pages" in counts:
        yield "Pages", _pages(counts)
    if borrowers := counts.get("pages_with_context"):
        yield "Context", f"{counted(borrowers, 'page')} with little text, matched by the pages read in the same visits"
    if "ads" in counts:
        yield from _ad_lines(run)
    yield from _click_lines(manifest)
    if "delivery" in manifest["findings"]:
        yield from delivery_lines(manifest["findings"]["delivery"], has_rates="ctr_sources" in counts)
    for note in filter(None, [boilerplate_note(manifest), *manifest["notes"]]):
        yield "Note", note
    out = run.folder.removesuffix(manifest["folder"])
    for name in manifest["copies"]:
        yield "Open", out + name
    tables = manifest["tables"]
    yield "Tables", f"{', '.join(tables) if len(tables) <= _TABLES_NAMED else len(tables)} in {run.folder}/"


def update_lines(run: StoredRun | None) -> Iterator[Line]:
    if run is None:
        yield "Updated", "nothing: no page is new or changed"
        return
    update, counts = run.manifest["update"], run.manifest["counts"]
    pages = f"{counted(update['new_pages'], 'new page')}, {update['changed_pages']:,} changed"
    yield "Updated", f"the run of {run.manifest['findings']['date']}: {pages}"
    yield "Pages", _pages(counts)
    yield from _coverage_lines(counts)


def _log_lines(manifest: dict[str, Any]) -> Iterator[Line]:
    counts = manifest["counts"]
    if "lines" in counts:
        text = f"{counts['lines']:,} read: {counted(counts.get('requests', 0), 'request')}"
        if rejected := counts.get("rejected"):
            text += f", {rejected:,} rejected as unreadable (the table `rejects` says why)"
        yield "Lines", text + (f", {counts['skipped']:,} blank or header" if counts.get("skipped") else "")
    if period := manifest["findings"].get("period"):
        yield "Period", " to ".join(period)
    if "pageviews" in counts:
        yield "Dropped", dropped_requests(counts)
        yield "Sessions", ", ".join(counted(counts.get(name, 0), noun) for name, noun in _VISIT_COUNTS.items())


def dropped_requests(counts: dict[str, Any]) -> str:
    dropped = counts.get("dropped", {})
    return f"{counted(sum(dropped.values()), 'request')}: {_reasons(dropped)}" if any(dropped.values()) else "none"


def _reasons(counts: dict[str, int]) -> str:
    largest_first = sorted(filter(counts.get, counts), key=lambda name: -counts[name])
    return "; ".join(f"{counts[name]:,} {_LEFT_OUT.get(name, name.replace('_', ' '))}" for name in largest_first)


def _segments(run: StoredRun) -> str:
    largest = run.frame("segments").sort("users", descending=True, maintain_order=True).select("label", "users")
    names = [f"{label} ({counted(users, 'user')})" for label, users in largest.head(_SEGMENTS_NAMED).iter_rows()]
    if more := largest.height - len(names):
        names.append(f"and {more} more")
    text, changes = f"{largest.height}: {'; '.join(names)}", run.manifest["findings"]["segments"]
    if changes["previous_run"]:
        text += f". Since the last run: {len(changes['appeared'])} appeared, {len(changes['ended'])} ended"
    return text


def _pages(counts: dict[str, Any]) -> str:
    with_text, views = counts["pages_with_text"], counts.get("pageviews")
    text = f"{counts['pages']:,}, of which {with_text:,} {'has' if with_text == 1 else 'have'} a text"
    if views and with_text:
        text += f"; {_out_of(counts.get('views_with_text', 0), views)} page views are of a page with one"
    if views and counts.get("views_with_text", 0) < _FEW_TEXTS * views:
        text += ". A page with none is matched by its address alone. `admatch fetch` reads your site for --pages"
    return text


def _ad_lines(run: StoredRun) -> Iterator[Line]:
    counts, findings = run.manifest["counts"], run.manifest["findings"]
    text = f"{counts['running_ads']:,} of {counts['ads']:,} run on {findings['date']}"
    priorities = counts.get("priorities", {})
    if kinds := [counted(priorities[name], noun) for name, noun in _PRIORITIES.items() if name in priorities]:
        text += f", among them {' and '.join(kinds)}"
    yield "Ads", f"{text}; {breakdown(counts['barred_ads'])}" if counts.get("barred_ads") else text
    yield from _coverage_lines(counts)
    if run.has("campaigns") and len(idle := idle_ad_ids(run)):
        named = ", ".join(idle[:_ADS_NAMED]) + (
            f" and {len(idle) - _ADS_NAMED:,} more" if len(idle) > _ADS_NAMED else ""
        )
        yield "Idle", f"{counted(len(idle), 'running ad')} with no views: {named}. `admatch explain --ad` says why"
    if "unsure_ads" in counts:
        yield "Unsure", _unsure_ads(counts["unsure_ads"], findings["unsure_ads"])


def idle_ad_ids(run: StoredRun) -> pl.Series:
    """Of the paying ads that are meant to run on the day and get no share, but for those that have had all theirs."""
    ads = run.frame("ads", ["ad_id", "barred", "priority"]).filter(
        pl.col("barred").is_null(), pl.col("priority") != "house"
    )
    complete = run.frame("campaigns", ["ad_id", "status"]).filter(status="complete").select("ad_id")
    busy = pl.concat([complete, *(part.unique() for part in run.parts("allocations", ["ad_id"]))])
    return ads.join(busy, on="ad_id", how="anti")["ad_id"].sort()


def _coverage_lines(counts: dict[str, Any]) -> Iterator[Line]:
    yield "Assigned", coverage_line(counts)
    if reasons := counts.get("unassigned"):
        yield "No ad", f"{breakdown(reasons)}. The report gives each page's next step"


def _unsure_ads(count: int, examples: list[dict[str, Any]]) -> str:
    named = ", ".join(f"{ad['ad_id']} ({ad['product'] or 'no guess'})" for ad in examples)
    more = f" and {count - len(examples):,} more" if count > len(examples) else ""
    return (
        f"{counted(count, 'ad')} may be taken for the wrong product: {named}{more}. "
        "To settle one, write what it sells in its `category` cell"
    )


def _click_lines(manifest: dict[str, Any]) -> Iterator[Line]:
    counts, findings, inputs = manifest["counts"], manifest["findings"], manifest["inputs"]
    if "ctr_rows" in counts and inputs.get("ctr"):
        used = _out_of(counts["ctr_joined"], counts["ctr_rows"])
        unused = "; the others name an ad, page or category that this run lacks"
        yield "CTR", f"{used} rows of --ctr are used{unused * (counts['ctr_joined'] < counts['ctr_rows'])}"
    if model := inputs.get("ctr_model"):
        yield "CTR", f"rates from the model in {model}"
    if clicks := counts.get("clicks"):
        text = f"{clicks['clicks']:,} on {clicks['impressions']:,} impressions"
        text += f" ({clicks['clicks'] / clicks['impressions']:.2%})"
        if clicks["unknown_ad"]:
            text += f"; left out: {counted(clicks['unknown_ad'], 'row')} with an id that is not in --ads"
            text += f", such as {example!r}" if (example := findings.get("unknown_ad")) else ""
        if clicks["unknown_page"]:
            text += f"; {counted(clicks['unknown_page'], 'row')} on pages that this run lacks, counted for the ad alone"
        yield "Clicks", text
    if events := "; ".join(_ad_events(counts)):
        yield "Ad events", events
    if holdout := findings.get("holdout"):
        yield "Holdout", _lift(holdout)
    if verdict := model_verdict(manifest):
        yield "Model", verdict
    if "bandit" in findings:
        tried = _out_of(counts.get("exploring_places", 0), counts.get("places", 0))
        yield "Bandit", f"rates from {findings['bandit']['answered']:,} answers; {tried} places try an uncertain ad"


def _ad_events(counts: dict[str, Any]) -> Iterator[str]:
    if used := counts.get("ad_events"):
        yield f"{counted(used['impressions'], 'impression')} and {counted(used.get('clicks', 0), 'click')} in the logs"
    if dropped := counts.get("dropped_ad_events"):
        yield f"{sum(dropped.values()):,} left out: {_reasons(dropped)}"


def _lift(holdout: dict[str, Any]) -> str:
    """From the fields of a `Lift`."""
    arms = ", ".join(
        f"{arm} ads {counted(holdout[f'{arm}_clicks'], 'click')} on {holdout[f'{arm}_impressions']:,} impressions"
        for arm in ("matched", "random")
    )
    if holdout["lift"] is None:
        return f"{arms}; about {holdout['impressions_needed']:,} more impressions are needed to tell the lift"
    interval = f"95% interval {holdout['low']:+.0%} to {holdout['high']:+.0%}"
    return f"{arms}; the lift in click rate is {holdout['lift']:+.0%} ({interval})"


def model_verdict(manifest: dict[str, Any]) -> str | None:
    """How a model fared against the counted rates, if one was tried."""
    trial = manifest["findings"].get("clicks", {})
    if "log_loss" not in trial:
        return None
    losses, serves = trial["log_loss"], trial["serves"]
    outcome = (
        f"better, so it takes over for {' and '.join(serves)}" if serves else "not clearly better, so the counts stay"
    )
    by_segment = f", or {losses['segments']:.5f} by segment," if "segments" in losses else ""
    return (
        f"The model {trial['model']} was tried beside the counted rates on the latest "
        f"{trial['held_out_impressions']:,} impressions. It is {outcome} "
        f"(log loss {losses['pages']:.5f}{by_segment} against {losses['counts']:.5f})"
    )


def boilerplate_finding(run: StoredRun) -> dict[str, Any] | None:
    """Of the listed pages, those whose text seems not their own. It reads every text, so `run.json` keeps it."""
    if not run.manifest["counts"].get("pages_with_text"):
        return None
    parts = run.parts("pages", ["page", "url", "title", "text"])
    odd, listed = boilerplate_pages(part.drop_nulls("url") for part in parts)
    return {"pages": len(odd), "of": listed, "example": odd[0][:200]} if odd else None


def boilerplate_note(manifest: dict[str, Any]) -> str | None:
    if not (odd := manifest["findings"].get("boilerplate")):
        return None
    return (
        "Some pages' text looks like boilerplate (a notice, the same as other pages', or none), so their ads may not "
        f"fit: {_out_of(odd['pages'], odd['of'])}, such as {odd['example']}. If they have a text of their own, give "
        "it in a table of pages."
    )


def _out_of(part: int, whole: int) -> str:
    return f"{part:,} of {whole:,}" + (f" ({share(part, whole)})" if whole else "")
