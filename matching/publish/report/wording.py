"""How the report spells numbers, dates, and the names that tables and counts use."""

import re
from collections.abc import Callable
from datetime import date, datetime
from typing import Any

from markupsafe import Markup

from matching.content.taxonomy import SEPARATOR
from matching.publish.amounts import counted, share
from matching.publish.report.site import LONGEST_TEXT
from matching.ranking.safety import OWN_WORDS

_WORDS = {
    "outcome": {
        "relevant": "Relevant ad",
        "fallback": "Fallback ad only",
        "no_relevant_ad": "No ad is relevant enough",
        "no_eligible_ad": "Rules bar every relevant ad",
        "brand_safety": "Kept clear for brand safety",
        "blocklist": "On the blocklist",
        "restricted": "Not public",
        "too_few_users": "Seen by too few users",
        "too_little_text": "Too little text to match",
    },
    "rule": {
        "paused": "is paused",
        "ended": "has ended",
        "not_started": "has not started",
        "capped": "is capped at 0",
        "negative_keyword": "has a negative keyword that is on the page",
        "blocked_category": "blocks the page’s topic",
        "utility_page": "may not go on a legal or contact page",
        "size": "does not fit the page’s slots",
    },
    "drop": {
        "not_get": "Form posts, other methods",
        "error": "Errors, such as 404",
        "redirect_or_partial": "Redirects, partial content",
        "asset": "Images, scripts, files",
        "feed": "Feeds and sitemaps",
        "health_check": "Health checks",
        "api": "API calls",
        "prefetch": "Browser prefetches",
        "crawler": "Crawlers",
        "private": "Private pages",
        "excluded": "Pages that you excluded",
        "outside_dates": "Outside the chosen dates",
        "other_site": "Other sites",
        "robot_behaviour": "Users who behave like robots",
        "shared_address": "Crowds behind one address",
        "ad_event": "Ad impressions and clicks",
    },
    "ctr_source": {
        "page": "This ad on this page",
        "category": "This ad on this topic",
        "ad": "This ad anywhere",
        "ad_mean": "The mean of this ad’s other rates",
        "similar_ads": "Ads on the same topic",
        "model": "A CTR model",
        "bandit": "What the bandit has learnt",
        "overall": "The mean of all ads",
    },
}
_BAR = re.compile(r"is barred: (\w+)$")
_HARM = re.compile(r"(?:^|; )(\w+):")


def clipped(value: Any) -> Any:
    """Everything that a template prints passes here, so no text of the user's can swell the report."""
    if isinstance(value, str) and len(value) > LONGEST_TEXT and not isinstance(value, Markup):
        return value[: LONGEST_TEXT - 1] + "…"
    return value


def number(count: float) -> str:
    return f"{count:,.0f}"


def extent(part: float, whole: float) -> str:
    """A CSS length."""
    return f"{min(part / (whole or 1), 1):.1%}"


def duration(seconds: float) -> str:
    minutes, seconds = divmod(round(seconds), 60)
    return f"{minutes} min {seconds} s" if minutes else f"{seconds} s"


def day(value: date | str) -> str:
    value = datetime.fromisoformat(value) if isinstance(value, str) else value
    return f"{value.day} {value:%B %Y}"


def moment(value: str) -> str:
    return f"{day(value)}, {datetime.fromisoformat(value):%H:%M} UTC"


def topic(category: str) -> str:
    return category.rpartition(SEPARATOR)[2]


def words(name: str, kind: str) -> str:
    return _WORDS[kind].get(name) or name.replace("_", " ").capitalize()


def explained(detail: str, outcome: str) -> str:
    """A `detail` of the unassigned table. The words that brand safety found are left out: they may offend."""
    if outcome == "brand_safety":
        harms = ", ".join(_HARM.findall(detail)).replace(OWN_WORDS, "one of your --unsafe-words")
        return f"About {harms}. If it is harmless, name it in --allow-pages"
    return detail[:1].upper() + _BAR.sub(lambda bar: _WORDS["rule"].get(bar[1], bar[0]), detail[1:])


FILTERS: list[Callable[..., str]] = [number, counted, share, extent, duration, day, moment, topic, words, explained]
