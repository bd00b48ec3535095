"""From all the rows of some users to their sessions."""

from collections import Counter
from collections.abc import Sequence
from datetime import timedelta

import numpy as np
import polars as pl
import pyarrow as pa

from matching.kernels.hashing import combine_hashes, hash_text
from matching.logs.page_rules import Drop
from matching.logs.page_views import count_drops, site_codes
from matching.sessions import heuristics
from matching.sessions.heuristics import SessionLimits, Views
from matching.sessions.ordering import numbered, order_by_user, runs_of
from matching.sessions.privacy import are_unknown, with_hidden_queries
from matching.sessions.robots import find_background_calls, find_robots
from matching.sessions.settings import SessionSettings
from matching.sessions.survey import Site
from matching.sessions.tables import Sessions
from matching.sessions.users import SecretKey
from matching.sessions.views import NO_REFERRER, UNKNOWN_REFERRER, Kind
from matching.storage.counts import Counts

_NEVER = 1 << 62


def build_sessions(
    rows: pl.DataFrame,
    settings: SessionSettings,
    secret: SecretKey,
    site: Site,
    site_map: np.ndarray,
    public: Sequence[np.ndarray],
) -> Sessions:
    """`rows` are those of `view_rows`, in any order; `public` holds the `public_pages`."""
    rows = rows.rechunk()
    user = rows["user"].to_numpy()
    order, views, drops = _people_in_order(rows, secret.shuffled(user), site, site_map, public)

    user = user.take(order)
    users = runs_of(user)
    reordered, trail = heuristics.follow(users, views, _rules(settings), site_map)
    order = order.take(reordered)
    steps = heuristics.lay_out(views.time, trail)

    bounds = np.append(np.flatnonzero(steps.step == 1), len(steps.step))
    entries = steps.view.take(bounds[:-1])
    owners, starts = user.take(entries), views.time.take(entries)
    counts = Counter(pageviews=len(order), sessions=len(entries), users=len(users) - 1)
    numbers, pages, keys = _numbered_pages(rows, order, views.key, site_map, public)
    return Sessions(
        pages=pages.to_arrow().cast(pa.large_string()),
        keys=keys,
        page=numbers.take(steps.shown),
        time=views.time.take(steps.view),
        hour=rows["hour"].to_numpy().take(order.take(steps.view)),
        step=steps.step.view(np.int32),
        dwell=steps.dwell,
        inferred=steps.view != steps.shown,
        bounds=bounds,
        user=owners,
        user_id=secret.ids(owners),
        session_id=_session_ids(owners, starts, secret),
        network=rows["network"].to_numpy().take(order.take(entries)),
        counts=Counts.merge([Counts(counts), count_drops(drops)]),
    )


def _numbered_pages(
    rows: pl.DataFrame, order: np.ndarray, keys: np.ndarray, site_map: np.ndarray, public: Sequence[np.ndarray]
) -> tuple[np.ndarray, pl.Series, np.ndarray]:
    """A number for the page of each view, and each number's page and hash.

    Rare queries are hidden only now that the sessions stand, since referrers name the whole address.
    """
    numbers, examples = numbered(keys)
    keys, example_rows = keys.take(examples), order.take(examples)
    pages = rows["page"].gather(example_rows)
    queried = np.flatnonzero(rows["kind"].to_numpy().take(example_rows) == Kind.QUERY_VIEW.value)
    hidden = queried[are_unknown(keys.take(queried), public, site_map)]
    if not len(hidden):
        return numbers, pages, keys
    pages = with_hidden_queries(pages, hidden)
    keys = hash_text(pages)
    merged, examples = numbered(keys)
    return merged.take(numbers), pages.gather(examples), keys.take(examples)


def _session_ids(owners: np.ndarray, starts: np.ndarray, secret: SecretKey) -> np.ndarray:
    """From the user and the start, so that with one key a session keeps its id from run to run."""
    moments = runs_of(owners + starts.view(np.uint64))
    twin = np.arange(len(owners)) - np.repeat(moments[:-1], np.diff(moments))  # among those that start together
    return secret.ids(owners, (starts << 11) + twin + 1)


def _rules(settings: SessionSettings) -> SessionLimits:
    def limit(rule: str, duration: timedelta) -> int:
        return min(duration // timedelta(microseconds=1), _NEVER) if rule in settings.rules else _NEVER

    return SessionLimits(limit("h1", settings.max_duration), limit("h2", settings.gap), "h3" in settings.rules)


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
    rows: pl.DataFrame,
    user: np.ndarray,
    site: Site,
    site_map: np.ndarray,
    public: Sequence[np.ndarray],
) -> tuple[np.ndarray, Views, dict[Drop, int]]:
    """The rows that remain page views, by user and time; their views; and how many went for each reason."""
    time, hour, key, kind, host, network = (
        rows[name].to_numpy() for name in ("time", "hour", "key", "kind", "site", "network")
    )
    source = _sources(rows, site)
    # Within one moment robots.txt goes first, and the rest by a hash of all that they could differ in.
    tie = combine_hashes(key + network.astype(np.uint64), source) | np.uint64(1)
    tie *= kind != Kind.ROBOTS_FILE.value
    order, starts = order_by_user(user, time, tie)
    views = Views(time.take(order), key.take(order), source.take(order))
    kind, verdicts = kind.take(order), np.empty(len(starts) - 1, np.uint8)
    find_robots(starts, views.time, hour.take(order), views.key, kind, verdicts)

    drop = np.repeat(verdicts, np.diff(starts))
    if host.any():
        elsewhere = ~_among(host, site.hosts) & ((host != 0) | (len(site.hosts) > 1))
        drop[elsewhere.take(order) & (drop == 0)] = Drop.OTHER_SITE
    calls = find_background_calls(starts, views, kind == Kind.QUERY_VIEW.value, rows["page"], order)
    drop[calls[drop[calls] == 0]] = Drop.BACKGROUND_CALL
    personal = np.flatnonzero((kind == Kind.PATH_VIEW.value) & (drop == 0))
    drop[personal[are_unknown(views.key.take(personal), public, site_map)]] = Drop.PRIVATE
    is_view = kind <= Kind.PATH_VIEW.value
    counts = np.bincount(drop[is_view & (drop != 0)]).tolist()
    kept = is_view & (drop == 0)
    return order[kept], Views(*(column[kept] for column in views)), dict(zip(Drop, counts, strict=False))
