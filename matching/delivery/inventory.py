"""What is left to sell: the views that a target will have, less those that goals and sponsorships have booked."""

from collections.abc import Iterable
from datetime import date
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from matching.delivery.booking import SPONSORSHIP
from matching.delivery.forecast import SiteForecast
from matching.delivery.settings import ForecastSettings
from matching.errors import InputError
from matching.ranking.stored import pages_in_target
from matching.storage.runs import StoredRun
from matching.urls import Sites, page_keys

_FEW_DAYS = 3


class Inventory(NamedTuple):
    days: pl.DataFrame
    """date, available, booked, free, and the range of what is free: free_low and free_high."""
    total: dict[str, int]
    """The same for all the days together, with available_low and available_high."""
    pages: int
    booked_by: pl.DataFrame
    """(ad_id, views), the largest first."""
    site: SiteForecast


def forecast_inventory(run: StoredRun, asked: ForecastSettings) -> Inventory:
    if not run.has("page_forecast"):
        raise InputError(f"{run.folder} holds no forecast. Name a folder of `admatch run`; if it is one, run it again.")
    day = date.fromisoformat(run.manifest["findings"]["date"])
    if asked.end < day:
        raise InputError(f"--end {asked.end} is before the run's day, {day}. A forecast is of that day or later ones.")
    dates = pl.date_range(max(asked.start, day), asked.end, eager=True)
    target = pages_in_target(run, asked.target_pages, asked.target_categories, asked.target_keywords)
    # A page that is named by its own address stands for no new pages.
    named = page_keys(pl.Series(asked.target_pages, dtype=pl.String), Sites.of_settings(run.manifest["settings"]))
    new = pl.when(pl.col("page").is_in(named.implode())).then(0).otherwise("new")
    pages = run.frame("page_forecast").join(target, on="page", how="semi", maintain_order="left")
    served = run.manifest["findings"]["delivery"]["forecast"]["new_pages_served"]
    pages = pages.select("page", part=pl.col("own") + new, served=pl.col("own") + served * new)

    site = SiteForecast.fit(run.frame("hourly_views"))
    spread = _spread_of_share(run.frame("daily_views"), target)
    views, bookings = site.by_weekday[dates.dt.weekday().to_numpy() - 1], run.frame("bookings")
    taken = _taken(bookings, pages, dates) * views
    is_sponsored = (bookings["weight"] > SPONSORSHIP / 2).to_numpy()
    amounts = np.array([views * pages["part"].to_numpy().sum(), is_sponsored @ taken, ~is_sponsored @ taken])

    def figures(amounts: np.ndarray, errors: Iterable[float]) -> pl.DataFrame:
        """A sponsorship takes its pages however busy they are, and a goal its number."""
        available, sponsored, sold = amounts
        error, booked = np.array(list(errors)), (sponsored + sold).round()
        columns = {"available": available, "booked": booked, "free": available.round() - booked}
        for side, factor in (("low", 1 / error), ("high", error)):
            columns |= {
                f"free_{side}": (available - sponsored) * factor - sold,
                f"available_{side}": available * factor,
            }
        return pl.DataFrame(columns).select(pl.all().round().clip(0).cast(pl.Int64))

    days = figures(amounts, (site.error(when, 1, spread) for when in dates))
    total = figures(amounts.sum(axis=1, keepdims=True), [site.error(dates[0], len(dates), spread)]).row(0, named=True)
    booked_by = bookings.select("ad_id").with_columns(views=taken.sum(axis=1).round().astype(int))
    return Inventory(
        days.drop("^available_.*$").insert_column(0, dates.alias("date")),
        total,
        target.height,
        booked_by.filter(pl.col("views") > 0).sort(-pl.col("views"), "ad_id"),
        site,
    )


def _taken(bookings: pl.DataFrame, pages: pl.DataFrame, dates: pl.Series) -> np.ndarray:
    """Bookings × days: the share of the site's views that each takes on these pages."""
    pairs = bookings.select("pages").with_row_index("booking").explode("pages")
    pairs = pairs.join(pages.select("page").with_row_index("row"), left_on="pages", right_on="page")
    eligible = csr_array((np.ones(len(pairs)), (pairs["row"], pairs["booking"])), (len(pages), len(bookings)))
    start, end, weight = (bookings[name].to_numpy()[:, None] for name in ("start", "end", "weight"))
    claims, period = np.unique(
        weight * ((start <= dates.to_numpy()) & (dates.to_numpy() <= end)), axis=1, return_inverse=True
    )
    parts = pages["served"].to_numpy()
    return np.array([claim * (eligible.T @ (parts / (1 + eligible @ claim))) for claim in claims.T]).T[:, period]


def _spread_of_share(daily_views: pl.DataFrame, target: pl.DataFrame) -> float:
    """How much the target's share of the site varies from day to day, and at least what chance alone would do."""
    in_target = pl.col("views").filter(pl.col("page").is_in(target["page"].implode()))
    days = daily_views.group_by("date").agg(inside=in_target.sum(), whole=pl.sum("views")).sort("date")
    inside, whole = (days[name].to_numpy() + 0.5 for name in ("inside", "whole"))
    by_chance = np.sqrt((1 / inside - 1 / whole).mean())
    return max(by_chance, np.log(inside / whole).std(ddof=1) if len(days) >= _FEW_DAYS else 0)
