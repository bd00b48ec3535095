"""The exclusions that hold for an ad on every page, and those that hold on a page for every ad."""

from datetime import UTC, date, datetime, timedelta, timezone
from zoneinfo import ZoneInfo

import polars as pl

from matching.content.pages import is_public
from matching.ranking.blocklist import Blocklist
from matching.ranking.settings import RankingSettings
from matching.safety.pages import risk_detail

PAGE_EXCLUSIONS = ("blocklist", "restricted", "brand_safety", "too_few_users")


_UTILITY_PAGE = (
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


def page_exclusions(pages: pl.DataFrame, blocklist: Blocklist, settings: RankingSettings) -> pl.DataFrame:
    """For each page, the `reason` why it gets no ad at all, or null, and a `detail` for the user."""
    risks = pl.when(~_vouched_for(pages["page"], settings)).then(risk_detail(pages, settings.allow))
    reason = (
        pl.when(blocklist.blocks(pages["page"]))
        .then(pl.lit("blocklist"))
        .when(pl.col("restricted"))
        .then(pl.lit("restricted"))
        .when(risks.is_not_null())
        .then(pl.lit("brand_safety"))
        .when(~is_public(settings.min_users))
        .then(pl.lit("too_few_users"))
    )
    return pages.select(reason=reason, detail=pl.when(reason == "brand_safety").then(risks))


def is_utility_page(pages: pl.Series, settings: RankingSettings) -> pl.Series:
    """Legal and contact pages are about no product, whatever their words. A bare /cookies may well hold recipes."""
    return pages.str.contains(_UTILITY_PAGE) & ~_vouched_for(pages, settings)


def _vouched_for(pages: pl.Series, settings: RankingSettings) -> pl.Series:
    """Whether `--allow-pages` covers each key. Keys start with a host only in a run of several sites."""
    hosts = pages.str.extract("^([^/]+)").drop_nulls().unique().to_list() if settings.allow_pages else []
    return Blocklist.of(settings.allow_pages, hosts * 2).blocks(pages)
