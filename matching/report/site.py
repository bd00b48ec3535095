"""What several sections need of a run: a short row for each page and each ad."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import polars as pl

from matching.content.pages import is_public
from matching.ranking.settings import RankingSettings
from matching.serving.tables import rows_where
from matching.storage.runs import StoredRun

LISTED_ROWS = 50
LONGEST_TEXT = 160
_LONGEST_LINK = 500
_WEB_ADDRESS = r"(?i)^https?://[^\s/@]+(/\S*)?$"

HAS_RELEVANT_AD = pl.col("outcome") == "relevant"
# A few words are no ground for naming a topic, and a home page is about everything.
_HAS_TOPIC = (pl.col("outcome") != "too_little_text") & ~pl.col("page").str.ends_with("/")


class Listing(NamedTuple):
    """The first rows of a table, and how many it has in all."""

    rows: list[dict[str, Any]]
    total: int

    @classmethod
    def of(cls, frame: pl.DataFrame, most: int = LISTED_ROWS) -> Self:
        return cls(frame.head(most).to_dicts(), frame.height)


@dataclass(frozen=True, eq=False)
class ReportedSite:
    run: StoredRun
    pages: pl.DataFrame
    """Busiest first: page, title, link, category, views, weight, public, restricted, first_ad, outcome.

    `weight` is the views, or 1 without logs. `outcome` is `relevant`, `fallback`, or why the page has no ad.
    """
    public_pages: pl.DataFrame
    """The only ones that the report may name."""
    ads: pl.DataFrame
    """ad_id, ad_title, advertiser, barred, ad_category."""

    @classmethod
    def of(cls, run: StoredRun) -> Self:
        reasons = run.frame("unassigned", ["page", "reason"]).rename({"reason": "outcome"})
        pages = (
            pl.concat(_short_pages(run))
            .join(pl.concat([first_ads(run), reasons], how="diagonal"), on="page", how="left")
            .sort(-pl.col("weight"), "page")
        )
        pages = pages.with_columns(category=pl.when(_HAS_TOPIC).then("category"))
        return cls(run, pages, pages.filter("public"), short_ads(run))

    @property
    def has_logs(self) -> bool:
        return "pageviews" in self.run.manifest["counts"]

    def titled(self, frame: pl.DataFrame, column: str = "page") -> pl.DataFrame:
        """The rows whose `column` is a public page, which becomes a struct of page, title and link."""
        names = self.public_pages.select(pl.col("page").alias(column), named=pl.struct("page", "title", "link"))
        return frame.join(names, on=column, maintain_order="left").drop(column).rename({"named": column})

    def with_ads(self, frame: pl.DataFrame) -> pl.DataFrame:
        return frame.join(self.ads, on="ad_id", maintain_order="left")


def first_ads(run: StoredRun) -> pl.DataFrame:
    """(page, first_ad, outcome) of the pages that have ads."""
    first = rows_where(run, "assignments", pl.col("rank") == 1, ["page", "rank", "ad_id", "fallback"])
    outcome = pl.when("fallback").then(pl.lit("fallback")).otherwise(pl.lit("relevant"))
    return first.select("page", first_ad="ad_id", outcome=outcome)


def fewest_users(run: StoredRun) -> int:
    """A report gets passed around, so a lowered `--min-users` does not count for it."""
    return max(RankingSettings.min_users, run.manifest["settings"]["min_users"])


def _short_pages(run: StoredRun) -> list[pl.DataFrame]:
    url = pl.col("url")
    return [
        part.select(
            "page",
            "views",
            "restricted",
            pl.col("category").cast(pl.Categorical),
            title=pl.when(url.is_not_null()).then(_shortened("title")),
            link=pl.when(url.str.contains(_WEB_ADDRESS), url.str.len_bytes() <= _LONGEST_LINK).then(url),
            weight=pl.col("views").fill_null(1),
            public=is_public(fewest_users(run)).fill_null(False),
        )
        for part in run.parts("pages", ["page", "url", "title", "views", "users", "category", "restricted"])
    ]


def short_ads(run: StoredRun) -> pl.DataFrame:
    ads = run.frame("ads", ["ad_id", "title", "description", "advertiser", "barred"])
    topics = rows_where(run, "ad_categories", pl.col("rank") == 1, ["ad_id", "rank", "category"])
    title = pl.coalesce(_shortened("title"), _shortened("description"), "ad_id")
    return (
        ads.join(topics, on="ad_id", how="left")
        .select("ad_id", "advertiser", "barred", ad_title=title, ad_category=pl.col("category").cast(pl.Categorical))
        .sort("ad_id")
    )


def _shortened(column: str) -> pl.Expr:
    """One character over, so that the text is shown as cut."""
    return pl.col(column).str.head(LONGEST_TEXT + 1).replace("", None)
