"""What holds an ad back, in words: the cause, the rival if there is one, and the next step."""

import math
from typing import Any, NamedTuple

from matching.serving.wording import counted, day, words

Facts = dict[str, Any]
"""A row of `ad_standings`, with what was found out to write it."""

_REMEDIES = {
    "negative_keyword": "Ask the advertiser whether its negative_keywords can be narrower.",
    "blocked_category": "Ask the advertiser whether its blocked_categories can be narrower.",
    "size": "Add a creative in a size that those pages have.",
    "banned": "Take its ban out of the overrides, if that is no longer meant.",
    "brand_safety": "If the advertiser agrees, name the risks in its accepts: it needs every one that "
    "`admatch explain --page` lists. Marking a page safe in --overrides opens it to all ads.",
    "unread": "Give those pages their text in --pages, or add unread to its accepts.",
    "own_bad_news": "If those pages do its advertiser no harm, mark them safe in --overrides.",
    "utility_page": "Name those pages in --allow-pages, or aim it at others.",
    "blocklist": "Take those pages off the blocklist, or aim it at others.",
}
_SERVED_AS = {"pin": "is pinned there", "sponsorship": "is a sponsorship", "paced": "has a goal or cap to fill"}


class Holdup(NamedTuple):
    cause: str
    """paused, ended, not_started, capped, complete, no_logs, empty_target, excluded, not_relevant, less_relevant,
    outranked or too_few_views."""
    why: str
    next_step: str


def holdup_of(ad: Facts) -> Holdup | None:
    if ad["barred"] and not (ad["barred"] == "not_started" and ad["status"] in ("short", "no_pages")):
        return _not_running(ad)
    if ad["status"] == "complete":
        limit = "impression_goal" if ad["impression_goal"] else "max_impressions"
        return Holdup(
            "complete", f"It has had all its impressions: {ad['delivered']:,}.", f"Raise its {limit} to run it again."
        )
    if ad["status"] == "no_logs" and ad["max_impressions"]:
        return Holdup(
            "no_logs", "It has a cap, and with no logs nothing can be paced.", "Use `admatch run` with --logs."
        )
    if not ad["offered_pages"] and not ad["rival"]:
        return _not_offered(ad)
    if ad["status"] == "short":
        return _short(ad)
    return _outranked(ad) if ad["lost_pages"] and ad["rival"] and ad["status"] != "on_course" else None


def delivery_rate_of(ad: Facts) -> str:
    """Why its planned impressions differ from its views. Empty where they do not."""
    rate = ad["delivery_rate"]
    if not ad["planned"] or rate is None or round(rate, 2) == 1:
        return ""
    return f"Going by the last days, 100 forecast views bring it {rate * 100:.0f} impressions."


def _not_running(ad: Facts) -> Holdup:
    if ad["barred"] == "ended":
        return Holdup("ended", f"Its last day was {day(ad['end'])}.", "Give it a later end to run it again.")
    if ad["barred"] == "not_started":
        return Holdup("not_started", f"Its first day is {day(ad['start'])}.", "Wait, or give it an earlier start.")
    if ad["barred"] == "capped":
        return Holdup("capped", "Its max_impressions is 0.", "Raise that, or leave it blank for no cap.")
    return Holdup("paused", "It is paused.", "Set its status to active to run it.")


def _not_offered(ad: Facts) -> Holdup:
    if ad["is_targeted"] and not ad["target_size"]:
        return Holdup("empty_target", "No page is in its target.", "Check the spelling of its targets, or widen them.")
    if ad["relevant_pages"]:
        why = f"It suits {ad['closest_page']}, but many other ads suit that page better, and only those compete."
        return Holdup("less_relevant", why, "Sell it by target_pages or target_categories, or raise --candidates.")
    if ad["exclusion"] and ad["excluded_pages"] * 2 >= ad["target_size"]:
        return _excluded(ad)
    if ad["is_targeted"] or ad["priority"] == "house":
        return Holdup(
            "outranked",
            "Other ads come before it on every page, or none may carry it.",
            "Raise its bid, or give it an impression_goal.",
        )
    why = "No page is relevant to it."
    if ad["closest_page"]:
        why += f" The closest is {ad['closest_page']}, at {ad['closest_relevance']:.2f} of a needed {ad['floor']:g}."
    return Holdup(
        "not_relevant",
        why,
        "Say in its text or keywords what it sells, or sell it by target_pages or target_categories.",
    )


def _excluded(ad: Facts) -> Holdup:
    which = "of its target" if ad["is_targeted"] else "where it is pinned" if ad["target_size"] else "that it suits"
    why = f"On {counted(ad['excluded_pages'], 'page')} {which}, it {words(ad['exclusion'], 'rule')}."
    if ad["exclusion"] == "brand_safety" and ad["accepts"]:
        why += f" It accepts only {', '.join(ad['accepts'])}."
    return Holdup("excluded", why, _REMEDIES.get(ad["exclusion"], "Aim it at other pages."))


def _short(ad: Facts) -> Holdup:
    """The cause is whatever could make up most of the shortfall."""
    lower = f"lower its goal to {ad['delivered'] + ad['planned']:,}"
    later = "give it a later end, " if ad["end"] else ""
    if ad["rival"] and ad["lost_views"] * ad["days"] * 2 >= ad["shortfall"]:
        return Holdup("outranked", _rival(ad), f"Move or end {ad['rival']}, {later}or {lower}.")
    if ad["excluded_pages"] > ad["offered_pages"]:
        return _excluded(ad)
    pages = counted(ad["offered_pages"], "page")
    why = f"It can run on only {pages}, with too few views: it gets {ad['views'] or 0:,.0f} a day."
    why += f" {rate}" if (rate := delivery_rate_of(ad)) else ""
    wider = "Widen its target" if ad["is_targeted"] else "Sell it by target_pages or target_categories"
    return Holdup("too_few_views", why, f"{wider}, {later}or {lower}.")


def _outranked(ad: Facts) -> Holdup:
    lost, offered = ad["lost_pages"], ad["offered_pages"]
    if ad["priority"] == "house":
        why = f"Paying ads take every view of {counted(lost, 'page')}."
        return Holdup("outranked", why, "None: a house ad gets what is left.")
    steps = []
    if bid := ad["winning_bid"]:
        unit = "per thousand impressions" if ad["bid_type"] == "cpm" else "a click"
        steps.append(
            f"bid {(math.floor(bid * 100) + 1) / 100:.2f} {unit} to win {'a further' if ad['pages'] else 'a'} page"
        )
    if ad["rival_served_as"] in ("open", "paced"):
        steps.append("give it an impression_goal to book it a share")
    else:
        steps.append(f"move or end {ad['rival']}")
    some = "the one page" if offered == 1 else f"{'any' if lost == offered else f'{lost:,}'} of the {offered:,} pages"
    why = f"It gets no views on {some} that it competes for. {_rival(ad)}"
    step = ", or ".join(steps)
    return Holdup("outranked", why, f"{step[0].upper()}{step[1:]}.")


def _rival(ad: Facts) -> str:
    how, pages = _SERVED_AS.get(ad["rival_served_as"], "scores higher"), counted(ad["rival_pages"], "page")
    return f'Its main rival is {ad["rival"]} "{ad["rival_title"]}", on {pages}, which {how}.'
