"""The summary's lines on pages, ads, click rates and delivery."""

from collections.abc import Iterator
from typing import Any

from matching.publish.clicks_summary import click_lines

_WORDING = {
    "blocklist": "on the blocklist",
    "brand_safety": "kept clear for brand safety",
    "too_few_users": "seen by too few users",
    "too_little_text": "with too little text",
    "no_relevant_ad": "with no relevant ad",
    "no_eligible_ad": "where rules bar every relevant ad",
    "capped": "capped at 0",
    "not_started": "not started",
    "ad_mean": "ad's mean",
    "similar_ads": "similar ads",
}
_GOALS_SHOWN = 3


def matching_lines(manifest: dict[str, Any]) -> Iterator[tuple[str, str]]:
    counts, findings = manifest["counts"], manifest["findings"]
    views = counts.get("pageviews")
    if "pages" in counts:
        text = f"{counts['pages']:,}, of which {counts['pages_with_text']:,} have a text"
        if views:
            text += f"; {_share(counts.get('views_with_text', 0), views)} page views found their page's text"
        yield "Pages", text
    if "ads" in counts:
        running = f"{counts['running_ads']:,} of {counts['ads']:,} run on {findings['date']}"
        yield "Ads", running + _breakdown("; ", counts.get("barred_ads", {}))
        text = f"{_share(counts['assigned_pages'], counts['pages'])} pages have ads"
        if counts["fallback_pages"]:
            text += f", {counts['fallback_pages']:,} of them the fallback ad"
        if views:
            text += f"; they hold {counts.get('views_with_ad', 0) / views:.0%} of page views"
        yield "Assigned", text
    if "unassigned" in counts:
        yield "Unassigned", _breakdown("", counts["unassigned"])
    if "ctr_rows" in counts:
        sources = _breakdown("; assignments' rates by source: ", counts.get("ctr_sources", {}))
        yield "CTR", f"{_share(counts['ctr_joined'], counts['ctr_rows'])} rows joined{sources}"
    elif "ctr_sources" in counts:
        yield "CTR", _breakdown("assignments' rates by source: ", counts["ctr_sources"])
    yield from click_lines(manifest)
    if "bandit" in findings:
        tried = _share(counts.get("exploring_places", 0), counts.get("places", 0))
        yield "Bandit", f"rates from {findings['bandit']['answered']:,} answers; {tried} places try an uncertain ad"
    if "delivery" in findings:
        yield "Delivery", _delivery(findings["delivery"])


def _delivery(delivery: dict[str, Any]) -> str:
    goals = [ad for ad in delivery["campaigns"] if ad["goal"]]
    missed = sorted((ad for ad in goals if ad["shortfall"]), key=lambda ad: -ad["shortfall"])
    text = f"planned for {len(delivery['campaigns']):,} ads with a goal or a cap"
    if goals:
        text += f"; {len(goals) - len(missed):,} of {len(goals):,} goals can be met"
    for ad in missed[:_GOALS_SHOWN]:
        text += f"; {ad['ad_id']} falls {ad['shortfall']:,} short of {ad['goal']:,}"
    return text + ("; the rest are in run.json" if len(missed) > _GOALS_SHOWN else "")


def _share(part: int, whole: int) -> str:
    return f"{part:,} of {whole:,}" + (f" ({part / whole:.0%})" if whole else "")


def _breakdown(lead: str, counts: dict[str, int]) -> str:
    largest_first = sorted(counts, key=lambda name: -counts[name])
    return lead + ", ".join(f"{counts[name]:,} {_WORDING.get(name, name)}" for name in largest_first) if counts else ""
