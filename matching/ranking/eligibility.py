"""Which ad may go on which page. Each exclusion has the name by which users are told of it."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date
from difflib import get_close_matches
from functools import cached_property
from typing import Self, get_args

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from matching.content.keywords import keywords_in
from matching.content.model import ContentModel
from matching.content.pages import ClassifiedPages, targetable_categories, visible_text
from matching.content.taxonomy import Taxonomy
from matching.content.vectors import blocks
from matching.errors import InputError, Mistakes
from matching.ranking.exclusions import MARKED_UNSAFE, PageRules, ad_exclusion, in_prospect
from matching.ranking.targeting import IS_TARGETED, RUN_OF_SITE, Matches, Targeting
from matching.ranking.terms import NO_PAIR, Check, Terms, listed_terms, not_a_category, paths_below
from matching.safety.bad_news import bad_news_about
from matching.safety.risks import OWN_WORDS, UNREAD, Risk

_PAIRS_AT_ONCE = 1 << 22
_RISKS = get_args(Risk)
_MENTIONS = pl.Schema({"row": pl.UInt32, **dict.fromkeys(("exclusion", "term", "evidence"), pl.String)})


def check_accepted_risks(ads: pl.DataFrame, source: str) -> None:
    named = ads.select("ad_id", "accepts").explode("accepts").drop_nulls().filter(~pl.col("accepts").is_in(_RISKS))
    mistakes = []
    for ad_id, name in named.unique("accepts", keep="first", maintain_order=True).head(10).rows():
        alike = get_close_matches(name, _RISKS, 1)
        fix = f"Is it {alike[0]!r}?" if alike else f"Write some of {', '.join(_RISKS)}, with commas between them."
        mistakes.append(f"{source}: the ad {ad_id!r} accepts {name!r}, which is no risk. {fix}")
    if mistakes:
        raise InputError("\n".join(mistakes))


@dataclass(frozen=True, eq=False)
class Rules:
    """What the ads and the publisher ask for. Ads are named by their row in `ads`."""

    ads: pl.DataFrame
    of_pages: PageRules
    targeting: Targeting
    terms: dict[str, Terms]
    """By exclusion: the ad's terms, of which a page must have none."""
    blocked_paths: pl.DataFrame
    sizes: Terms

    @classmethod
    def of(cls, ads: pl.DataFrame, taxonomy: Taxonomy, of_pages: PageRules) -> Self:
        risks = {*_RISKS, OWN_WORDS, MARKED_UNSAFE}
        terms = {
            "brand_safety": Terms.of(risks.difference(accepted) for accepted in ads["accepts"].to_list()),
            "negative_keyword": Terms.of(ads["negative_keywords"].to_list()),
            "blocked_category": Terms.of(ads["blocked_categories"].to_list()),
            "own_bad_news": Terms.of([name] if name else [] for name in ads["advertiser"]),
        }
        targeting = Targeting.of(ads, taxonomy, of_pages.sites)
        blocked = paths_below(terms["blocked_category"].distinct.to_list(), taxonomy)
        with Mistakes() as mistakes:
            mistakes.attempt(of_pages.overrides.check_categories, taxonomy)
            mistakes.attempt(_check_categories, ads, "blocked_categories", blocked, taxonomy)
            mistakes.attempt(_check_categories, ads, "target_categories", targeting.categories, taxonomy)
        return cls(ads, of_pages, targeting, terms, blocked, Terms.of(ads["size"].to_list()))

    @property
    def is_pinned(self) -> pl.Expr:
        """Whether an ad is pinned to any page."""
        return pl.col("ad_id").is_in(self.of_pages.overrides.rows.filter(action="pin")["value"].implode())

    def marked(self, condition: pl.Expr) -> np.ndarray:
        """Which ads meet it."""
        return self.ads.select(condition.fill_null(False)).to_series().to_numpy()

    def running(self, day: date) -> np.ndarray:
        return self.marked(ad_exclusion(day).is_null())

    def in_prospect(self, day: date) -> np.ndarray:
        return self.marked(in_prospect(day))


def _check_categories(ads: pl.DataFrame, column: str, known: pl.DataFrame, taxonomy: Taxonomy) -> None:
    verb, keyword = ("blocks", "negative") if column == "blocked_categories" else ("targets", "target")
    named = ads.filter(~pl.col(column).list.contains(RUN_OF_SITE) | (verb == "blocks")).select("ad_id", term=column)
    unknown = named.explode("term").drop_nulls().join(known, on="term", how="anti")
    advice = f"Name a category, or make it a {keyword} keyword."
    mistakes = [
        f"The ad {ad_id!r} {verb} a category, but {not_a_category(name, taxonomy, advice)}"
        for name, ad_id in unknown.group_by("term").agg(pl.col("ad_id").min()).sort("term").head(10).rows()
    ]
    if mistakes:
        raise InputError("\n".join(mistakes))


class Eligibility:
    """The rules between some pages and all ads, on any day: an ad's status and dates are for the caller."""

    def __init__(
        self, rules: Rules, model: ContentModel, pages: ClassifiedPages, mentions: pl.DataFrame | None = None
    ) -> None:
        """The `mentions` of an earlier one, with these ads among its own, spare a second search of the texts."""
        self._rules, self._frame, count = rules, pages.frame, len(pages)
        self.standing = rules.of_pages.standing(pages.frame)
        self.overrides = rules.of_pages.overrides.deciding(pages.frame)
        # The checks must not refer to `self`: such a cycle would keep the pages in memory until the next collection.
        self.pinned = pinned = self._overridden("pin")
        self.matches: Matches = rules.targeting.matches(
            pages.frame, lambda: targetable_categories(model, pages), lambda: self._texts
        )
        self.outside_target = outside_target = rules.targeting.outside(self.matches, count)
        self.mentions = self._find_mentions() if mentions is None else mentions
        self._found = dict(self._terms_of_pages())

        reason, wrong_size = (
            self.standing["reason"],
            rules.sizes.missing_from(listed_terms(self._frame["sizes"]), count),
        )
        has_slots = self._pages(self._frame["sizes"].list.len() > 0)
        shared = {name: rules.terms[name].shared_with(found, count) for name, found in self._found.items()}
        self.checks: dict[str, Check] = {
            "blocklist": self._pages(reason == "blocklist"),
            "restricted": self._pages(reason == "restricted"),
            "brand_safety": shared.pop("brand_safety"),
            "too_few_users": self._pages(self.standing["closed"] & ~reason.is_in(["blocklist", "restricted"])),
            "utility_page": self._pages(self.standing["utility"]),
            "banned": self._overridden("ban"),
            "outside_target": lambda rows, ads: outside_target(rows, ads) & ~pinned(rows, ads),
            "unread": self._unread(),
            **shared,
            "size": lambda rows, ads: has_slots(rows, ads) & wrong_size(rows, ads),
        }

    def allowed(self, rows: np.ndarray, ads: np.ndarray, as_house: bool = False) -> np.ndarray:
        """Pages × ads. The fallback ad is a house ad on a page only `as_house`."""
        allowed = np.ones((len(rows), len(ads)), bool)
        for name, check in self.checks.items():
            if not (as_house and name == "unread") and (excluded := check(rows, ads)).any():
                allowed &= ~excluded
        return allowed

    def allowed_by_interest(self, rows: np.ndarray, ads: np.ndarray) -> np.ndarray:
        """Such an ad owes nothing to the page's words, so it needs more trust in the page than a relevant one."""
        is_unread = self._pages(self.standing["unread"].is_not_null())
        return self.allowed(rows, ads) & ~(is_unread(rows, ads) & ~self._accepts_unread[ads])

    @cached_property
    def open_rows(self) -> np.ndarray:
        """The pages on which some ad may appear."""
        is_open = self.standing["reason"].is_null().to_numpy().copy()
        risky = np.flatnonzero(~is_open & ~self.standing["closed"].to_numpy())
        accepting = np.flatnonzero(self._rules.marked(pl.col("accepts").list.len() > 0))
        if len(accepting):
            is_open[risky] = ~self.checks["brand_safety"](risky, accepting).all(axis=1)
        return np.flatnonzero(is_open)

    def exclusions(self, page_rows: ArrayLike, ad_rows: ArrayLike, day: date) -> pl.Series:
        """For each pair, the first exclusion that keeps the ad off the page on that day, or null."""
        pages, ads = np.asarray(page_rows, np.intp), np.asarray(ad_rows, np.intp)
        first = self._rules.ads.select(ad_exclusion(day)).to_series().gather(ads).alias("exclusion")
        for name, check in self.checks.items():
            excluded = np.zeros(len(pages), bool)
            for part in blocks(len(pages), max(_PAIRS_AT_ONCE // self._rules.ads.height, 1)):
                (rows, page), (columns, ad) = (np.unique(side[part], return_inverse=True) for side in (pages, ads))
                excluded[part] = np.broadcast_to(check(rows, columns), (len(rows), len(columns)))[page, ad]
            first = first.set(first.is_null() & pl.Series(excluded), name)
        return first

    def all_exclusions(self, page: int, ad: int, day: date) -> list[str]:
        of_pair = [name for name, check in self.checks.items() if check(np.array([page]), np.array([ad])).any()]
        return [*self._rules.ads[ad].select(ad_exclusion(day)).to_series().drop_nulls(), *of_pair]

    def clashes(self, page: int, ad: int, exclusion: str) -> list[str]:
        """The terms that bring an exclusion about, such as the ad's negative keywords that the page has."""
        if exclusion not in self._found:
            return []
        found = self._found[exclusion].filter(row=page)
        terms = self._rules.terms[exclusion].among(found, ad)
        if exclusion == "own_bad_news":
            return [f"{term}, {evidence}" for term, evidence in found["term", "evidence"].rows() if term in terms]
        return terms

    def _find_mentions(self) -> pl.DataFrame:
        """(page, exclusion, term, evidence): the ads' negative keywords, and bad news about their advertisers."""
        terms, frame, found = self._rules.terms, self._frame, [_MENTIONS.to_frame()]
        if keywords := terms["negative_keyword"]:
            borrowed = pl.concat_str("context", "article_text", separator=" ", ignore_nulls=True)
            texts = self._texts + " " + frame.select(borrowed).to_series()
            found.append(keywords_in(texts, keywords.distinct).with_columns(exclusion=pl.lit("negative_keyword")))
        if advertisers := terms["own_bad_news"]:
            news = bad_news_about(frame, advertisers.distinct).with_columns(exclusion=pl.lit("own_bad_news"))
            found.append(news.filter(~self.standing["vouched"].gather(news["row"])))
        every = pl.concat(found, how="diagonal")
        return every.drop("row").with_columns(frame["page"].gather(every["row"]))

    def _terms_of_pages(self) -> Iterator[tuple[str, pl.DataFrame]]:
        terms, frame = self._rules.terms, self._frame
        yield "brand_safety", listed_terms(self.standing["risks"])
        mentions = self.mentions.join(frame.select("page").with_row_index("row"), on="page", maintain_order="left")
        for exclusion in ("negative_keyword", "own_bad_news"):
            if terms[exclusion]:
                yield exclusion, mentions.filter(exclusion=exclusion)
        if terms["blocked_category"]:
            # An editor's category takes the place of all that the text suggests.
            corrected = self.overrides.filter(action="category").select(row="page_row", term="value")
            corrected = corrected.with_columns(
                term=pl.Series(map(self._rules.targeting.taxonomy.resolve, corrected["term"]), dtype=pl.String)
            )
            likely = listed_terms(frame["likely"]).join(corrected, on="row", how="anti")
            likely = pl.concat([likely, corrected]).rename({"term": "category"})
            yield "blocked_category", likely.join(self._rules.blocked_paths, on="category").select("row", "term")

    def _unread(self) -> Check:
        """With no text, a page still gets the ads that suit its address. House ads may go on any unread page."""
        no_text, not_judged = (self._pages(self.standing["unread"] == kind) for kind in ("no_text", "not_judged"))
        is_wary = ~self._accepts_unread & self._rules.marked(pl.col("priority") != "house")
        is_targeted, pinned = self._rules.marked(IS_TARGETED), self.pinned

        def check(rows: np.ndarray, ads: np.ndarray) -> np.ndarray:
            needs_text = is_targeted[ads] | pinned(rows, ads)
            excluded = not_judged(rows, ads) | (no_text(rows, ads) & needs_text if needs_text.any() else NO_PAIR)
            return excluded & is_wary[ads] if excluded.any() else NO_PAIR

        return check

    def _overridden(self, action: str) -> Check:
        found = self.overrides.filter(action=action).select(row="page_row", term="value")
        if found.is_empty():
            return lambda rows, ads: NO_PAIR
        named = set(found["term"])
        return Terms.of([ad] if ad in named else [] for ad in self._rules.ads["ad_id"]).shared_with(
            found, len(self._frame)
        )

    @staticmethod
    def _pages(marked: pl.Series) -> Check:
        """Marks some pages, with every ad."""
        marks = marked.fill_null(False).to_numpy()
        return lambda rows, ads: marks[rows, None] if marks[rows].any() else NO_PAIR

    @cached_property
    def _accepts_unread(self) -> np.ndarray:
        return self._rules.marked(pl.col("accepts").list.contains(UNREAD))

    @cached_property
    def _texts(self) -> pl.Series:
        return visible_text(self._frame)
