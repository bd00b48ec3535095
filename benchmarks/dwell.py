"""Does dwell time, as a weight in the user × page matrix, give segments that predict held-out reading better?

python benchmarks/dwell.py LOG [OPTIONS OF `admatch sessions`]

The log needs real times. Segments are fitted on four fifths of the users. Each other user is placed by the first half
of the pages that they read, and their segment has to predict the rest. The figure is the bits that this saves on the
whole site's shares, for each page and for each second of reading, as a mean over users.
"""

import contextlib
import io
import sys
import tempfile
from itertools import product

import numpy as np
import polars as pl

from beam_jobs.cli import main as admatch
from matching.segments.kmeans import cluster_users, reproducibly
from matching.segments.matrix import PageColumns, cluster_sums, nearest, users_of
from matching.storage.runs import open_run

FOLDS, REPEATS, SEGMENTS = 5, 4, (None, 8)
LONGEST_S, PRIOR_READERS = 300, 200
# The matrix takes the square root of each.
WEIGHTS = {
    "√views": pl.col("views"),
    "√seconds": pl.col("seconds"),
    "log(1 + seconds)": pl.col("seconds").log1p() ** 2,
    "√(seconds over the page's usual)": pl.col("seconds") / pl.col("seconds").median().over("page"),
}


def read_cells(log: str, options: list[str]) -> pl.DataFrame:
    """(user, page, views, seconds, early) of users with two pages or more. A last view gets the median time."""
    with tempfile.TemporaryDirectory() as out, contextlib.redirect_stdout(io.StringIO()):
        if admatch(["sessions", "--logs", log, "--out", out, *options]):
            raise SystemExit(1)
        views = open_run(out).frame("pageviews").filter(~pl.col("inferred")).drop_nulls("page")
    seconds = pl.col("dwell_s").fill_null(pl.median("dwell_s")).clip(1, LONGEST_S)
    views = views.with_columns(pl.col("page").cast(pl.String), seconds=seconds).sort("time", "page", "seconds")
    cells = views.group_by("user_id", "page", maintain_order=True).agg(pl.sum("seconds"), views=pl.len())
    # Ids change with every run, so users are numbered in the order of their first views.
    cells = cells.with_row_index().with_columns(user=pl.min("index").over("user_id").rank("dense") - 1)
    cells = cells.filter(pl.len().over("user") > 1).sort("user", "index")
    return cells.with_columns(early=(pl.int_range(pl.len()) < pl.len() / 2).over("user"))


def bits_saved(training: pl.DataFrame, held_out: pl.DataFrame, wanted: int | None, seed: int) -> pl.DataFrame:
    """(user, by_page, by_second, segments)."""
    columns = PageColumns.of(training)
    rows = columns.matrix(training)
    rows = rows[np.random.default_rng(seed).permutation(np.flatnonzero(np.diff(rows.indptr)))]
    with reproducibly():
        found = cluster_users(rows, wanted, seed).clustering
    readers = cluster_sums(rows.sign(), found.labels, len(found.sizes))
    site = readers.sum(1, keepdims=True) / readers.sum()
    bits = np.log2((readers + PRIOR_READERS * site) / (readers.sum(0) + PRIOR_READERS) / site)

    early = held_out.filter("early", pl.col("page").is_in(columns.pages.implode()))
    placed = users_of(early).with_columns(segment=nearest(columns.matrix(early), found.centroids))
    later = (
        held_out.filter(~pl.col("early"))
        .join(placed, "user")
        .join(columns.pages.to_frame().with_row_index("column"), "page")
    )
    later = later.with_columns(bits=bits[later["column"].to_numpy(), later["segment"].to_numpy()])
    by_second = (pl.col("bits") * pl.col("seconds")).sum() / pl.sum("seconds")
    return later.group_by("user").agg(by_page=pl.mean("bits"), by_second=by_second, segments=len(found.sizes))


def cross_validated(cells: pl.DataFrame, wanted: int | None) -> pl.DataFrame:
    parts = []
    for repeat, fold in product(range(REPEATS), range(FOLDS)):
        is_held_out = (np.random.default_rng(repeat).integers(FOLDS, size=cells["user"].max() + 1) == fold)[
            cells["user"]
        ]
        parts.append(bits_saved(cells.filter(~is_held_out), cells.filter(is_held_out), wanted, repeat))
    return pl.concat(parts).group_by("user").mean().sort("user")


def main() -> None:
    if len(sys.argv) < 2 or sys.argv[1].startswith("-"):
        raise SystemExit(__doc__)
    cells = read_cells(sys.argv[1], sys.argv[2:])
    print(f"{cells['user'].n_unique():,} users with two pages or more, and {cells['page'].n_unique():,} pages")
    for wanted in SEGMENTS:
        results = {name: cross_validated(cells.with_columns(views=value), wanted) for name, value in WEIGHTS.items()}
        for name, result in results.items():
            line = f"{name:<34}{result['segments'].mean():5.1f} segments, {result.height:,} users"
            for measure in ("by_page", "by_second"):
                ahead = result[measure] - results["√views"][measure]
                margin = 1.96 * ahead.std() / np.sqrt(len(ahead))
                line += f"   {measure} {result[measure].mean():.3f} ({ahead.mean():+.3f} ± {margin:.3f})"
            print(line, flush=True)


if __name__ == "__main__":
    main()
