"""Which ad may go on which page. Each exclusion has the name by which users are told of it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import date
from difflib import get_close_matches
from typing import Self

import numpy as np
import polars as pl
from numpy.typing import ArrayLike
from scipy import sparse

from matching.content.pages import TEXT_AND_CONTEXT, page_wording
from matching.content.taxonomy import Taxonomy, builtin_namesakes, builtin_taxonomy
from matching.content.vectors import blocks
from matching.content.words import phrases_in, spaced
from matching.errors import InputError
from matching.ranking.blocklist import Blocklist
from matching.ranking.exclusions import (
    ad_exclusion,
    is_utility_page,
)
from matching.ranking.settings import RankingSettings
from matching.ranking.top_k import BLOCK_PAIRS

Check = Callable[[slice | np.ndarray], np.ndarray]
"""Takes some rows of pages, and marks pairs among those pages × all ads."""


@dataclass(frozen=True, eq=False)
class Terms:
    """A list of texts for each ad. Many ads share a list, so pages are compared with the distinct lists."""

    list_of_ad: np.ndarray
    members: pl.DataFrame
    """(list, term)."""
    count: int

    @classmethod
    def of(cls, lists: Sequence[Sequence[str]]) -> Self:
        numbers: dict[frozenset[str], int] = {frozenset(): 0}
        list_of_ad = np.array([numbers.setdefault(frozenset(terms), len(numbers)) for terms in lists], np.intp)
        members = [(number, term) for terms, number in numbers.items() for term in terms]
        return cls(list_of_ad, pl.DataFrame(members, {"list": pl.Int32, "term": pl.String}, orient="row"), len(numbers))

    def among(self, found: pl.DataFrame, ad: int) -> list[str]:
        """One ad's terms that are among a page's own."""
        return sorted(set(self.members.filter(list=self.list_of_ad[ad])["term"]) & set(found["term"]))

    def shared_with(self, found: pl.DataFrame, pages: int) -> Check:
        """Given the pages' own (row, term): for some rows, pages × ads that have a term in common."""
        terms = self.members.select("term").unique().with_row_index("column")
        held, listed = found.join(terms, on="term"), self.members.join(terms, on="term")
        by_page = _marks(held["row"], held["column"], (pages, len(terms)))
        by_list = _marks(listed["column"], listed["list"], (len(terms), self.count))
        return lambda rows: (by_page[rows] @ by_list).toarray().take(self.list_of_ad, axis=1)


@dataclass(frozen=True, eq=False)
class Limit:
    """At most `most` ads of one team on a page."""

    rule: str
    teams: np.ndarray
    """A number for each ad; 0 where it is in no team."""
    most: int

    @classmethod
    def of(cls, rule: str, names: pl.Series, most: int) -> Self:
        plain = names.str.to_lowercase().str.replace_all(r"\s+", " ")
        return cls(rule, plain.rank("dense").fill_null(0).to_numpy(), most)

    def is_reached(self, ad: int, placed: Sequence[int]) -> bool:
        team = self.teams[ad]
        return bool(team) and sum(self.teams[other] == team for other in placed) >= self.most


@dataclass(frozen=True, eq=False)
class Eligibility:
    """The rules between some pages and all ads. Each check marks the pairs that its rule bars."""

    pages: int
    ad_exclusions: pl.Series
    checks: dict[str, Check]

    def among(self, ads: np.ndarray) -> Self:
        """The same rules of pages, for the marked ads whatever their status and dates, and for no other."""
        return replace(self, ad_exclusions=pl.select(pl.when(pl.Series(~ads)).then(pl.lit("left_out"))).to_series())

    def allowed(self, rows: slice) -> np.ndarray:
        """Pages × ads."""
        allowed = np.tile(self.ad_exclusions.is_null().to_numpy(), (len(range(self.pages)[rows]), 1))
        for check in self.checks.values():
            allowed &= ~check(rows)
        return allowed

    def exclusions(self, page_rows: ArrayLike, ad_rows: ArrayLike) -> pl.Series:
        """For each pair, the first rule that keeps the ad off the page, or null."""
        pages, ads = np.asarray(page_rows, np.intp), np.asarray(ad_rows, np.intp)
        bars = self.ad_exclusions.gather(ads)
        for rule, check in self.checks.items():
            broken = np.zeros(len(pages), bool)
            for part in blocks(len(pages), BLOCK_PAIRS // len(self.ad_exclusions)):
                broken[part] = np.take_along_axis(check(pages[part]), ads[part, None], axis=1)[:, 0]
            bars = bars.set(bars.is_null() & pl.Series(broken), rule)
        return bars

    def all_exclusions(self, page: int, ad: int) -> list[str]:
        """Every rule that keeps one ad off one page."""
        broken = [rule for rule, check in self.checks.items() if check(np.array([page]))[0, ad]]
        return [*self.ad_exclusions.slice(ad, 1).drop_nulls(), *broken]


@dataclass(frozen=True, eq=False)
class Rules:
    """Ads are named by their row in `ads`; pages are the frame of `ClassifiedPages`."""

    ads: pl.DataFrame
    settings: RankingSettings
    blocklist: Blocklist
    negative_keywords: Terms
    blocked_categories: Terms
    sizes: Terms
    limits: tuple[Limit, ...]

    @classmethod
    def of(cls, ads: pl.DataFrame, taxonomy: Taxonomy, blocklist: Blocklist, settings: RankingSettings) -> Self:
        keywords = ads["negative_keywords"].explode().drop_nulls().unique()
        phrases = {
            word: [phrase] if phrase.strip() else [] for word, phrase in zip(keywords, spaced(keywords), strict=True)
        }
        limits = [Limit.of("exclusive_group", ads["exclusive_group"], 1)]
        if settings.max_per_advertiser:
            limits.append(Limit.of("max_per_advertiser", ads["advertiser"], settings.max_per_advertiser))
        return cls(
            ads,
            settings,
            blocklist,
            Terms.of(_expanded(ads["negative_keywords"], phrases)),
            Terms.of(_expanded(ads["blocked_categories"], _blocked_paths(ads, taxonomy))),
            Terms.of(ads["size"].to_list()),
            tuple(limit for limit in limits if limit.teams.any()),
        )

    def eligibility(self, pages: pl.DataFrame, day: date) -> Eligibility:
        checks: dict[str, Check] = {}
        if (is_utility := is_utility_page(pages["page"], self.settings).to_numpy()).any():
            checks["utility_page"] = lambda rows: is_utility[rows, None].repeat(len(self.ads), axis=1)
        if self.negative_keywords.count > 1:
            checks["negative_keyword"] = self.negative_keywords.shared_with(self._keywords_in(pages), len(pages))
        if self.blocked_categories.count > 1:
            checks["blocked_category"] = self.blocked_categories.shared_with(_terms(pages["likely"]), len(pages))
        if self.sizes.count > 1:
            fits = self.sizes.shared_with(_terms(pages["sizes"]), len(pages))
            has_slots, has_size = (pages["sizes"].list.len() > 0).to_numpy(), self.sizes.list_of_ad > 0
            checks["size"] = lambda rows: has_slots[rows, None] & has_size & ~fits(rows)
        return Eligibility(len(pages), self.ads.select(ad_exclusion(day)).to_series(), checks)

    def clashes(self, page: pl.DataFrame, ad: int, rule: str) -> list[str]:
        """The ad's negative keywords that one page has, or its blocked categories that the page is in."""
        if rule == "negative_keyword":
            return [" ".join(phrase.split()) for phrase in self.negative_keywords.among(self._keywords_in(page), ad)]
        return self.blocked_categories.among(_terms(page["likely"]), ad) if rule == "blocked_category" else []

    def _keywords_in(self, pages: pl.DataFrame) -> pl.DataFrame:
        wording = page_wording(pages.with_columns(TEXT_AND_CONTEXT))
        return phrases_in(wording, self.negative_keywords.members["term"]).rename({"phrase": "term"})

    def crowding(self, ad: int, placed: Sequence[int]) -> str | None:
        """The rule that keeps an ad from joining those already placed on a page."""
        return next((limit.rule for limit in self.limits if limit.is_reached(ad, placed)), None)

    def fill(self, placed: list[int], offered: Sequence[int], places: int) -> None:
        """Add the offered ads to `placed`, in order and as far as they fit, until it holds `places`."""
        for ad in offered:
            if len(placed) == places:
                return
            if self.crowding(ad, placed) is None:
                placed.append(ad)

    def room_beside(self, placed: Sequence[int]) -> np.ndarray:
        """Which ads could still join these."""
        room = np.ones(len(self.ads), bool)
        room[list(placed)] = False
        for limit in self.limits:
            for ad in placed:
                if limit.is_reached(ad, placed):
                    room &= limit.teams != limit.teams[ad]
        return room


def _expanded(lists: pl.Series, meanings: dict[str, list[str]]) -> list[list[str]]:
    """Each list, with its names replaced by what they stand for."""
    return [[term for name in names for term in meanings[name]] for names in lists.to_list()]


def _blocked_paths(ads: pl.DataFrame, taxonomy: Taxonomy) -> dict[str, list[str]]:
    """What each name in `blocked_categories` covers."""
    named = ads.select("ad_id", name="blocked_categories").explode("name").drop_nulls()
    below, mistakes = {}, []
    for name, ad_id in named.group_by("name").agg(pl.col("ad_id").min()).sort("name").rows():
        # A comma may be part of a name, or stand between names.
        listed = [_covered(part, taxonomy) for part in name.split(",") if part.strip()]
        below[name] = _covered(name, taxonomy) or ([path for part in listed for path in part] if all(listed) else [])
        if not below[name]:
            alike = get_close_matches(name, [category.name for category in taxonomy.categories], 1)
            fix = f"Is it {alike[0]!r}?" if alike else "Name a category, or make it a negative keyword."
            mistakes.append(f"The ad {ad_id!r} blocks the category {name!r}, which is not in the taxonomy. {fix}")
    if mistakes:
        raise InputError("\n".join(mistakes[:10]))
    return below


def _covered(name: str, taxonomy: Taxonomy) -> list[str]:
    """A site's own "Finance" covers the built-in finance topics too."""
    meant = [name, *(builtin_taxonomy().paths[place] for place in builtin_namesakes(name))]
    return [path for top in meant for path in taxonomy.descendants(top)]


def _terms(lists: pl.Series) -> pl.DataFrame:
    return lists.to_frame("term").with_row_index("row").explode("term").drop_nulls()


def _marks(rows: pl.Series, columns: pl.Series, shape: tuple[int, int]) -> sparse.csr_array:
    return sparse.csr_array((np.ones(len(rows), bool), (rows.to_numpy(), columns.to_numpy())), shape=shape)
