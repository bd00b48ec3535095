"""What several sections need of a run: a short row for each page and each ad, and what is served."""

from dataclasses import dataclass
from typing import Self

import polars as pl

from matching.exports.html_pages import AD_TITLE, LISTED_ROWS, short_pages
from matching.ranking.stored import classify_again, load_page_rules, load_ranker, page_standings
from matching.ranking.targeting import IS_TARGETED
from matching.report.summary import idle_ad_ids
from matching.serving.ad_standings import ad_standings
from matching.serving.tables import rows_where, served_shares
from matching.storage.runs import StoredRun

IS_PAID = pl.col("served_as") != "house"
EXPLAINED_ADS = 1_000
_RANKED_AGAIN, _PAIRS_RANKED_AGAIN = 500, 500_000  # ranking a page again costs as much as it did in the run
_ALL_VIEWS = 0.9995  # shares are stored rounded
# A few words are no ground for naming a category, and a home page is about everything.
_HAS_CATEGORY = pl.col("reason").ne_missing("too_little_text") & ~pl.col("page").str.ends_with("/")


@dataclass(frozen=True, eq=False)
class ReportedSite:
    run: StoredRun
    pages: pl.DataFrame
    """Busiest first: the `short_pages`, with weight, paid, house, reason, detail, and the risks that keep ads off.

    `weight` is the views, or 1 without logs. `paid` and `house` are the shares of them that those kinds of ad get.
    `reason` says why paying ads do not get all: one of `unassigned`, `paced`, or `house` where it was not looked into.
    """
    public_pages: pl.DataFrame
    """The only ones that the report may name."""
    ads: pl.DataFrame
    """The `short_ads`, with the `pages` where each is served and its `views` in a day; the most served first."""
    served: pl.DataFrame
    """From `served_shares`."""
    ranked: pl.DataFrame
    """(page, ad_id, placed_by, relevance, sim_product) of `assignments`."""
    idle: pl.Series
    """The `idle_ad_ids`."""
    standings: pl.DataFrame
    """The `ad_standings` of the `EXPLAINED_ADS` that matter most, with their `ad_title`."""

    @classmethod
    def of(cls, run: StoredRun) -> Self:
        served, ranked = (
            served_shares(run),
            run.frame("assignments", ["page", "ad_id", "placed_by", "relevance", "sim_product"]),
        )
        pages = _with_reasons(run, _with_shares(short_pages(run), served), ranked)
        risks = page_standings(run, load_page_rules(run)).select("page", "risks")
        risks = risks.filter(pl.col("risks").list.len() > 0)
        pages = pages.join(risks, on="page", how="left", maintain_order="left").with_columns(
            pl.col("risks").fill_null([]), category=pl.when(_HAS_CATEGORY).then("category")
        )
        reach = served.group_by("ad_id").agg(pages=pl.len(), views=(pl.col("share") * pl.col("views")).sum().round(6))
        ads = short_ads(run).join(reach, on="ad_id", how="left").with_columns(pl.col("pages", "views").fill_null(0))
        ads = ads.sort("views", "pages", "ad_id", descending=[True, True, False])
        public, idle = pages.filter("public"), idle_ad_ids(run)
        standings = ad_standings(run, _explained(ads, idle), public["page"]).with_columns(AD_TITLE)
        return cls(run, pages, public, ads, served, ranked, idle, standings)

    @property
    def has_logs(self) -> bool:
        return "pageviews" in self.run.manifest["counts"]

    def titled(self, frame: pl.DataFrame, column: str = "page") -> pl.DataFrame:
        """The rows whose `column` is a public page, which becomes a struct of page, title and link."""
        named = self.public_pages.filter(pl.col("page").is_in(frame[column].implode()))
        names = named.select(pl.col("page").alias(column), named=pl.struct("page", "title", "link"))
        return frame.join(names, on=column, maintain_order="left").drop(column).rename({"named": column})

    def with_ads(self, frame: pl.DataFrame) -> pl.DataFrame:
        return frame.join(self.ads.select("ad_id", "ad_title", "advertiser"), on="ad_id", maintain_order="left")


def short_ads(run: StoredRun) -> pl.DataFrame:
    """(ad_id, ad_title, advertiser, ad_category, barred, bid, bid_type, has_limit)."""
    kept = ["ad_id", "advertiser", "barred", "bid", "bid_type"]
    ads = run.frame("ads", [*kept, "title", "description", "impression_goal", "max_impressions"])
    categories = rows_where(run, "ad_categories", pl.col("rank") == 1, ["ad_id", "rank", "category"])
    return ads.join(categories, on="ad_id", how="left").select(
        *kept,
        AD_TITLE,
        ad_category=pl.col("category").cast(pl.Categorical),
        has_limit=pl.coalesce("impression_goal", "max_impressions").is_not_null(),
    )


def _explained(ads: pl.DataFrame, idle: pl.Series) -> list[str]:
    """By turns, so that each kind has its part: ads with a goal or a cap, idle ads, and the most served."""
    kind = pl.when("has_limit").then(0).when(pl.col("ad_id").is_in(idle.implode())).then(1).otherwise(2)
    return ads.sort(pl.int_range(pl.len()).over(kind), kind)["ad_id"].head(EXPLAINED_ADS).to_list()


def _with_shares(pages: pl.DataFrame, served: pl.DataFrame) -> pl.DataFrame:
    kinds = served.select("page", paid=pl.col("share") * IS_PAID, house=pl.col("share") * ~IS_PAID)
    return (
        pages.join(kinds.group_by("page").sum(), on="page", how="left")
        .with_columns(pl.col("paid", "house").fill_null(0).round(9), weight=pl.col("views").fill_null(1))
        .sort(-pl.col("weight"), "page")
    )


def _with_reasons(run: StoredRun, pages: pl.DataFrame, ranked: pl.DataFrame) -> pl.DataFrame:
    reasons = rows_where(run, "unassigned", pl.col("page").is_in(pages["page"].implode()), ["page", "reason", "detail"])
    reasons = reasons.vstack(pl.DataFrame([("", "too_few_users", None)], reasons.schema, orient="row"))
    known = pl.concat([reasons["page"], ranked.filter(placed_by="relevance")["page"]]).implode()
    if (hidden := pages.filter("public", pl.col("paid") < _ALL_VIEWS).filter(~pl.col("page").is_in(known))).height:
        most = min(max(_PAIRS_RANKED_AGAIN // run.manifest["tables"]["ads"], LISTED_ROWS), _RANKED_AGAIN)
        keys = hidden.sort(-pl.col("weight") * (1 - pl.col("paid")), "page")["page"].head(most)
        reasons = pl.concat([reasons, _by_relevance_alone(run, keys)])
    has_paid = pl.col("page").is_in(ranked.filter(pl.col("placed_by") != "house")["page"].implode())
    otherwise = pl.when(has_paid | (pl.col("paid") > 0)).then(pl.lit("paced")).otherwise(pl.lit("house"))
    return pages.join(reasons, on="page", how="left", maintain_order="left").with_columns(
        reason=pl.when(pl.col("paid") < _ALL_VIEWS).then(pl.coalesce("reason", otherwise))
    )


def _by_relevance_alone(run: StoredRun, keys: pl.Series) -> pl.DataFrame:
    """What `unassigned` would say of these pages, were house ads and targeted ads not on them."""
    ranker = load_ranker(run)
    is_house = (pl.col("priority") == "house") | pl.col("ad_id").eq_missing(ranker.settings.fallback_ad)
    ranker = ranker.only(~IS_TARGETED & ~is_house)
    pages = classify_again(ranker.model, rows_where(run, "pages", pl.col("page").is_in(keys.implode())))
    return ranker.rank(pages).unassigned.select("page", "reason", "detail")
