"""Figures for each page. A shard of users gives its part, and the parts of a page add up: no user is in two."""

from typing import NamedTuple

import numpy as np
import polars as pl

from matching.sessions.ordering import runs_of
from matching.sessions.tables import Sessions
from matching.storage.intrinsics import kernel

_TOTALS = ("views", "users", "entries", "exits", "dwell_us")


class PageParts(NamedTuple):
    totals: pl.DataFrame
    """page, its hash `key`, and the sums."""
    moves: pl.DataFrame
    """One row for each view that follows another page: source, target, and a hash of the `pair`."""


def page_parts(sessions: Sessions) -> PageParts:
    pages, keys, real = pl.Series(sessions.pages), sessions.keys, ~sessions.inferred
    totals = np.zeros((len(pages), len(_TOTALS) + 1), np.int64)
    _add_up(sessions.page, real, sessions.for_each_row(sessions.user), sessions.step, sessions.dwell, totals)
    columns = {name: totals[:, column].copy() for column, name in enumerate(_TOTALS)}

    arrivals = np.flatnonzero(real & (sessions.step > 1))
    source, target = sessions.page.take(arrivals - 1), sessions.page.take(arrivals)
    pair = keys.take(source) * np.uint64(31) + keys.take(target)
    return PageParts(
        pl.DataFrame({"page": pages, "key": keys, **columns}),
        pl.DataFrame({"source": pages.gather(source), "target": pages.gather(target), "pair": pair}),
    )


@kernel
def _add_up(
    pages: np.ndarray, real: np.ndarray, user: np.ndarray, step: np.ndarray, dwell: np.ndarray, totals: np.ndarray
) -> None:
    """Rows come user by user, so the last column of `totals` need only remember a page's latest user."""
    for row in range(len(pages)):
        if real[row]:
            page, is_exit = np.uint32(pages[row]), np.isnan(dwell[row])
            totals[page, 1] += totals[page, 0] == 0 or totals[page, 5] != np.int64(user[row])
            totals[page, 0] += 1
            totals[page, 2] += step[row] == 1
            totals[page, 3] += is_exit
            totals[page, 4] += 0 if is_exit else np.int64(dwell[row] * 1e6 + 0.5)  # whole, so any order adds up alike
            totals[page, 5] = user[row]


def page_stats_table(totals: pl.DataFrame) -> pl.DataFrame:
    sums = totals.group_by("key").agg(pl.first("page"), pl.sum(*_TOTALS)).sort("views", "key", descending=True)
    stays = pl.col("views") - pl.col("exits")
    return sums.select("page", *_TOTALS[:-1], mean_dwell_s=pl.when(stays > 0).then(pl.col("dwell_us") / stays / 1e6))


def transitions_table(moves: pl.DataFrame) -> pl.DataFrame:
    pairs = moves["pair"].to_numpy()
    order = np.argsort(pairs)
    runs = runs_of(pairs.take(order))
    return moves.select("source", "target")[order.take(runs[:-1])].with_columns(count=np.diff(runs))
