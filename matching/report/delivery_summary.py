"""The summary's lines on what is served: coverage, campaigns and results. All come from the plan."""

from collections.abc import Iterator
from typing import Any

from matching.serving.wording import counted, share

_GOALS_SHOWN = 3


def coverage_line(counts: dict[str, Any]) -> str:
    """House ads are told apart, as in the report's headline."""
    served, views = counts["allocated"], counts.get("pageviews")
    text = f"{served['pages']:,} of {counts['pages']:,} ({share(served['pages'], counts['pages'])}) pages show ads"
    if views:
        text += f", on {share(served['views'], views)} of page views"
    if served["house_pages"] or served.get("house_views"):
        text += f". House ads are alone on {served['house_pages']:,} more"
        text += f", and fill {share(served['house_views'], views)} of page views" if views else ""
    return text


def delivery_lines(delivery: dict[str, Any], has_rates: bool) -> Iterator[tuple[str, str]]:
    if (campaigns := delivery["campaigns"]) and (forecast := delivery["forecast"]):
        days = forecast["logged_days"]
        logs = counted(round(days), "day") if days >= 2 else counted(round(24 * days), "hour")
        weekdays = ", by weekday" if forecast["by_weekday"] else ""
        yield "Forecast", f"{forecast['views']:,.0f} page views on the day, from {logs} of logs{weekdays}"
        yield "Delivery", _campaigns(campaigns)
    if delivery["sold_by_cpm"] and has_rates:
        gain = f"click rates place them for {delivery['more_clicks']:.1%} more clicks in all, at no loss of revenue"
        none = "click rates find no better places for them at the same revenue"
        yield "CPM ads", gain if delivery["more_clicks"] >= 0.001 else none
    if results := delivery["results"]:
        text = f"{counted(results['impressions'], 'impression')}, {counted(results['clicks'], 'click')}"
        text += f", revenue {results['revenue']:,.2f}" if results["revenue"] else ""
        yield "Results", f"{' to '.join(dict.fromkeys(results['period']))}: {text}"


def _campaigns(campaigns: list[dict[str, Any]]) -> str:
    goals = [ad for ad in campaigns if ad["goal"]]
    missed = sorted((ad for ad in goals if ad["shortfall"]), key=lambda ad: -ad["shortfall"])
    text = f"{counted(len(campaigns), 'ad')} with a goal or a cap"
    for status, words in {"complete": "complete", "not_started": "booked for later"}.items():
        if count := sum(ad["status"] == status for ad in campaigns):
            text += f", {count:,} {words}"
    if goals:
        text += f"; {len(goals) - len(missed):,} of {len(goals):,} goals can be met"
    for ad in missed[:_GOALS_SHOWN]:
        cause = ": it may go on no page" if ad["status"] == "no_pages" else f" in {counted(ad['days'], 'day')}"
        text += f"; {ad['ad_id']} falls {ad['shortfall']:,} short of {ad['goal']:,} impressions{cause}"
    return text + ("; the rest are in the table `campaigns`" if len(missed) > _GOALS_SHOWN else "")
