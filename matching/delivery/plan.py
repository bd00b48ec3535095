"""The plan for one day: which share of each page's views goes to which ad, and how each campaign will fare."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from typing import NamedTuple, Self

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from matching.delivery.forecast import Forecast, section_of
from matching.delivery.pacing import LIMIT, Pace
from matching.delivery.shares import ByPace, as_pairs, on_the_day, share_out, within

ALLOCATIONS = pl.Schema(
    {"page": pl.String, "ad_id": pl.String, "share": pl.Float64, "impressions": pl.Float64, "days": pl.Int64}
    | {"score": pl.Float64, "served_as": pl.String, "until": pl.Date, "views": pl.Float64}
)
OUTLOOK_DAYS = 30  # a goal with no end is on course if it will be met within so many
_SMALLEST_SHARE = 1e-7
_TAKES_ALL = (pl.col("served_as") == "sponsorship") | ((pl.col("served_as") == "pin") & ~pl.col("is_limited"))
SECTION_SHARES = pl.Schema({"section": pl.String, "category": pl.String, "ad_id": pl.String, "share": pl.Float64})
"""An ad's mean share of the pages that it may go on. A null `category` is the whole section, and a null `section` the
whole site."""
_LEVELS: tuple[list[str], ...] = (["section", "category"], ["section"], [])  # the nearest first


@dataclass(frozen=True, eq=False)
class Offered:
    """Some pages, and the ads that may be served on them."""

    pages: pl.DataFrame
    """page, category, views."""
    offers: pl.DataFrame
    """page_row, ad_row, rank, score, relevance, pctr, priority, placed_by."""

    @classmethod
    def of(cls, pages: pl.DataFrame, offers: pl.DataFrame) -> Self:
        """From offers that name their `page`."""
        page_row = pl.col("page").cast(pl.Enum(pages["page"])).to_physical().cast(pl.Int32).alias("page_row")
        numbers = pl.col("ad_row", "rank").cast(pl.Int32), pl.col("score", "relevance", "pctr").cast(pl.Float64)
        kinds = (
            pl.col("priority").cast(pl.Enum(["sponsorship", "standard", "house"])),
            pl.col("placed_by").cast(pl.Enum(["pin", "target", "relevance", "house"])),
        )
        return cls(pages.select("page", "category", "views"), offers.select(page_row, *numbers, *kinds))

    @classmethod
    def merge(cls, shards: Sequence[Self]) -> Self:
        """In one order whatever the sharding, since the solver's choice among equally good plans follows the order."""
        pages = pl.concat(shard.pages for shard in shards)
        places, starts = (
            pages["page"].arg_sort().arg_sort().cast(pl.Int32),
            np.cumsum([0, *(len(s.pages) for s in shards)]),
        )
        offers = pl.concat(
            shard.offers.with_columns(page_row=places.gather(shard.offers["page_row"] + start))
            for shard, start in zip(shards, starts.tolist(), strict=False)
        )
        return cls(pages.sort("page"), offers.sort(pl.col("page_row").cast(pl.Int64) * 2**31 + pl.col("ad_row")))


class Plan(NamedTuple):
    allocations: pl.DataFrame
    tables: dict[str, pl.DataFrame]
    """With logs: page_forecast, section_shares and bookings."""
    ads: pl.DataFrame
    """The ads as given, with today's `views`, the `days` that they have, and the impressions `planned` in those."""
    more_clicks: float
    """The share of clicks that was gained by moving ads sold by CPM."""


def plan_without_logs(offered: Offered, ads: pl.DataFrame, day: date) -> Plan:
    pairs = on_the_day(as_pairs(offered.offers, ads, has_logs=False), ads, day)
    pairs = share_out(pairs, len(offered.pages), lambda limited, _: np.zeros(len(limited))).with_columns(views=1.0)
    ads = ads.with_columns(views=None, days=None, planned=None, until=None)
    return Plan(_allocations(offered, pairs.with_columns(views=None), ads), {}, ads, _more_clicks(pairs, 0))


def plan_delivery(offered: Offered, ads: pl.DataFrame, day: date, forecast: Forecast, is_nightly: bool) -> Plan:
    """`ads` are the catalogue `with_progress`. `is_nightly` says that tomorrow's run is likely to correct this one."""
    pages, pairs = offered.pages, as_pairs(offered.offers, ads, has_logs=True)
    site, own, new, served = forecast
    claims = pairs.select("page_row", "ad_row", "served_as", takes_all=_TAKES_ALL)
    pace = Pace.of(ads, claims, own + served * new, site, day, is_nightly)
    pairs, views = on_the_day(pairs, ads, day), (own + served * new) * site.total(day, 1)
    ration = ByPace(pace, views, pairs.filter(served_as="open"))
    pairs = share_out(pairs, len(pages), ration)
    pairs = pairs.with_columns(views=views[pairs["page_row"].to_numpy()])

    like = section_shares(pages.with_columns(weight=new + 1e-3 * own), pairs.filter("is_limited"), ads["ad_id"])
    unseen = _by_sections(pairs.filter(views=0).drop("share"), pages, ads, like)
    pairs = pl.concat([pairs.filter(pl.col("views") > 0), unseen.select(pairs.columns)])
    pairs = pairs.filter(pl.col("share") > _SMALLEST_SHARE)
    today = np.bincount(pairs["ad_row"], pairs["share"] * pairs["views"], len(ads))
    ads = _with_outlook(ads, pace, today)
    tables = {
        "page_forecast": pages.select("page", "category").with_columns(own=own, new=new).filter(own + new > 0),
        "section_shares": like,
        "bookings": _bookings(claims, pages, ads, pace),
    }
    return Plan(_allocations(offered, pairs, ads), tables, ads, _more_clicks(pairs, ration.more_clicks))


def plan_new_pages(offered: Offered, ads: pl.DataFrame, day: date, like: pl.DataFrame | None) -> pl.DataFrame:
    """`allocations` of pages that the plan did not have. `ads` are a `Plan`'s, and `like` its section_shares."""
    if like is None:
        return plan_without_logs(offered, ads, day).allocations
    pairs = on_the_day(as_pairs(offered.offers, ads, has_logs=True), ads, day)
    return _allocations(offered, _by_sections(pairs, offered.pages, ads, like).with_columns(views=0.0), ads)


def _by_sections(pairs: pl.DataFrame, pages: pl.DataFrame, ads: pl.DataFrame, like: pl.DataFrame) -> pl.DataFrame:
    def ration(limited: pl.DataFrame, left: np.ndarray) -> np.ndarray:
        named = pages[limited["page_row"]].with_columns(ads["ad_id"].gather(limited["ad_row"]))
        # An ad whose pages are all unseen has no pace to go by. It takes them, unless a cap is at stake.
        untried = limited["equal"] * ads["max_impressions"].is_null().gather(limited["ad_row"])
        shares = shares_of_like_pages(like, named).fill_null(untried)
        return within(shares.to_numpy(), limited["page_row"].to_numpy(), left)

    return share_out(pairs, len(pages), ration)


def _with_outlook(ads: pl.DataFrame, pace: Pace, today: np.ndarray) -> pl.DataFrame:
    """A booked ad gets what was booked for it, and any other goes on as today, until it ends or is used up."""
    site, day, lasts = pace.site, pace.day, pace.lasts(today)
    is_limited, has_end = np.isfinite(pace.needs), ads["end"].is_not_null().to_numpy()
    days = np.select([~is_limited, has_end], [1, pace.stop - pace.first], OUTLOOK_DAYS)
    in_all = today * site.total(day, days) / site.total(day, 1)
    booked = pace.booked.filter(is_limited[pace.booked["ad_row"].to_numpy()])
    rows = booked["ad_row"].to_numpy()
    in_all[rows] = np.where(has_end[rows] | (pace.first[rows] > 0), booked["views"], in_all[rows])
    is_used_up = ~has_end & (today > 0) & (in_all >= pace.needs)
    return ads.with_columns(
        views=today,
        days=np.where(is_used_up, lasts, days),
        planned=pl.col("rate") * np.where(is_limited, np.minimum(in_all, pace.needs), today),
        until=pl.when(LIMIT.is_not_null(), today > 0).then(_days_on(day, lasts - 1)),
    )


def _allocations(offered: Offered, pairs: pl.DataFrame, ads: pl.DataFrame) -> pl.DataFrame:
    pairs = pairs.filter(pl.col("share") > _SMALLEST_SHARE)
    of_ads = ads.select("ad_id", "days", "until", "planned", today=pl.col("views").cast(pl.Float64))[pairs["ad_row"]]
    table = pairs.hstack(of_ads).with_columns(
        offered.pages["page"].gather(pairs["page_row"]),
        impressions=(pl.col("planned") * pl.col("share") * pl.col("views") / pl.col("today")).fill_nan(0),
    )
    return table.sort("page", -pl.col("share"), "ad_id").select(ALLOCATIONS.names()).cast(ALLOCATIONS)


def _bookings(claims: pl.DataFrame, pages: pl.DataFrame, ads: pl.DataFrame, pace: Pace) -> pl.DataFrame:
    """(ad_id, start, end, weight, pages) of each goal, sponsorship and pin, as `booking` has weighed them."""
    claimed = claims.filter(pl.col("takes_all") | pace.has_goal[claims["ad_row"].to_numpy()])
    lists = claimed.select("ad_row", pages=pages["page"].gather(claimed["page_row"])).group_by("ad_row").agg("pages")
    booked = pace.booked.join(lists, on="ad_row", maintain_order="left")
    first, last = (_days_on(pace.day, days.to_numpy()) for days in (booked["first"], booked["stop"] - 1))
    return booked.select(
        ads["ad_id"].gather(booked["ad_row"]), first.alias("start"), last.alias("end"), "weight", "pages"
    )


def _days_on(day: date, days: np.ndarray) -> pl.Series:
    return pl.Series(np.datetime64(day) + days.astype("timedelta64[D]"), dtype=pl.Date)


def _more_clicks(pairs: pl.DataFrame, by_moving: float) -> float:
    paid = pairs.filter(pl.col("served_as") != "house").drop_nulls("pctr")
    now, usual = ((paid["share"] * paid["views"] * paid[name]).to_numpy().sum() for name in ("pctr", "usual_pctr"))
    return float(now / (usual - by_moving) - 1) if usual > by_moving else 0.0


def section_shares(pages: pl.DataFrame, pairs: pl.DataFrame, ad_ids: pl.Series) -> pl.DataFrame:
    """`pages` is (page, category, weight), and `pairs` is (page_row, ad_row, share), with the shares of 0."""
    pages, rows = _placed(pages), pairs["page_row"].to_numpy()
    weights, tables = pages["weight"].to_numpy()[rows], [SECTION_SHARES.to_frame()]
    if not weights.any():
        return tables[0]
    offered, given = (
        csr_array((values, (rows, pairs["ad_row"].to_numpy())), (len(pages), len(ad_ids)))
        for values in (weights, weights * pairs["share"].to_numpy())
    )
    for level in _LEVELS:
        keys = pages.select(*level, site=pl.col("page").is_not_null())
        groups = keys.unique(maintain_order=True).with_row_index("group")
        group = keys.join(groups, on=keys.columns, maintain_order="left")["group"].to_numpy()
        members = csr_array((np.ones(len(pages)), (group, np.arange(len(pages)))))
        whole = (members @ offered).tocoo()
        shares = (members @ given)[whole.row, whole.col] / whole.data
        tables.append(
            groups[whole.row]
            .drop("group", "site", strict=False)
            .hstack([ad_ids[whole.col], pl.Series("share", shares)])
        )
    return pl.concat(tables, how="diagonal").sort("section", "category", "ad_id")


def shares_of_like_pages(table: pl.DataFrame, pairs: pl.DataFrame) -> pl.Series:
    """For each (page, category, ad_id), the share in the nearest group of pages that has the ad, or else null."""
    pairs = _placed(pairs)
    found = []
    for level in _LEVELS:
        known = table.filter(pl.col(name).is_not_null() == (name in level) for name in _LEVELS[0])
        found.append(pairs.join(known, on=[*level, "ad_id"], how="left", maintain_order="left")["share"])
    return pl.select(pl.coalesce(*found)).to_series()


def _placed(pages: pl.DataFrame) -> pl.DataFrame:
    return pages.with_columns(pl.col("category").fill_null(""), section=section_of(pl.col("page")))
