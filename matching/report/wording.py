"""The filters of the report's templates."""

import re
from collections.abc import Callable
from datetime import datetime
from typing import Any

from markupsafe import Markup

from matching.content.taxonomy import SEPARATOR
from matching.report.site import LONGEST_TEXT
from matching.safety.risks import OWN_WORDS
from matching.serving.wording import counted, day, share, words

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


def moment(value: str) -> str:
    return f"{day(value)}, {datetime.fromisoformat(value):%H:%M} UTC"


def topic(category: str) -> str:
    return category.rpartition(SEPARATOR)[2]


def explained(detail: str, outcome: str) -> str:
    """A `detail` of the unassigned table. The words that brand safety found are left out: they may offend."""
    if outcome == "brand_safety":
        harms = ", ".join(_HARM.findall(detail)).replace(OWN_WORDS, "one of your --unsafe-words")
        return f"About {harms}. If it is harmless, name it in --allow-pages"
    return detail[:1].upper() + _BAR.sub(lambda bar: words(bar[1], "rule"), detail[1:])


FILTERS: list[Callable[..., str]] = [number, counted, share, extent, duration, day, moment, topic, words, explained]
