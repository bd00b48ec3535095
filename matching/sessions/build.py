"""From all the rows of some users to their sessions."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta

import numpy as np
import polars as pl

from matching.logs.page_rules import Drop
from matching.logs.page_views import count_drops
from matching.sessions import heuristics
from matching.sessions.heuristics import Rules, Steps, Views
from matching.sessions.ordering import order_by_user, runs_of
from matching.sessions.robots import find_robots
from matching.sessions.settings import SessionSettings
from matching.sessions.site_map import are_listed
from matching.sessions.survey import Site
from matching.sessions.users import SecretKey, network_names
from matching.sessions.views import NO_REFERRER, UNDATED, UNKNOWN_REFERRER, Kind, site_codes
from matching.storage.tally import Tally

WEEKDAYS = pl.Series(["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun", None])
DAYPARTS = pl.Enum(["night", "morning", "afternoon", "evening"])
"""Six hours each, from midnight."""
_UTC = pl.Datetime(time_zone="UTC")
_NEVER = 1 << 62


@dataclass(frozen=True)
class Sessions:
    """Arrays with one value for each row of the pageviews table, in its order."""

    rows: pl.DataFrame
    """The input, which `view` and `shown` of `steps` point into."""
    steps: Steps
    user: np.ndarray
    user_id: np.ndarray
    session_id: np.ndarray
    bounds: np.ndarray
    """Where each session starts, and at the end the number of rows."""
    tally: Tally

    @property
    def inferred(self) -> np.ndarray:
        return self.steps.view != self.steps.shown

    def pageview_table(self) -> pl.DataFrame:
        return pl.DataFrame(
            {
                "session_id": self.session_id,
                "user_id": self.user_id,
                "step": self.steps.step.view(np.int32),
                "time": self.rows["time"].gather(self.steps.view).cast(_UTC),
                "page": self.rows["page"].gather(self.steps.shown),
                "dwell_s": pl.Series(self.steps.dwell, nan_to_null=True),
                "inferred": self.inferred,
            }
        )

    def session_table(self) -> pl.DataFrame:
        starts = self.bounds[:-1]
        entry, exit_ = self.steps.view.take(starts), self.steps.view.take(self.bounds[1:] - 1)
        hour = self.rows["hour"].to_numpy().take(entry)
        return pl.DataFrame(
            {
                "session_id": self.session_id.take(starts),
                "user_id": self.user_id.take(starts),
                "start": self.rows["time"].gather(entry).cast(_UTC),
                "end": self.rows["time"].gather(exit_).cast(_UTC),
                "views": np.add.reduceat(~self.inferred, starts, dtype=np.int64),
                "entry_page": self.rows["page"].gather(entry),
                "exit_page": self.rows["page"].gather(exit_),
                "weekday": WEEKDAYS.gather(np.where(hour < UNDATED // 2, (hour // 24 + 3) % 7, 7)),  # from a Thursday
                "daypart": DAYPARTS.categories.gather(_daypart(hour)),
                "network": network_names(self.rows["network"].gather(entry)),
            }
        )

    def user_views(self) -> pl.DataFrame:
        """One row for each page view: user (the unkeyed hash, never to be written), user_id, page, daypart."""
        daypart = _daypart(self.rows["hour"].to_numpy().take(self.steps.view))
        return pl.DataFrame(
            {
                "user": self.user,
                "user_id": self.user_id,
                "page": self.rows["page"].gather(self.steps.view),
                "daypart": DAYPARTS.categories.cast(DAYPARTS).gather(daypart),
            }
        ).filter(~self.inferred)


def _daypart(hour: np.ndarray) -> np.ndarray:
    return np.where(hour < UNDATED // 2, hour, hour - UNDATED) % 24 // 6


def build_sessions(
    rows: pl.DataFrame,
    settings: SessionSettings,
    secret: SecretKey,
    site: Site,
    site_map: np.ndarray,
    public: Sequence[np.ndarray],
) -> Sessions:
    """`rows` are those of `view_rows`, in any order; `public` holds the doubtful pages that may be named."""
    rows = rows.rechunk()
    user, time, key = (rows[name].to_numpy() for name in ("user", "time", "key"))
    source = _sources(rows, site)
    order, drops = _people_in_order(rows, source, site, site_map, public)

    user = user.take(order)
    users = runs_of(user)
    views = Views(time.take(order), key.take(order), source.take(order))
    reordered, trail = heuristics.follow(users, views, _rules(settings), site_map)
    order = order.take(reordered).astype(np.uint32)
    steps = heuristics.lay_out(views.time, trail)

    bounds = np.append(np.flatnonzero(steps.step == 1), len(steps.step))
    entries, lengths = steps.view.take(bounds[:-1]), np.diff(bounds)
    owners, starts = user.take(entries), views.time.take(entries)
    # An id is made from the user and the start, so that with one key a session keeps it from run to run.
    moments = runs_of(owners + starts.view(np.uint64))
    twin = np.arange(len(entries)) - np.repeat(moments[:-1], np.diff(moments))
    counts = Counter(pageviews=len(order), sessions=len(entries), users=len(users) - 1)
    return Sessions(
        rows,
        steps._replace(view=order.take(steps.view), shown=order.take(steps.shown)),
        np.repeat(owners, lengths),
        np.repeat(secret.ids(owners), lengths),
        np.repeat(secret.ids(owners, (starts << 11) + twin + 1), lengths),
        bounds,
        Tally.merge([Tally(counts), count_drops(drops)]),
    )


def _rules(settings: SessionSettings) -> Rules:
    def limit(rule: str, duration: timedelta) -> int:
        return min(duration // timedelta(microseconds=1), _NEVER) if rule in settings.rules else _NEVER

    return Rules(limit("h1", settings.max_duration), limit("h2", settings.gap), "h3" in settings.rules)


def _sources(rows: pl.DataFrame, site: Site) -> np.ndarray:
    if "source" not in rows.columns or not site.referrer_hosts:
        return np.zeros(rows.height, np.uint64)
    sites = rows["source_site"].to_numpy()
    # A page of the site that is never a view, such as the login, has the hash 0: it says nothing of the way taken.
    source = np.where(_among(sites, site.referrer_hosts), rows["source"].to_numpy(), heuristics.OUTSIDE)
    source[sites == NO_REFERRER] = heuristics.EMPTY
    source[sites == UNKNOWN_REFERRER] = heuristics.UNKNOWN
    return source


def _among(codes: np.ndarray, hosts: Sequence[str]) -> np.ndarray:
    return np.isin(codes, site_codes(pl.Series(hosts, dtype=pl.String)))


def _people_in_order(
    rows: pl.DataFrame, source: np.ndarray, site: Site, site_map: np.ndarray, public: Sequence[np.ndarray]
) -> tuple[np.ndarray, dict[Drop, int]]:
    """The rows that remain page views, by user and time, and how many went for each reason."""
    user, time, hour, key, kind, host, network = (
        rows[name].to_numpy() for name in ("user", "time", "hour", "key", "kind", "site", "network")
    )
    # Within one moment robots.txt goes first, and the rest by a hash of all that they could differ in.
    tie = (key * np.uint64(31) + source + network.astype(np.uint64) | np.uint64(1)) * (kind != Kind.ROBOTS_FILE.value)
    order, starts = order_by_user(user, time, tie)
    kind, verdicts = kind.take(order), np.empty(len(starts) - 1, np.uint8)
    find_robots(starts, time.take(order), hour.take(order), key.take(order), kind, verdicts)

    drop = np.repeat(verdicts, np.diff(starts))
    if host.any():
        elsewhere = ~_among(host, site.hosts) & ((host != 0) | (len(site.hosts) > 1))
        drop[elsewhere.take(order) & (drop == 0)] = Drop.OTHER_SITE
    doubtful = np.flatnonzero((kind == Kind.DOUBTFUL_VIEW.value) & (drop == 0))
    keys = key.take(order.take(doubtful))
    drop[doubtful[~np.isin(keys, np.concatenate(public)) & ~are_listed(site_map, keys)]] = Drop.PRIVATE
    is_view = kind <= Kind.DOUBTFUL_VIEW.value
    counts = np.bincount(drop[is_view & (drop != 0)]).tolist()
    return order[is_view & (drop == 0)], dict(zip(Drop, counts, strict=False))
