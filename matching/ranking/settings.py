"""What to match, and the rules and limits of the matching."""

import datetime
import re
from dataclasses import dataclass
from typing import Literal

from matching.errors import InputError
from matching.safety.risks import Risk
from matching.storage.stored_fields import added

MAX_PLACES = 1000


@dataclass(frozen=True)
class PageFiles:
    pages: tuple[str, ...] = ()
    """Tables of url, title and text, folders of HTML, or WordPress exports."""
    taxonomy: str | None = None
    """Your own categories, or one of IAB's files; by default the built-in ones."""
    labels: str | None = None
    """Examples of categories: a category beside a text, a url or an ad_id."""


@dataclass(frozen=True)
class AdFiles:
    ads: str
    """The ads: a table, or an export of Google Ads Editor."""
    ctr: str | None = None
    """A CTR model's output: ad_id and pctr, with a page or a category where the rate is for one."""
    clicks: str | None = None
    """An ad server's report of ad_id, impressions and clicks, or a row for each impression with `clicked`."""
    ctr_model: str | None = None
    """The folder of a model from `admatch ctr train`, to score the candidates with."""
    bandit_state: str | None = None
    """The --state of `admatch bandit`: what it has learnt corrects the click rates."""
    blocklist: str | None = None
    """Pages that get no ads: an address, or a pattern such as /obituaries/*, on each line."""
    overrides: str | None = None
    """Corrections: a table of url, action (pin, ban, category, safe or unsafe) and value (an ad's id or a category)."""

    def __post_init__(self) -> None:
        if len(given := self.rate_options) > 1:
            example = "--clicks" if self.clicks else given[0]
            raise InputError(
                f"{' and '.join(given)} each give the click rates. Keep one. "
                f"To undo one that a --config file sets, give it as none: `{example} none`."
            )

    @property
    def rate_options(self) -> list[str]:
        sources = {"--ctr": self.ctr, "--clicks": self.clicks, "--ctr-model": self.ctr_model}
        return [option for option, path in sources.items() if path is not None]


@dataclass(frozen=True)
class RankingSettings:
    top_k: int = 3
    """How many ads a page gets."""
    candidates: int = 20
    """How many of a page's most relevant ads compete on pCTR and bid; at least --top-k do."""
    fallback_ad: str | None = None
    """The id of an ad to use as a house ad too: it goes on the pages that get no other. The rules hold for it."""
    date: datetime.date | None = None
    """The day on which the ads must be running, as YYYY-MM-DD; by default today."""
    max_per_advertiser: int | None = None
    """The most ads of one advertiser on a page; by default there is no limit."""
    allow: tuple[Risk, ...] = ()
    """Risks that all ads may appear beside; `unread` covers pages with no text, or in a language that is not read."""
    allow_pages: tuple[str, ...] = added(())
    """Pages, or patterns such as /reviews/*, that get ads though they look unsafe, or like a legal or contact page."""
    unsafe_words: tuple[str, ...] = added(())
    """Your own words or phrases that keep every ad off a page that has one in its title, text or address."""
    click_model: Literal["auto", "none", "lr", "boosted", "deepfm", "lookalike"] = "auto"
    """The model that may take over from the smoothed counts, if it predicts the latest clicks better."""
    explore: float = 0.05
    """With --bandit-state, the share of places for relevant ads whose click rate is still uncertain."""
    holdout: float = added(0.0)
    """The share of unbooked views that the snippet gives a random eligible ad, to measure the lift in click rate."""
    min_users: int = 5
    """A page that only the logs know gets ads once this many users have seen it, so a private address gets none."""

    def __post_init__(self) -> None:
        places = {"top-k": self.top_k, "candidates": self.candidates, "max-per-advertiser": self.max_per_advertiser}
        mistakes = [
            f"--{name} {value}: give a number from 1 to {MAX_PLACES}."
            for name, value in places.items()
            if value is not None and not 1 <= value <= MAX_PLACES
        ]
        mistakes += [
            f"--allow-pages {page}: give an address or a pattern, such as /reviews/* or https://example.com/page."
            for page in self.allow_pages
            if not page.startswith(("/", "*")) and "." not in page.partition("://")[2] + page.partition("/")[0]
        ]
        mistakes += [
            f"--unsafe-words {words!r}: give each word or phrase by itself, as in --unsafe-words layoffs 'food recall'."
            for words in self.unsafe_words
            if not re.search(r"[^\W_]", words) or re.search(r"[,;*\n]|\.(txt|csv)$", words)
        ]
        if not 0 <= self.explore <= 1:
            mistakes.append(f"--explore {self.explore}: give a share from 0 to 1.")
        if not 0 <= self.holdout < 1:
            mistakes.append(f"--holdout {self.holdout:g}: give a share below 1, such as 0.05 for 5%.")
        if self.min_users < 1:
            mistakes.append(f"--min-users {self.min_users}: give 1 or more.")
        if mistakes:
            raise InputError("\n".join(mistakes))

    @property
    def candidate_count(self) -> int:
        return max(self.candidates, self.top_k)
