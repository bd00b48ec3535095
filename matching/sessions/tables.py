"""The sessions of some users, and the tables made from them."""

from dataclasses import dataclass

import numpy as np
import polars as pl
import pyarrow as pa

from matching.sessions.ordering import numbered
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
