"""Sharing out each page's views, in the order in which ads are served.

A *pair* is a `page_row` with an `ad_row`. Shares are of one slot, so rivals never meet.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import date

import numpy as np
import polars as pl

from matching.delivery.allocation import Market, allocate
from matching.delivery.pacing import LIMIT, Pace
from matching.ranking.exclusions import ad_exclusion

ORDER = ("pin", "sponsorship", "paced", "open", "house")
"""The values of `served_as`. Each kind shares what those before it have left."""
_CLICK_PAIRS = 30_000  # ads are moved to their clicks among the busiest pages, as many as have so many pairs
_IS_OPEN = pl.col("served_as") == "open"

Rationing = Callable[[pl.DataFrame, np.ndarray], np.ndarray]
"""Gives the shares of some limited pairs of one kind, from them (with their `equal` share) and what pages have left."""


def as_pairs(offers: pl.DataFrame, ads: pl.DataFrame, has_logs: bool) -> pl.DataFrame:
    """The offers of ads that have something left, with `served_as`, `is_limited`, and the `cpm` of an ad sold so.

    Without logs nothing can be paced: an ad with a cap is left out, and one with only a goal is open.
    """
    limited = LIMIT.is_not_null() if has_logs else pl.col("max_impressions").is_not_null()
    of_ads = ads.select(
        is_limited=limited,
        may_run=(pl.col("remaining").fill_null(1) > 0) & (has_logs | ~limited),
        cpm=pl.when(pl.col("bid_type") == "cpm").then("bid"),
    )
    kind = pl.Enum(ORDER)
    served_as = (
        pl.when(pl.col("placed_by") == "pin")
        .then(pl.lit("pin", kind))
        .when(pl.col("priority") == "sponsorship")
        .then(pl.lit("sponsorship", kind))
        .when(pl.col("priority") == "house")
        .then(pl.lit("house", kind))
        .when("is_limited")
        .then(pl.lit("paced", kind))
        .otherwise(pl.lit("open", kind))
    )
    pairs = offers.hstack(of_ads[offers["ad_row"]]).filter("may_run")
    return pairs.with_columns(served_as=served_as).drop("may_run", "priority", "placed_by")


def on_the_day(pairs: pl.DataFrame, ads: pl.DataFrame, day: date) -> pl.DataFrame:
    """The pairs of running ads, with one open ad for each page.

    That is its best one, unless another that pays the same for each view does better by relevance times pCTR. Then
    `usual_pctr` is that of the one which it replaces, and its `worth` is that one's score.
    """
    running = ads.select(ad_exclusion(day).is_null()).to_series()
    pairs = pairs.filter(running.gather(pairs["ad_row"])).with_columns(usual_pctr="pctr", worth="score")
    open_ads = pairs.filter(_IS_OPEN).sort("page_row", "rank", -pl.col("score"), "ad_row", nulls_last=True)
    best = open_ads.unique("page_row", keep="first", maintain_order=True)
    usual = best.select("page_row", "cpm", "usual_pctr", "worth", to_beat=pl.col("relevance") * pl.col("pctr"))
    rivals = open_ads.drop("usual_pctr", "worth").join(usual, on=["page_row", "cpm"])
    appeal = pl.col("relevance") * pl.col("pctr")
    better = rivals.filter(appeal > pl.col("to_beat"), pl.col("pctr") > pl.col("usual_pctr")).sort(
        "page_row", -appeal, "ad_row"
    )
    chosen = pl.concat([better.select(pairs.columns), best]).unique("page_row", keep="first", maintain_order=True)
    return pl.concat([pairs.filter(~_IS_OPEN), chosen])


def share_out(pairs: pl.DataFrame, page_count: int, ration: Rationing) -> pl.DataFrame:
    """The pairs with their `share`. Ads of one kind share equally, as far as `ration` lets the limited ones."""
    left, parts = np.ones(page_count), []

    def equal(some: pl.DataFrame) -> np.ndarray:
        rows = some["page_row"].to_numpy()
        return left[rows] / np.bincount(rows, minlength=page_count)[rows]

    def given(some: pl.DataFrame, shares: np.ndarray) -> np.ndarray:
        parts.append(some.with_columns(share=pl.Series(shares, dtype=pl.Float64)))
        rest = left - np.bincount(some["page_row"], shares, page_count)
        return np.where(rest > 1e-9, rest, 0)

    for kind in ORDER:
        of_kind = pairs.filter(served_as=kind)
        if (limited := of_kind.with_columns(equal=equal(of_kind)).filter("is_limited")).height:
            left = given(limited.drop("equal"), ration(limited, left))
        unlimited = of_kind.filter(~pl.col("is_limited"))
        left = given(unlimited, equal(unlimited))
    return pl.concat(parts)


def within(shares: np.ndarray, rows: np.ndarray, left: np.ndarray) -> np.ndarray:
    """The shares, scaled down on each page where they come to more than it has left."""
    wanted = np.bincount(rows, shares, len(left))
    return shares * np.where(wanted > left, left / wanted.clip(1e-300), 1)[rows]


@dataclass(eq=False)
class ByPace:
    """The `Rationing` that keeps each ad to its pace."""

    pace: Pace
    views: np.ndarray
    """Each page's today."""
    open_ads: pl.DataFrame
    """The pair that each page shows where no paced ad is."""
    more_clicks: float = 0.0
    """How many a day were gained by moving ads that are sold by CPM."""
    _given: np.ndarray = field(init=False)

    def __post_init__(self) -> None:
        self._given = np.zeros(len(self.pace.most))

    def __call__(self, pairs: pl.DataFrame, left: np.ndarray) -> np.ndarray:
        ads, views = pairs["ad_row"].to_numpy(), self.views[pairs["page_row"].to_numpy()]
        most = (self.pace.most - self._given).clip(0)
        if pairs["served_as"][0] == "paced":
            shares = self._paced(pairs, left, most) / views.clip(1e-300)
        else:
            wanted = np.bincount(ads, pairs["equal"].to_numpy() * views, len(most))
            shares = pairs["equal"].to_numpy() * np.where(wanted > most, most / wanted.clip(1e-300), most > 0)[ads]
        self._given += np.bincount(ads, shares * views, len(most))
        return within(shares, pairs["page_row"].to_numpy(), left)

    def _paced(self, pairs: pl.DataFrame, left: np.ndarray, most: np.ndarray) -> np.ndarray:
        """The views of each pair: first what the goals need, and with that the highest total score."""
        rows, ads, scores = (pairs[name].to_numpy() for name in ("page_row", "ad_row", "score"))
        views, otherwise = self.views * left, np.zeros(len(left))
        otherwise[self.open_ads["page_row"]] = self.open_ads["worth"]
        # A goal is sold, so up to its pace it outbids any open ad. An ad with only a cap must earn its place.
        top = max(scores.max(), otherwise.max()) or 1
        gains = scores - otherwise[rows] + top * (1e-4 + self.pace.has_goal[ads])
        useful = np.flatnonzero((gains > 0) & (views[rows] > 0))
        taken = np.zeros(len(rows))
        taken[useful] = _solved(
            rows[useful], ads[useful], gains[useful], views, (self.pace.least - self._given).clip(0), most
        )
        return self._where_clicked(pairs, taken, views)

    def _where_clicked(self, pairs: pl.DataFrame, taken: np.ndarray, views: np.ndarray) -> np.ndarray:
        """Ads sold by CPM earn the same on any page, so they change places for more clicks.

        Each paced one keeps its total, the open ones of each price keep at least theirs, and no ad sold by the click
        loses a view. So the revenue cannot fall.
        """
        is_movable = pl.col("cpm").is_not_null() & pl.col("pctr").is_not_null() & (pl.col("views") > 0)
        pairs = pairs.with_row_index("pair").with_columns(taken=taken, views=views[pairs["page_row"].to_numpy()])
        paced = pairs.filter(is_movable)
        busiest = np.argsort(-views, kind="stable")
        busiest = busiest[np.bincount(paced["page_row"], minlength=len(views))[busiest].cumsum() <= _CLICK_PAIRS]
        paced = paced.filter(pl.col("page_row").is_in(pl.Series(busiest).cast(paced["page_row"].dtype).implode()))
        if not paced["taken"].sum():
            return taken
        rest = (views - np.bincount(pairs["page_row"], taken, len(views))).clip(0)
        others = self.open_ads.join(paced, on="page_row", how="semi").sort("page_row")
        others = others.with_columns(taken=rest[others["page_row"].to_numpy()])
        by_click, by_view = others.filter(pl.col("cpm").is_null()), others.drop_nulls("cpm")
        room = rest + np.bincount(paced["page_row"], paced["taken"], len(views))
        room[by_click["page_row"]] -= by_click["taken"].to_numpy()

        prices = len(self._given) + by_view["cpm"].rank("dense").to_numpy().astype(np.intp)
        takers = np.r_[paced["ad_row"].to_numpy(), prices]
        both = pl.concat(some.select("page_row", "relevance", "pctr", "taken") for some in (paced, by_view))
        totals = np.bincount(takers, both["taken"])
        caps = np.where(np.arange(len(totals)) < len(self._given), totals, np.inf)
        appeal = (both["relevance"].clip(0.01) * both["pctr"]).to_numpy()
        moved = _solved(both["page_row"].to_numpy(), takers, appeal, room.clip(0), totals, caps)[: len(paced)]

        open_pctr = np.zeros(len(views))
        open_pctr[others["page_row"]] = others["pctr"]
        gained = (moved - paced["taken"].to_numpy()) @ (paced["pctr"].to_numpy() - open_pctr[paced["page_row"]])
        if gained <= 1e-3 * (paced["taken"] * paced["pctr"]).to_numpy().sum():
            return taken
        self.more_clicks, taken = float(gained), taken.copy()
        taken[paced["pair"]] = moved
        return taken


def _solved(
    pages: np.ndarray, takers: np.ndarray, gains: np.ndarray, views: np.ndarray, goals: np.ndarray, caps: np.ndarray
) -> np.ndarray:
    """`allocate`, with only the pages and takers that the pairs have."""
    has_page, has_taker = np.bincount(pages, minlength=len(views)) > 0, np.bincount(takers, minlength=len(goals)) > 0
    numbers = (has_page.cumsum() - 1)[pages], (has_taker.cumsum() - 1)[takers]
    return allocate(Market(*numbers, gains, views[has_page], goals[has_taker], caps[has_taker]))
