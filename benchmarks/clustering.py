"""Cluster a million generated users by 200,000 pages, beside scikit-learn's TruncatedSVD and KMeans on all.

python benchmarks/clustering.py [--users N] [--pages N] [--groups N]

scikit-learn is handed the finished matrix, as admatch weights it. admatch is timed as a run uses it:
from shards of user_pages, which it first has to sample, look up and weight.
Each runs in a process of its own, which gives its peak memory.
"""

import argparse
import multiprocessing
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import numpy as np
import polars as pl
from scipy.sparse import load_npz, save_npz
from sklearn.cluster import KMeans
from sklearn.decomposition import TruncatedSVD
from sklearn.metrics import adjusted_rand_score
from sklearn.preprocessing import normalize

from matching.kernels.hashing import reseeded
from matching.segments.continuity import Lineage
from matching.segments.matrix import PageColumns, count_readers, count_user_pages, sample_readers
from matching.segments.model import fit_segments

SHARDS = 8
THREADS = 2
OWN_SHARE = 0.75


def generate(folder: Path, users: int, pages: int, groups: int) -> np.ndarray:
    """Writes the shards and the matrix, and gives each user's group.

    Groups differ in size, and activity has a heavy tail. A fifth of the views are of the home page. Of the rest, 75%
    are in the group's own section. Within a section, popularity falls as 1 / rank.
    """
    random = np.random.default_rng(0)
    shares = 1 / np.sqrt(np.arange(1, groups + 1))
    group = random.choice(groups, users, p=shares / shares.sum())
    user = np.repeat(np.arange(users), 2 + np.minimum(random.pareto(1.5, users) * 5, 500).astype(int))
    section = np.where(random.random(len(user)) < OWN_SHARE, group[user], random.integers(groups, size=len(user)))
    story = ((pages // groups + 1) ** random.random(len(user))).astype(int)
    page = pl.when("home").then(pl.lit("/")).otherwise(pl.format("/section-{}/story-{}", "section", "story"))
    views = pl.DataFrame({"user_id": user, "section": section, "story": story, "home": random.random(len(user)) < 0.2})
    views = views.select("user_id", user=reseeded(user, 1), page=page, daypart=pl.lit("night"))
    cells = count_user_pages(views, withheld=pl.Series([], dtype=pl.String))
    for shard in range(SHARDS):
        cells.filter(pl.col("user_id") % SHARDS == shard).write_parquet(folder / f"{shard}.parquet")
    matrix = PageColumns.of(cells, size=pages + 1).matrix(cells)
    save_npz(folder / "matrix.npz", matrix, compressed=False)
    print(f"{users:,} users × {matrix.shape[1]:,} pages, {matrix.nnz:,} cells, {groups} groups")
    return group


def from_shards(folder: Path, count: int | None) -> tuple[np.ndarray, float, float]:
    shards = [pl.read_parquet(path) for path in folder.glob("*.parquet")]
    reseeded(np.arange(1), 0)  # loads the compiled hash
    start = time.perf_counter()
    with ThreadPoolExecutor(THREADS) as pool:
        all_readers = sum(pool.map(count_readers, shards))
        sample = pl.concat(pool.map(lambda shard: sample_readers(shard, all_readers, seed=0), shards))
        model, _ = fit_segments(sample, all_readers, count, Lineage(), seed=0)
        placed = pl.concat(pool.map(model.place_users, shards))
    seconds = time.perf_counter() - start
    return placed.sort("user_id")["segment"].to_numpy() - 1, seconds, peak_gigabytes()


def with_scikit_learn(folder: Path, count: int) -> tuple[np.ndarray, float, float]:
    matrix = load_npz(folder / "matrix.npz")
    start = time.perf_counter()
    points = normalize(TruncatedSVD(count, random_state=0).fit_transform(matrix))
    return KMeans(count, random_state=0).fit_predict(points), time.perf_counter() - start, peak_gigabytes()


def peak_gigabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9


def apart(function, *arguments):
    """Call a function in a fresh process. A child inherits its parent's peak memory, so the parent stays small."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in {"users": 1_000_000, "pages": 200_000, "groups": 12}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    size = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        truth = apart(generate, folder, size.users, size.pages, size.groups)
        results = {
            "scikit-learn, all users": apart(with_scikit_learn, folder, size.groups),
            "admatch, from shards": apart(from_shards, folder, size.groups),
            "... choosing the number": apart(from_shards, folder, None),
        }
    print(f"{'':24} segments  seconds  peak GB  Rand index")
    for name, (labels, seconds, peak) in results.items():
        score = adjusted_rand_score(truth, labels)
        print(f"{name:24} {len(np.unique(labels)):8} {seconds:8.1f} {peak:8.2f} {score:11.3f}")


if __name__ == "__main__":
    main()
