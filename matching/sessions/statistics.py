"""Figures for each page. A shard of users gives its part, and the parts of a page add up: no user is in two."""

import numpy as np
import polars as pl
import pyarrow as pa

from matching.sessions.ordering import numbered, runs_of
from matching.sessions.tables import Sessions, coded
from matching.storage.intrinsics import kernel

_TOTALS = ("views", "users", "entries", "exits", "dwell_us")


def page_totals(sessions: Sessions) -> pl.DataFrame:
    """page, its hash `key`, and the sums."""
    totals, users = np.zeros((len(sessions.pages), len(_TOTALS) + 1), np.int64), sessions.for_each_row(sessions.user)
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
    pages, examples = _in_order_of_key(totals["key"].to_numpy())
    sums = {name: np.bincount(pages, totals[name].to_numpy()).astype(np.int64) for name in _TOTALS[:-1]}
    dwell = np.zeros(len(examples), np.int64)
    np.add.at(dwell, pages, totals["dwell_us"].to_numpy())
    stays = sums["views"] - sums["exits"]
    mean = pl.Series(dwell / np.where(stays, stays * 1e6, np.nan), nan_to_null=True)
    return pl.DataFrame({"page": totals["page"].gather(examples), **sums, "mean_dwell_s": mean})


def transitions_table(moves: pl.DataFrame) -> pa.Table:
    """Only the distinct pages' names are ever touched; the rest is sorting numbers."""
    (source, sources), (target, targets) = (
        _in_order_of_key(moves[f"{end}_key"].to_numpy()) for end in ("source", "target")
    )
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
