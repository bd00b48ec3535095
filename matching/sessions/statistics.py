"""Figures for each page. A shard of users gives its part, and the parts of a page add up: no user is in two."""

import numpy as np
import polars as pl
import pyarrow as pa

from matching.kernels.intrinsics import kernel
from matching.sessions.ordering import numbered, runs_of
from matching.sessions.tables import Sessions, coded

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
