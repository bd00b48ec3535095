"""The sessions of some users, and the tables made from them.

Of a page's figures, each shard of users gives its part. The parts add up, since no user is in two.
"""

from dataclasses import dataclass

import numpy as np
import polars as pl
import pyarrow as pa

from matching.kernels.intrinsics import kernel
from matching.sessions.ordering import numbered, runs_of
from matching.sessions.users import network_name
from matching.sessions.views import UNDATED
from matching.storage.counts import Counts

WEEKDAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")
DAYPARTS = ("night", "morning", "afternoon", "evening")
"""Six hours each, from midnight."""
_UTC = pa.timestamp("us", "UTC")
_THURSDAY = 3  # 1 January 1970


@dataclass(frozen=True)
class Sessions:
    # For each distinct page:
    pages: pa.Array
    keys: np.ndarray
    # For each row of the pageviews table, session by session:
    page: np.ndarray
    """A place in `pages`."""
    time: np.ndarray
    hour: np.ndarray
    step: np.ndarray
    dwell: np.ndarray
    inferred: np.ndarray
    # For each session:
    bounds: np.ndarray
    """Its first row; and at the end the number of rows."""
    user: np.ndarray
    """The unkeyed hash, which must never be written."""
    user_id: np.ndarray
    session_id: np.ndarray
    network: np.ndarray

    counts: Counts

    def for_each_row(self, of_sessions: np.ndarray) -> np.ndarray:
        return np.repeat(of_sessions, np.diff(self.bounds))

    def pageview_table(self) -> pa.Table:
        return pa.table(
            {
                "session_id": self.for_each_row(self.session_id),
                "user_id": self.for_each_row(self.user_id),
                "step": self.step,
                "time": pa.array(self.time, _UTC),
                "page": coded(self.page, self.pages),
                "dwell_s": pa.array(self.dwell, from_pandas=True),
                "inferred": self.inferred,
            }
        )

    def session_table(self) -> pa.Table:
        entry, exit_ = self.bounds[:-1], self.bounds[1:] - 1
        hour = self.hour.take(entry)
        networks, examples = numbered(self.network)
        names = pa.array(map(network_name, self.network.take(examples).tolist()), pa.string())
        return pa.table(
            {
                "session_id": self.session_id,
                "user_id": self.user_id,
                "start": pa.array(self.time.take(entry), _UTC),
                "end": pa.array(self.time.take(exit_), _UTC),
                "views": np.add.reduceat(~self.inferred, entry, dtype=np.int64),
                "entry_page": self._named(self.page.take(entry)),
                "exit_page": self._named(self.page.take(exit_)),
                "weekday": coded((hour // 24 + _THURSDAY) % 7, pa.array(WEEKDAYS), missing=hour >= UNDATED // 2),
                "daypart": coded(_daypart(hour), pa.array(DAYPARTS)),
                "network": coded(networks, names, missing=self.network < 0),
            }
        )

    def user_views(self) -> pl.DataFrame:
        """One row for each page view: user, user_id, page, daypart."""
        return pl.DataFrame(
            {
                "user": self.for_each_row(self.user),
                "user_id": self.for_each_row(self.user_id),
                "page": pl.Series(self.pages).gather(self.page),
                "daypart": pl.Series(DAYPARTS, dtype=pl.Enum(DAYPARTS)).gather(_daypart(self.hour)),
            }
        ).filter(~self.inferred)

    def _named(self, pages: np.ndarray) -> pa.Array:
        """With only the names in use, since a file holds its whole dictionary."""
        codes, examples = numbered(pages)
        return coded(codes, self.pages.take(pages.take(examples)))


def coded(codes: np.ndarray, names: pa.Array, missing: np.ndarray | None = None) -> pa.Array:
    """A column of texts, as their places in `names`."""
    return pa.DictionaryArray.from_arrays(codes.astype(np.int32, copy=False), names, mask=missing, safe=False)


def _daypart(hour: np.ndarray) -> np.ndarray:
    return hour % 24 // 6


_TOTALS = ("views", "users", "entries", "exits", "dwell_us")
_VIEWS, _USERS, _ENTRIES, _EXITS, _DWELL, _LATEST_USER = range(len(_TOTALS) + 1)


def page_totals(sessions: Sessions) -> pl.DataFrame:
    """page, its hash `key`, and the sums."""
    totals = np.zeros((len(sessions.pages), _LATEST_USER + 1), np.int64)
    users = sessions.for_each_row(sessions.user)
    _add_up(sessions.page, ~sessions.inferred, users, sessions.step, sessions.dwell, totals)
    columns = {name: totals[:, column].copy() for column, name in enumerate(_TOTALS)}
    return pl.DataFrame({"page": pl.Series(sessions.pages), "key": sessions.keys, **columns})


def page_moves(sessions: Sessions) -> pl.DataFrame:
    """One row for each view that follows another page: source and target, each with its hash."""
    pages, arrivals = pl.Series(sessions.pages), np.flatnonzero(~sessions.inferred & (sessions.step > 1))
    source, target = sessions.page.take(arrivals - 1), sessions.page.take(arrivals)
    keys = {"source_key": sessions.keys.take(source), "target_key": sessions.keys.take(target)}
    return pl.DataFrame({"source": pages.gather(source), "target": pages.gather(target), **keys})


@kernel
def _add_up(
    pages: np.ndarray, real: np.ndarray, user: np.ndarray, step: np.ndarray, dwell: np.ndarray, totals: np.ndarray
) -> None:
    """Rows come user by user, so to count a page's users it is enough to remember the latest."""
    for row in range(len(pages)):
        if real[row]:
            page, is_exit = np.uint32(pages[row]), np.isnan(dwell[row])
            totals[page, _USERS] += totals[page, _VIEWS] == 0 or totals[page, _LATEST_USER] != np.int64(user[row])
            totals[page, _VIEWS] += 1
            totals[page, _ENTRIES] += step[row] == 1
            totals[page, _EXITS] += is_exit
            # In whole microseconds, so that any order adds up alike.
            totals[page, _DWELL] += 0 if is_exit else np.int64(dwell[row] * 1e6 + 0.5)
            totals[page, _LATEST_USER] = user[row]


def page_stats_table(totals: pl.DataFrame) -> pl.DataFrame:
    pages, examples = _in_order_of_key(totals["key"].to_numpy())
    sums = {name: np.bincount(pages, totals[name].to_numpy()).astype(np.int64) for name in _TOTALS[:-1]}
    dwell = np.zeros(len(examples), np.int64)
    np.add.at(dwell, pages, totals["dwell_us"].to_numpy())
    stays = sums["views"] - sums["exits"]
    mean = pl.Series(dwell / np.where(stays, stays * 1e6, np.nan), nan_to_null=True)
    return pl.DataFrame({"page": totals["page"].gather(examples), **sums, "mean_dwell_s": mean})


def transitions_table(moves: pl.DataFrame) -> pa.Table:
    """Only the distinct pages' names are ever touched; the rest is sorting numbers."""
    source, sources = _in_order_of_key(moves["source_key"].to_numpy())
    target, targets = _in_order_of_key(moves["target_key"].to_numpy())
    pairs = np.sort(source.astype(np.int64) << 32 | target)
    runs = runs_of(pairs)
    pairs = pairs.take(runs[:-1])
    return pa.table(
        {
            "source": coded(pairs >> 32, moves["source"].gather(sources).to_arrow()),
            "target": coded(pairs & 0xFFFFFFFF, moves["target"].gather(targets).to_arrow()),
            "count": np.diff(runs),
        }
    )


def _in_order_of_key(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`numbered`, with numbers that do not depend on the order of the rows."""
    numbers, examples = numbered(keys)
    order = np.argsort(keys.take(examples))
    ranks = np.empty(len(order), np.int32)
    ranks[order] = np.arange(len(order))
    return ranks.take(numbers), examples.take(order)
