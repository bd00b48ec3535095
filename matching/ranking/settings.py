"""What to match, and the rules and limits of the matching."""

import datetime
import math
import re
from dataclasses import dataclass
from typing import Literal

from matching.errors import InputError
from matching.safety.risks import Risk
from matching.storage.stored_fields import added

MAX_PLACES = 1000
DEFAULT_FLOOR = 0.5  # a person is as likely to accept the pair as to refuse it
PAPER_FLOOR = 0.25  # of the highest score, α + β


@dataclass(frozen=True)
class PageFiles:
    pages: tuple[str, ...] = ()
    """Your pages: what `admatch fetch` wrote, a table of url and text, HTML, Markdown, a feed or WordPress XML."""
    taxonomy: str | None = None
    """Your own categories, or one of IAB's files; by default the built-in ones."""
    labels: str | None = None
    """Examples of categories: a category beside a text, a url or an ad_id."""


@dataclass(frozen=True)
class AdFiles:
    ads: str
    """Your ads: a table with ad_id, title and description; a product feed; or an export of Google Ads Editor."""
    ctr: str | None = None
    """Click rates that you predicted elsewhere: a table of ad_id and pctr, and if you like, page or category."""
    clicks: str | None = None
    """An ad server's report of ad_id, impressions and clicks, or a row for each impression with `clicked`."""
    ctr_model: str | None = None
    """Predict click rates with this model, which `admatch ctr train` wrote."""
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
    """How many ads are ranked for each page."""
    candidates: int = 20
    """How many of a page's most relevant ads compete by click rate and bid; at least --top-k do."""
    fallback_ad: str | None = None
    """The id of an ad that also fills the pages that get no other, as a house ad does."""
    date: datetime.date | None = None
    """The day to choose ads for, as YYYY-MM-DD; by default today."""
    max_per_advertiser: int | None = None
    """The most ads of one advertiser on a page; by default there is no limit."""
    allow: tuple[Risk, ...] = ()
    """Risks that all ads may appear beside. `unread` is a page that brand safety could not check, for want of a text
    or because of its language."""
    allow_pages: tuple[str, ...] = added(())
    """Pages, or patterns such as /reviews/*, that get ads though they look unsafe, or like a legal or contact page."""
    unsafe_words: tuple[str, ...] = added(())
    """Your own words or phrases that keep every ad off a page that has one in its title, text or address."""
    click_model: Literal["auto", "none", "lr", "boosted", "deepfm", "lookalike"] = "auto"
    """The model that is tried on your clicks. It is used only if it predicts them better than plain counts do."""
    explore: float = 0.05
    """With --bandit-state, the share of places for relevant ads whose click rate is still uncertain."""
    holdout: float = added(0.0)
    """To measure what matching gains, show a random ad on this share of the unbooked views, such as 0.05."""
    min_users: int = 5
    """A page that is not in --pages gets ads only once this many users have seen it, since it may be private."""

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


@dataclass(frozen=True)
class RelevanceSettings:
    scoring: Literal["default", "paper"] = "default"
    """How relevance is worked out. For comparison, `paper` is Sree Vani's formula of words and categories."""
    alpha: float = 0.5
    """The weight of shared words under `--scoring paper`."""
    beta: float = 0.5
    """The weight of shared categories under `--scoring paper`."""
    min_relevance: float | None = None
    """How well an ad must suit a page, from 0 to 1. Lower fills more pages. Default: 0.5, or more with over 60 ads."""

    def __post_init__(self) -> None:
        if self.scoring not in ("default", "paper"):
            raise InputError(f"--scoring {self.scoring!r} is not known. Use `default` or `paper`.")
        if not (min(self.alpha, self.beta) >= 0 and 0 < self.alpha + self.beta < math.inf):
            raise InputError(f"--alpha {self.alpha} and --beta {self.beta} must be 0 or more, and not both 0.")
        if not 0 <= self.floor <= self.highest:
            raise InputError(f"--min-relevance {self.min_relevance} must be from 0 to {self.highest:g}.")

    @property
    def floor(self) -> float:
        """No ad needs less. `floors_of` gives each ad's own."""
        if self.min_relevance is not None:
            return self.min_relevance
        return PAPER_FLOOR * self.highest if self.scoring == "paper" else DEFAULT_FLOOR

    @property
    def highest(self) -> float:
        return self.alpha + self.beta if self.scoring == "paper" else 1.0
