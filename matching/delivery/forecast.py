"""The views to come: of the site on each day, and each page's part of them."""

from dataclasses import dataclass
from datetime import date, timedelta
from typing import NamedTuple, Self

import numpy as np
import polars as pl

from matching.delivery.traffic import PAGE_DAYS, SITE_DAYS, latest_days, usual_day

_UNLIKELY_SILENCE = 20  # where so many views were to be expected and none came, a piece of the logs is missing
# What a day weighs beside the day after it: in the site's level, in a page's share, and in how pages come and go.
_LEVEL_MEMORIES, _PAGE_MEMORY, _TURNOVER_MEMORY = (0.45, 0.65, 0.85), 0.5, 0.75
_OLD = 3  # days, from which a page's views are taken to fall no faster than those of all old pages
_ASSUMED_SPREAD, _ASSUMED_DAYS = 0.2, 3  # of a day's log views, until the logs show their own
_DRIFT = 0.3  # the variance that the level gains in a day, as a share of a day's own
_EIGHTY_PERCENT = 1.28  # standard deviations


@dataclass(frozen=True, eq=False)
class SiteForecast:
    """A day's views are the site's recent level times a factor for the weekday."""

    by_weekday: np.ndarray
    """Views, from Monday."""
    spread: float
    """The standard deviation of the logarithm of a day's views, about what was expected of it."""
    logged: pl.DataFrame
    """date, views, covered: the share of a usual day's views that falls in the time for which there are logs."""

    @classmethod
    def fit(cls, hourly_views: pl.DataFrame) -> Self:
        logged = _logged_days(hourly_views)
        views, covered = logged["views"].to_numpy(), logged["covered"].to_numpy()
        totals, weekdays = views / covered, logged["date"].dt.weekday().to_numpy() - 1
        ages = (logged["date"][-1] - logged["date"]).dt.total_days().to_numpy()
        whole = covered >= 0.5
        factors, spread = _weekday_factors(np.log1p(totals[whole]), weekdays[whole], ages[whole])
        levels = totals / factors[weekdays]
        weights = covered**2 * _best_memory(levels[whole], ages[whole]) ** ages
        if whole.sum() >= 3:  # one story that went round the world is no new level
            usual = np.median(levels[whole][-7:])
            levels = levels.clip(usual * np.exp(-2 * spread), usual * np.exp(2 * spread))
        return cls(np.average(levels, weights=weights) * factors, spread, logged)

    @property
    def knows_weekdays(self) -> bool:
        return bool(np.ptp(self.by_weekday))

    @property
    def logged_days(self) -> float:
        return float(self.logged["covered"].to_numpy().sum())

    def on(self, dates: pl.Series) -> np.ndarray:
        """For a day that is partly logged, what the logs have, and the forecast for the rest."""
        known = dates.to_frame("date").join(self.logged, on="date", how="left", maintain_order="left").fill_null(0)
        expected = self.by_weekday[dates.dt.weekday().to_numpy() - 1]
        return known["views"].to_numpy() + (1 - known["covered"].to_numpy()) * expected

    def total(self, start: date, days: np.ndarray | int) -> np.ndarray:
        """The views of so many days from `start`."""
        week = np.r_[0, np.roll(self.by_weekday, -start.weekday()).cumsum()]
        return np.asarray(days) // 7 * week[-1] + week[np.asarray(days) % 7]

    def days_for(self, start: date, views: np.ndarray) -> np.ndarray:
        """The inverse of `total`, with a fraction of the last day."""
        week = self.total(start, np.arange(8))
        return views // week[-1] * 7 + np.interp(views % week[-1], week, np.arange(8))

    def error(self, first: date, days: int, of_share: float = 0) -> float:
        """The factor within which four in five totals of these days should fall.

        The level drifts as a random walk. For a part of the site, `of_share` is the daily spread of its share.
        """
        ahead = abs((first - self.logged["date"][-1]).days) + (days - 1) / 3
        noise = (self.spread**2 + of_share**2) * (1 / days + 1 / min(max(self.logged_days, 0.25), 7))
        return float(np.exp(_EIGHTY_PERCENT * np.sqrt(noise + self.spread**2 * _DRIFT * ahead)))


class Forecast(NamedTuple):
    site: SiteForecast
    own: np.ndarray
    """With `new`, what `page_forecast` gives."""
    new: np.ndarray
    new_pages_served: float
    """The share of new pages' views that can be expected to show ads."""


def _best_memory(levels: np.ndarray, ages: np.ndarray) -> float:
    """The one that would have foretold each day best: short for a site that drifts, and long for one that wavers."""
    if len(levels) < 14:
        return _LEVEL_MEMORIES[1]

    def error(memory: float) -> float:
        weights = np.tril(memory ** (ages - ages[:, None]).clip(0), -1)[1:]
        return np.abs(weights @ levels / weights.sum(axis=1) - levels[1:]).sum()

    return min(_LEVEL_MEMORIES, key=error)


def _logged_days(hourly_views: pl.DataFrame) -> pl.DataFrame:
    day = pl.col("hour").dt.date()
    totals = hourly_views.group_by(day.alias("date")).agg(pl.sum("views")).sort("date")
    last = totals.filter(pl.col("views") >= usual_day(totals["views"].to_numpy()) / 20)["date"][-1]
    hours = hourly_views.filter(day.is_between(last - timedelta(days=SITE_DAYS - 1), last + timedelta(days=1)))
    first = hours["hour"][0].date()
    places = (hours["hour"] - pl.Series([first]).cast(pl.Datetime("us"))).dt.total_hours().to_numpy()
    views = np.zeros((places[-1] // 24 + 1, 24))
    views.flat[places] = hours["views"].to_numpy()
    covered = _covered_hours(views, places, hours["first"].to_numpy(), hours["last"].to_numpy())
    # A day's views times an hour's share of them, fitted in turn. An hour that was never logged is an average one.
    days, seen = np.ones(len(views)), covered.sum(axis=0) >= 0.5
    for _ in range(20):
        profile = (views.sum(axis=0) + 0.1) / (days @ covered + 1e-9)
        profile = np.where(seen, profile, profile[seen].mean()) if seen.any() else np.ones(24)
        shares = covered @ profile / profile.sum()
        days = views.sum(axis=1) / (shares + 1e-9)
    dates = pl.date_range(first, first + timedelta(days=len(views) - 1), eager=True)
    return pl.DataFrame({"date": dates, "views": views.sum(axis=1), "covered": shares.round(6)}).filter(shares > 1e-6)


def _covered_hours(views: np.ndarray, places: np.ndarray, first: np.ndarray, last: np.ndarray) -> np.ndarray:
    """Days × hours: the part of each hour that was logged. An empty hour was either quiet, or is not in the logs."""
    counts, size = views.flat[places], views.size
    within = np.zeros(size, bool)
    within[places[0] : places[-1] + 1] = True
    within = within.reshape(views.shape) & views.any(axis=1, keepdims=True)
    usual = views.sum(axis=0) / within.sum(axis=0).clip(1)
    # Of an hour of the day that the logs never reach, all that is known is how busy they were at their nearer end.
    ends = np.where(np.arange(size) < places[0], counts[:2].max(), counts[-2:].max()).reshape(views.shape)
    expected = np.r_[0, np.where(within.any(axis=0), usual, ends).cumsum()]
    starts, stops = np.r_[0, places + 1], np.r_[places, size]
    is_missing = expected[stops] - expected[starts] >= _UNLIKELY_SILENCE
    is_missing[[0, -1]] |= (counts[[0, -1]] * [first[0], 3599 - last[-1]] >= _UNLIKELY_SILENCE * 3600) | (
        len(places) < 3
    )
    covered = np.ones(size)
    for start, stop in zip(starts[is_missing], stops[is_missing], strict=True):
        covered[start:stop] = 0
    # Beside a missing piece, an hour is logged from its first view or to its last, and half a usual pause further.
    pause = np.where(counts > 1, (last - first + 1) / (counts - 1).clip(1), 3600) / 2
    seconds = np.where(is_missing[1:], last + pause, 3600) - np.where(is_missing[:-1], first - pause, 0)
    covered[places] = (seconds / 3600).clip(1 / 60, 1)
    return covered.reshape(views.shape)


def _weekday_factors(logs: np.ndarray, weekdays: np.ndarray, ages: np.ndarray) -> tuple[np.ndarray, float]:
    """From the logarithms of whole days' views: the factors, and the spread that they leave.

    The weekend is told from the working days first, and then each day from its kind. Each difference is shrunk by as
    much as noise could explain (James and Stein, 1961).
    """
    effects, fitted = np.zeros(7), 1
    # Each day beside the week around it, so that growth is not taken for a pattern.
    middles = ages.clip(ages.min(initial=SITE_DAYS) + 3, ages.max(initial=0) - 3)
    near = np.abs(ages - middles[:, None]) <= 3
    rest = logs - (near @ logs / near.sum(axis=1) if len(logs) >= 7 else logs.sum() / max(len(logs), 1))
    for kinds in (np.arange(7) // 5, np.arange(7)):
        groups = [rest[kinds[weekdays] == kind] for kind in range(kinds.max() + 1)]
        if len(logs) < max(2 * len(groups), 6) or not all(map(len, groups)):
            break
        middle = np.array([np.median(group) for group in groups])
        noise = _variance(rest - middle[kinds[weekdays]], len(groups)) / np.array(list(map(len, groups)))
        signal = max(np.var(middle, ddof=1) - noise.mean(), 0)
        step = ((middle - middle.mean()) * signal / (signal + noise + 1e-12))[kinds]
        effects, rest, fitted = effects + step, rest - step[weekdays], len(groups)
    own = max(len(logs) - fitted, 0)
    variance = (own * _variance(rest, fitted) + _ASSUMED_DAYS * _ASSUMED_SPREAD**2) / (own + _ASSUMED_DAYS)
    return np.exp(effects) / np.exp(effects).mean(), float(np.sqrt(variance))


def _variance(errors: np.ndarray, fitted: int) -> float:
    """From the mean absolute error, which one odd day sways less than it does the mean square."""
    if len(errors) <= fitted:
        return 0.0
    return float(np.pi / 2 * np.abs(errors - np.median(errors)).mean() ** 2 * len(errors) / (len(errors) - fitted))


def section_of(page: pl.Expr) -> pl.Expr:
    """The first folder of a page's address."""
    return page.str.extract(r"^([^/]*/(?:[^/?]+/)?)").fill_null("/")


def page_forecast(daily_views: pl.DataFrame, pages: pl.Series) -> tuple[np.ndarray, np.ndarray]:
    """Each page's share of the site's next day: its `own`, and that of the `new` pages for which it stands.

    Its own is its recent share, times what pages of its age have kept from one day to the next. Pages that nobody has
    seen yet are taken to be like those that were new lately, in section, in category and in the ads that suit them.
    """
    views = latest_days(daily_views, pl.col("date"), PAGE_DAYS)
    names = pl.concat([pages, views["page"].unique().sort()]).unique(maintain_order=True)
    rows = views["page"].cast(pl.Enum(names)).to_physical().to_numpy()
    shares = np.zeros((views["date"].n_unique(), len(names)))
    shares[views["date"].rank("dense").to_numpy() - 1, rows] = views["views"].to_numpy()
    shares /= shares.sum(axis=1, keepdims=True)

    recent, new, ages = shares[0].copy(), np.zeros(len(names)), np.where(shares[0] > 0, _OLD, -1)
    kept, had, days = np.full(_OLD + 1, 1e-3), np.full(_OLD + 1, 1e-3), 0.0
    for today in shares[1:]:
        seen, is_new = ages >= 0, (ages < 0) & (today > 0)
        kept = _TURNOVER_MEMORY * kept + np.bincount(ages[seen], today[seen], _OLD + 1)
        had = _TURNOVER_MEMORY * had + np.bincount(ages[seen], recent[seen], _OLD + 1)
        new, days = _TURNOVER_MEMORY * new + today * is_new, _TURNOVER_MEMORY * days + 1
        faded = (kept / had).clip(max=1)[ages] * recent
        recent = np.where(is_new, today, _PAGE_MEMORY * faded + (1 - _PAGE_MEMORY) * today)
        ages = np.where(seen, np.minimum(ages + 1, _OLD), ages + is_new)
    own, new = recent * (kept / had)[ages], new / max(days, 1)
    own *= (1 - new.sum()) / own.sum()

    # What is due to pages that this run does not have goes to the new pages of their section.
    sections = names.to_frame("page").select(section_of(pl.col("page")).rank("dense")).to_series().to_numpy()
    here = np.arange(len(names)) < len(pages)
    like = (new + 1e-3 * own) * here
    new += like * (np.bincount(sections, (own + new) * ~here) / np.bincount(sections, like).clip(1e-300))[sections]
    return own[here], new[here]
