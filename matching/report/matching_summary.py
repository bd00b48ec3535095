"""The summary's lines on pages, ads, click rates and delivery."""

from collections.abc import Iterator
from typing import Any

from matching.report.clicks_summary import click_lines
from matching.serving.wording import breakdown, counted, share

_GOALS_SHOWN = 3


def matching_lines(manifest: dict[str, Any]) -> Iterator[tuple[str, str]]:
    counts, findings = manifest["counts"], manifest["findings"]
    views = counts.get("pageviews")
    if "pages" in counts:
        with_text = counts["pages_with_text"]
        text = f"{counts['pages']:,}, of which {with_text:,} {'has' if with_text == 1 else 'have'} a text"
        if views:
            text += f"; {_out_of(counts.get('views_with_text', 0), views)} page views found their page's text"
        yield "Pages", text
    if "ads" in counts:
        running = f"{counts['running_ads']:,} of {counts['ads']:,} run on {findings['date']}"
        barred = counts.get("barred_ads")
        yield "Ads", f"{running}; {breakdown(barred)}" if barred else running
        yield "Assigned", _assigned(counts)
    if "unassigned" in counts:
        yield "Unassigned", breakdown(counts["unassigned"])
    if "ctr_rows" in counts:
        yield "CTR", f"{_out_of(counts['ctr_joined'], counts['ctr_rows'])} rows joined"
    if model := manifest["inputs"].get("ctr_model"):
        yield "CTR", f"rates from the model in {model}"
    yield from click_lines(manifest)
    if "bandit" in findings:
        tried = _out_of(counts.get("exploring_places", 0), counts.get("places", 0))
        yield "Bandit", f"rates from {findings['bandit']['answered']:,} answers; {tried} places try an uncertain ad"
    if "delivery" in findings:
        yield "Delivery", _delivery(findings["delivery"])


def _assigned(counts: dict[str, Any]) -> str:
    """The fallback ad is told apart, as in the report's headline."""
    views, fallback_pages = counts.get("pageviews"), counts["fallback_pages"]
    fallback_views = counts.get("views_with_fallback", 0)
    text = f"{_out_of(counts['assigned_pages'] - fallback_pages, counts['pages'])} pages have "
    text += "a relevant ad" if fallback_pages else "ads"
    if views:
        text += f"; they hold {share(counts.get('views_with_ad', 0) - fallback_views, views)} of page views"
    if fallback_pages:
        text += f". The fallback ad is on {fallback_pages:,} more"
        text += f", with {share(fallback_views, views)} of page views" if views else ""
    return text


def _delivery(delivery: dict[str, Any]) -> str:
    goals = [ad for ad in delivery["campaigns"] if ad["goal"]]
    missed = sorted((ad for ad in goals if ad["shortfall"]), key=lambda ad: -ad["shortfall"])
    text = f"planned for {counted(len(delivery['campaigns']), 'ad')} with a goal or a cap"
    if goals:
        text += f"; {len(goals) - len(missed):,} of {len(goals):,} goals can be met"
    for ad in missed[:_GOALS_SHOWN]:
        text += f"; {ad['ad_id']} falls {ad['shortfall']:,} short of {ad['goal']:,} impressions"
        text += f" in the next {counted(ad['days'], 'day')}"
    return text + ("; the rest are in run.json" if len(missed) > _GOALS_SHOWN else "")


def _out_of(part: int, whole: int) -> str:
    return f"{part:,} of {whole:,}" + (f" ({share(part, whole)})" if whole else "")
