"""The summary's lines on what is served: coverage, campaigns and results. And those of a forecast."""

from collections.abc import Iterator
from datetime import date
from typing import TYPE_CHECKING, Any

from matching.serving.wording import counted, share

if TYPE_CHECKING:
    from matching.delivery.inventory import Inventory

_GOALS_SHOWN, _BOOKINGS_SHOWN = 3, 5
_MANY_UNSERVED = 0.1


def coverage_line(counts: dict[str, Any]) -> str:
    """House ads are told apart, as in the report's headline."""
    served, views = counts["allocated"], counts.get("pageviews")
    text = f"{served['pages']:,} of {counts['pages']:,} ({share(served['pages'], counts['pages'])}) pages show ads"
    if views:
        text += f", on {share(served.get('views', 0), views)} of page views"
    if served["house_pages"] or served.get("house_views"):
        text += f". House ads are alone on {served['house_pages']:,} more"
        text += f", and fill {share(served.get('house_views', 0), views)} of page views" if views else ""
    return text


def delivery_lines(delivery: dict[str, Any], has_rates: bool) -> Iterator[tuple[str, str]]:
    campaigns, forecast = delivery["campaigns"], delivery["forecast"]
    if campaigns and forecast:
        basis = _basis(forecast["logged_days"], forecast["by_weekday"])
        yield "Forecast", f"{forecast['views']:,.0f} page views on the day, from {basis}"
        yield "Delivery", _campaigns(campaigns)
    if forecast and (unserved := forecast["on_new_pages"] * (1 - forecast["new_pages_served"])) >= _MANY_UNSERVED:
        yield "New pages", f"{unserved:.0%} of views go to pages newer than the run. `admatch update` gives them ads"
    if delivery["sold_by_cpm"] and has_rates:
        gain = f"click rates place them for {delivery['more_clicks']:.1%} more clicks in all, at no loss of revenue"
        none = "click rates find no better places for them at the same revenue"
        yield "CPM ads", gain if delivery["more_clicks"] >= 0.001 else none
    if results := delivery["results"]:
        text = f"{counted(results['impressions'], 'impression')}, {counted(results['clicks'], 'click')}"
        text += f", revenue {results['revenue']:,.2f}" if results["revenue"] else ""
        yield "Results", f"{' to '.join(dict.fromkeys(results['period']))}: {text}"


def inventory_lines(inventory: "Inventory", start: date) -> Iterator[tuple[str, str]]:
    """The answer of `admatch forecast`."""
    dates, total, site = inventory.days["date"], inventory.total, inventory.site

    def with_range(name: str) -> str:
        return f"{total[name]:,} page views, likely {total[f'{name}_low']:,} to {total[f'{name}_high']:,}"

    yield "Days", f"{dates[0]} to {dates[-1]} ({counted(len(dates), 'day')})"
    yield "Target", f"{counted(inventory.pages, 'safe page')}, and new ones like them"
    yield "Available", with_range("available")
    named = [f"{ad_id} {views:,}" for ad_id, views in inventory.booked_by.head(_BOOKINGS_SHOWN).rows()]
    if (more := inventory.booked_by.height - len(named)) > 0:
        named.append(f"and {more:,} more")
    yield "Booked", f"{total['booked']:,}: {', '.join(named)}" if named else "none"
    yield "Free", with_range("free")
    yield "Based on", f"{_basis(site.logged_days, site.knows_weekdays)}, up to {site.logged['date'][-1]}"
    if start < dates[0]:
        yield "Note", f"The days before the run's, {dates[0]}, are left out."
    if not inventory.pages:
        yield "Note", "No safe page is in the target. Check its spelling; every option that is given must hold."
    if site.logged_days < 6:
        yield "Note", "Under a week of logs cannot show how weekdays differ. Run with more logs, or run each night."


def _basis(days: float, by_weekday: bool) -> str:
    logs = counted(round(days), "day") if days >= 2 else counted(max(round(24 * days), 1), "hour")
    return f"{logs} of logs" + (", by weekday" if by_weekday else "")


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
    text += f"; and {len(missed) - _GOALS_SHOWN:,} more" if len(missed) > _GOALS_SHOWN else ""
    return text + (". The report gives the cause and the next step" if missed else "")
