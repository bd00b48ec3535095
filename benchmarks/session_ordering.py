"""The hash table and the sort of `matching/sessions/ordering.py` beside Polars, in CPU seconds on one shard.

python benchmarks/session_ordering.py [--lines N]

The default is the page views of a shard of the usual size, 320 MB of generated log.
"""

import argparse
import time
from collections.abc import Callable

import numpy as np
import polars as pl
from generated_log import ARTICLES, requests_of_day

from matching.kernels.hashing import reseeded
from matching.sessions.ordering import numbered, order_by_user, runs_of


def numbered_by_polars(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    column = pl.Series(values)
    rows = column.arg_unique()
    numbers = column.replace_strict(column.gather(rows), pl.int_range(len(rows), dtype=pl.Int32, eager=True))
    return numbers.to_numpy(), rows.to_numpy()


def numbered_by_a_window(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    rows = pl.DataFrame({"value": values}).with_row_index()
    first = rows.select(pl.col("index").first().over("value")).to_series().to_numpy()
    is_first = first == np.arange(len(first))
    return (np.cumsum(is_first, dtype=np.int32) - 1).take(first), np.flatnonzero(is_first)


def ordered_by_polars(user: np.ndarray, when: np.ndarray, tie: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    rows = pl.DataFrame({"user": user, "time": when, "tie": tie})
    order = rows.select(pl.arg_sort_by(rows.columns)).to_series()
    return order.to_numpy(), runs_of(user.take(order.to_numpy()))


def compare(functions: list[Callable[..., tuple[np.ndarray, np.ndarray]]], *columns: np.ndarray) -> None:
    expected = functions[0](*columns)
    for function in functions:
        seconds = []
        for _ in range(7):
            start = time.process_time()
            result = function(*columns)
            seconds.append(time.process_time() - start)
        assert all(map(np.array_equal, result, expected))
        print(f"{function.__name__:24}{1000 * min(seconds):7.1f} ms")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lines", type=int, default=1_300_000)
    lines = parser.parse_args().lines
    views = requests_of_day(0, lines, lines // 30, 0, ARTICLES, 0).filter("is_view")
    user, page, tie = (reseeded(views[name].to_numpy().astype(np.uint64), 1) for name in ("user", "page", "noise"))
    print(f"{views.height:,} page views")
    compare([numbered, numbered_by_polars, numbered_by_a_window], page)
    compare([order_by_user, ordered_by_polars], user, views["time"].to_numpy() // 1_000_000 * 1_000_000, tie)
