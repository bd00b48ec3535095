"""The exclusions that hold for an ad on every page, and those that hold on a page for every ad."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, timedelta, timezone
from functools import cached_property
from zoneinfo import ZoneInfo

import polars as pl

from matching.content.model import ContentModel
from matching.content.pages import ClassifiedPages, is_public
from matching.ranking.overrides import Overrides
from matching.ranking.patterns import PagePatterns
from matching.ranking.settings import RankingSettings
from matching.safety.pages import judge_pages, risk_detail
from matching.safety.risks import UNREAD

PAGE_EXCLUSIONS = ("blocklist", "restricted", "brand_safety", "too_few_users")
MARKED_UNSAFE = "override"
"""Stands among the risks of a page that an override marks unsafe. No ad can accept it."""

UTILITY_PAGE = (
    r"(?i)^[^/]*(/[a-z]{2}([-_][a-z]{2})?)?(/(about|about-us|legal|policies|pages|info|help|company|site))?"
    r"/(privacy([-_]?(policy|notice|statement))?|cookies?[-_]?(policy|notice|settings)(-[a-z]{2})?"
    r"|terms([-_](and[-_])?conditions|[-_]of[-_](use|service|sale))?|tos|legal([-_]notice)?|disclaimer|imprint"
    r"|(affiliate[-_])disclosure|accessibility[-_]statement|contact([-_]?(us|me))?|gdpr|dmca"
    r"|impressum|datenschutz(erkl(ae|ä)rung)?|agb|kontakt|mentions-l[eé]gales|politique-de-confidentialit[eé]"
    r"|aviso-legal|pol[ií]tica-de-(privacidade?|cookies)|contacto|contatti|privacybeleid)(\.[a-z]+)?($|\?)"
)


def today(zone: str | None, offset_minutes: int | None = None) -> date:
    """In the named time zone, else at the log's offset, else in UTC."""
    local = ZoneInfo(zone) if zone else timezone(timedelta(minutes=offset_minutes or 0))
    return datetime.now(UTC).astimezone(local).date()


def ad_exclusion(day: date) -> pl.Expr:
    """Why an ad runs nowhere on this day; null if it runs."""
    return (
        pl.when(~pl.col("active"))
        .then(pl.lit("paused"))
        .when(pl.col("end") < day)
        .then(pl.lit("ended"))
        .when(pl.col("start") > day)
        .then(pl.lit("not_started"))
        .when(pl.col("max_impressions") == 0)
        .then(pl.lit("capped"))
        .alias("barred")
    )


def in_prospect(day: date) -> pl.Expr:
    """Whether an ad runs on the day, later, or on the day before: a nightly run may be made for tomorrow."""
    exclusion = ad_exclusion(day - timedelta(days=1))
    return exclusion.is_null() | (exclusion == "not_started")


def is_utility_page(pages: pl.Series) -> pl.Series:
    """Legal and contact pages are about no product, whatever their words. A bare /cookies may well hold recipes."""
    return pages.str.contains(UTILITY_PAGE)


@dataclass(frozen=True, eq=False)
class PageRules:
    """What the publisher has said of pages, whichever the ad."""

    settings: RankingSettings = field(default_factory=RankingSettings)
    blocklist: PagePatterns = field(default_factory=PagePatterns)
    overrides: Overrides = field(default_factory=Overrides)
    sites: Sequence[str] = ()

    def judge(self, model: ContentModel, pages: pl.DataFrame) -> ClassifiedPages:
        """The pages of `with_traffic`, with their categories and their risks."""
        return judge_pages(model, self.overrides.with_categories(pages), self.settings.unsafe_words)

    def standing(self, pages: pl.DataFrame) -> pl.DataFrame:
        """For each page of `judge`:

        reason      the first of `PAGE_EXCLUSIONS` that holds, or null
        risks       those that an ad must accept to appear there, `unread` apart
        closed      no ad may appear there, whatever it accepts
        vouched     an editor has looked at it, which lifts all that admatch judged by itself
        utility     it is a legal or contact page
        unread      `no_text` or `not_judged`, where that is not allowed; or null
        """
        marks = self.overrides.deciding(pages)
        safe, unsafe = (
            pl.int_range(pl.len(), dtype=pl.UInt32).is_in(marks.filter(action=mark)["page_row"].implode())
            for mark in ("safe", "unsafe")
        )
        vouched = (safe | self._allowed_pages.covers(pages)) & ~unsafe
        found = pl.col("risks").list.filter(~pl.element().is_in([*self.settings.allow, UNREAD]))
        risks = pl.when(unsafe).then(found.list.concat(pl.lit(MARKED_UNSAFE))).when(~vouched).then(found).otherwise([])
        blocked, hidden = pl.lit(self.blocklist.covers(pages)), ~is_public(self.settings.min_users)
        reason = (
            pl.when(blocked)
            .then(pl.lit("blocklist"))
            .when("restricted")
            .then(pl.lit("restricted"))
            .when(risks.list.len() > 0)
            .then(pl.lit("brand_safety"))
            .when(hidden)
            .then(pl.lit("too_few_users"))
        )
        unread = (
            pl.when(vouched | (UNREAD in self.settings.allow))
            .then(None)
            .when(pl.col("risks").list.contains(UNREAD))
            .then(pl.lit("not_judged"))
            .when(~pl.col("has_text"))
            .then(pl.lit("no_text"))
        )
        closed = (blocked | pl.col("restricted") | hidden).fill_null(False)
        utility = pl.lit(is_utility_page(pages["page"]) | is_utility_page(pages["variant_of"].fill_null(""))) & ~vouched
        return pages.select(reason=reason, risks=risks, closed=closed, vouched=vouched, utility=utility, unread=unread)

    def risk_details(self, pages: pl.DataFrame, standing: pl.DataFrame) -> pl.Series:
        """For each page that brand safety excludes, its risks and their evidence."""
        found = pl.lit(risk_detail(pages, [*self.settings.allow, UNREAD]))
        marked = pl.when(pl.col("risks").list.contains(MARKED_UNSAFE)).then(pl.lit("marked unsafe in the overrides"))
        detail = pl.concat_str(marked, found, separator="; ", ignore_nulls=True)
        return standing.select(detail=pl.when(pl.col("reason") == "brand_safety").then(detail)).to_series()

    @cached_property
    def closed_addresses(self) -> PagePatterns:
        """The blocklist, with what the overrides mark unsafe."""
        unsafe = {
            url: self.overrides.patterns.entries[url] for url in self.overrides.rows.filter(action="unsafe")["url"]
        }
        return PagePatterns(unsafe | self.blocklist.entries)

    @cached_property
    def _allowed_pages(self) -> PagePatterns:
        return PagePatterns.of(self.settings.allow_pages, self.sites)
