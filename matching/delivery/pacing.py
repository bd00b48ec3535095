"""How many views each ad with a goal or a cap may have today: what remains of it, over the days that remain."""

from dataclasses import dataclass
from datetime import date
from typing import Self

import numpy as np
import polars as pl
from scipy import sparse

from matching.delivery import booking
from matching.delivery.forecast import SiteForecast

OPEN_ENDED_DAYS = 3  # the fewest in which an ad with no end is used up, so that a wrong forecast can be made good
# A goal that is planned each night runs ahead, to leave at most so much of a day to the luck of its last one.
_FRONT_LOADING, _LAST_DAY = 1.15, 0.3
# A cap still holds on a day that is so much better than expected: its last, and an earlier one.
_CAP_MARGIN, _EARLY_CAP_MARGIN = 1.2, 1.5
_FOR_EVER = 3660  # days
LIMIT = pl.min_horizontal(pl.col("impression_goal").replace(0, None), "max_impressions")
HAS_GOAL = pl.col("impression_goal").fill_null(0) > 0


def with_progress(ads: pl.DataFrame, delivered: pl.DataFrame, rates: pl.DataFrame, day: date) -> pl.DataFrame:
    """The ads, with what was `delivered` since their start, what is `remaining` of a goal or cap, and their `rate`.

    `day` itself is planned as a whole, so what has been counted of it is apart, in `counted_today`.
    """
    since_start = delivered.join(ads.select("ad_id", "start"), on="ad_id").filter(
        ~(pl.col("date") < pl.col("start")).fill_null(False)
    )
    so_far = since_start.group_by("ad_id").agg(
        delivered=pl.col("impressions").filter(pl.col("date") != day).sum(),
        counted_today=pl.col("impressions").filter(pl.col("date") == day).sum(),
    )
    rates = rates.select("ad_id", rate=pl.col("shown") * pl.col("reach"))
    ads = ads.join(so_far, on="ad_id", how="left", maintain_order="left").join(
        rates, on="ad_id", how="left", maintain_order="left"
    )
    ads = ads.with_columns(pl.col("delivered", "counted_today").fill_null(0), pl.col("rate").fill_null(1))
    remaining = LIMIT - pl.col("delivered")
    return ads.with_columns(remaining=pl.when(remaining <= pl.col("counted_today")).then(0).otherwise(remaining))


@dataclass(frozen=True, eq=False)
class Pace:
    """Each array has an entry for each ad. Amounts are views, and infinite where nothing limits them."""

    site: SiteForecast
    day: date
    needs: np.ndarray
    """To use up what remains."""
    room: np.ndarray
    """Before the cap might be passed."""
    least: np.ndarray
    """Today."""
    most: np.ndarray
    first: np.ndarray
    """Days from today: to the ad's start, and to just after its end."""
    stop: np.ndarray
    has_goal: np.ndarray
    booked: pl.DataFrame
    """(ad_row, takes_all, heaviest, weight, first, stop, today, views) of the goals, sponsorships and pins."""

    @classmethod
    def of(
        cls, ads: pl.DataFrame, offers: pl.DataFrame, pages: np.ndarray, site: SiteForecast, day: date, is_nightly: bool
    ) -> Self:
        """`ads` are `with_progress`, `offers` is (page_row, ad_row, takes_all), and `pages` has the pages' shares."""

        def column(value: pl.Expr, blank: float = np.inf) -> np.ndarray:
            return ads.select(value.cast(pl.Float64).fill_null(blank)).to_series().to_numpy()

        rate, has_goal = pl.col("rate"), column(HAS_GOAL & (pl.col("priority") == "standard")) > 0
        needs, has_end = column(pl.col("remaining") / rate), ads["end"].is_not_null().to_numpy()
        left_of_cap = (pl.col("max_impressions") - pl.col("delivered") - pl.col("counted_today")).clip(0)
        # A cap must hold even if all of the plan happens, though where a goal must be met too, only nearly all.
        at_best = pl.when(HAS_GOAL).then((_CAP_MARGIN * rate).clip(0.5, 1)).otherwise(1)
        room = column(left_of_cap / pl.max_horizontal(rate, at_best))
        first = column((pl.col("start") - day).dt.total_days(), 0).clip(0).astype(int)
        stop = np.maximum(column((pl.col("end") - day).dt.total_days() + 1, first.max() + _FOR_EVER), first + 1).astype(
            int
        )
        flight = site.total(day, stop) - site.total(day, first)
        even = np.where(has_end, needs * site.total(day, 1) / flight, column(LIMIT / rate) / OPEN_ENDED_DAYS)

        is_sponsor = column(pl.col("priority") == "sponsorship") > 0
        booked = _booked(offers, pages, site, day, needs, first, stop, has_goal, has_end)
        paced = booked.filter(pl.col("heaviest") == booking.FIRM)
        least, is_short = np.zeros(len(ads)), np.zeros(len(ads), bool)
        least[paced["ad_row"]], is_short[paced["ad_row"]] = paced["today"], paced["views"] < needs[paced["ad_row"]]
        early = flight / (flight - (1 - _LAST_DAY) * (site.total(day, stop) - site.total(day, stop - 1)))
        ahead = np.where(has_goal & has_end & is_nightly, np.maximum(_FRONT_LOADING, early), 1)
        most = np.where(is_sponsor | is_short, np.inf, ahead * np.maximum(least, even))
        margin = np.where(stop > 1, _EARLY_CAP_MARGIN, _CAP_MARGIN)
        most = np.minimum(most, np.minimum(needs, room / np.where(column(HAS_GOAL) > 0, 1, margin)))
        return cls(site, day, needs, room, np.minimum(least, most), most, first, stop, has_goal, booked)

    def lasts(self, today: np.ndarray) -> np.ndarray:
        """For how many days shares that bring these views today may stand, should no later run replace them."""
        with np.errstate(divide="ignore", invalid="ignore"):
            to_need, to_cap = (
                self.site.days_for(self.day, np.fmin(amount / today, 10 * _FOR_EVER) * self.site.total(self.day, 1))
                for amount in (self.needs, self.room)
            )
        return np.minimum(np.ceil(to_need - 0.01), np.floor(to_cap + 0.01)).clip(1, self.stop).astype(int)


def _booked(
    offers: pl.DataFrame,
    pages: np.ndarray,
    site: SiteForecast,
    day: date,
    needs: np.ndarray,
    first: np.ndarray,
    stop: np.ndarray,
    has_goal: np.ndarray,
    has_end: np.ndarray,
) -> pl.DataFrame:
    pairs = offers.filter(pl.col("takes_all") | has_goal[offers["ad_row"].to_numpy()])
    is_booked = np.bincount(pairs["ad_row"], minlength=len(needs)) > 0
    ads, claim = np.flatnonzero(is_booked), (is_booked.cumsum() - 1)[pairs["ad_row"].to_numpy()]
    takes_all = ~has_goal[ads]
    eligible = sparse.csr_array((np.ones(len(pairs)), (pairs["page_row"].to_numpy(), claim)), (len(pages), len(ads)))
    needs, first, stop, is_firm = needs[ads], first[ads], stop[ads], has_end[ads] & ~takes_all
    # The others run until they are used up.
    site_views = (needs / (eligible.T @ pages).clip(1e-12)).clip(max=1e15) + site.total(day, first)
    used_up = np.maximum(np.ceil(site.days_for(day, site_views)), first + np.where(takes_all, 1, OPEN_ENDED_DAYS))
    stop = np.where(is_firm, stop, np.minimum(stop, used_up)).astype(int)
    heaviest = np.select([takes_all, is_firm], [booking.SPONSORSHIP, booking.FIRM], booking.OPEN_ENDED)
    edges = np.unique(np.r_[0, 1, first, stop])
    running = (first[:, None] <= edges[:-1]) & (edges[:-1] < stop[:, None])
    book = booking.Book(eligible, pages, running, np.diff(site.total(day, edges)), needs.clip(max=1e18), heaviest)
    weights, today, views = booking.book_views(book) if len(ads) else (needs, needs, needs)
    columns = {"ad_row": ads, "takes_all": takes_all, "heaviest": heaviest, "weight": weights}
    return pl.DataFrame(columns | {"first": first, "stop": stop, "today": today, "views": views})
