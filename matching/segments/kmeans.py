"""K-Means of sparse rows by cosine, with scikit-learn. A row's length is its weight in its centroid.

The number of clusters is the fewest that tell best which pages a user reads, judged on users held out.
scikit-learn and BLAS split their sums by the number of threads, so the fits run on one and every runner agrees.
"""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from sklearn.cluster import KMeans
from sklearn.decomposition import TruncatedSVD
from sklearn.exceptions import ConvergenceWarning
from sklearn.preprocessing import normalize
from threadpoolctl import threadpool_limits

from matching.segments.matrix import cluster_sums, nearest
from matching.segments.settings import MIN_SEGMENT_USERS

_STARTS = 3
_START_ROWS = 5_000
_POWER_ROUNDS = 12
MAX_CHOSEN = 20
_HELD_OUT_SHARE, _MOST_HELD_OUT = 0.25, 7_500
_PATIENCE = 6
_CLOSE_ENOUGH = 0.02
"""More segments must add this share to the gain."""
_PRIOR_USERS = 5
_UNTELLING = 0.1
"""The chance that a page says nothing about its reader."""


class Clustering(NamedTuple):
    centroids: np.ndarray
    """One column of length 1 for each cluster."""
    labels: np.ndarray
    """Each row's nearest centroid."""

    @classmethod
    def around(cls, rows: csr_array, centroids: np.ndarray) -> "Clustering":
        return cls(centroids, nearest(rows, centroids))

    @classmethod
    def of(cls, rows: csr_array, labels: np.ndarray, count: int) -> "Clustering":
        return cls.around(rows, normalize(cluster_sums(rows, labels, count), axis=0))

    @property
    def sizes(self) -> np.ndarray:
        return np.bincount(self.labels, minlength=self.centroids.shape[1])


@contextmanager
def reproducibly() -> Iterator[None]:
    """Rows that are all alike leave clusters empty, which is no fault: `without_small` dissolves those."""
    with threadpool_limits(1), warnings.catch_warnings(), np.errstate(invalid="ignore", divide="ignore"):
        warnings.simplefilter("ignore", ConvergenceWarning)
        yield


def embed(rows: csr_array, dimensions: int, seed: int) -> np.ndarray:
    """The rows along their leading singular directions, strongest first."""
    if rows.shape[1] < 2:
        return rows.toarray()
    return TruncatedSVD(min(dimensions, *rows.shape), n_iter=_POWER_ROUNDS, random_state=seed).fit_transform(rows)


def cluster(rows: csr_array, embedded: np.ndarray, count: int, seed: int) -> Clustering:
    """`count` clusters of rows that are in random order.

    Two readers of one subject seldom share a page, so K-Means of the rows themselves gets stuck. In `embedded`, such
    readers lie close together.
    """
    points = normalize(embedded[:, :count])
    kmeans = KMeans(count, n_init=_STARTS, random_state=seed).fit(points[:_START_ROWS])
    return Clustering.of(rows, kmeans.predict(points), count)


def without_small(rows: csr_array, found: Clustering, min_size: float, max_count: int) -> Clustering:
    """Dissolve the smallest cluster into the others until all are large enough and few enough, or one is left."""
    while len(sizes := found.sizes) > 1 and (sizes.min() < min_size or len(sizes) > max_count):
        labels = nearest(rows, np.delete(found.centroids, sizes.argmin(), axis=1))
        found = Clustering.of(rows, labels, len(sizes) - 1)
    return found


def cluster_along_axes(rows: csr_array) -> np.ndarray:
    """Centroids for K-Means that starts with a cluster on each column, so that each keeps that column's meaning."""
    axes = np.eye(rows.shape[1])
    points = np.vstack([axes, rows.toarray()])  # with the axes among them, no cluster starts empty
    weights = np.r_[np.full(len(axes), 1e-6), points[len(axes) :].any(axis=1)]
    return normalize(KMeans(len(axes), init=axes, n_init=1).fit(points, sample_weight=weights).cluster_centers_).T


class UserClusters(NamedTuple):
    clustering: Clustering
    held_back: bool
    """There might have been more segments, but for the floor on their size."""


@dataclass(frozen=True)
class _Trial:
    centroids: np.ndarray
    gains: np.ndarray

    @property
    def count(self) -> int:
        return self.centroids.shape[1]

    def rivals(self, best: "_Trial") -> bool:
        """Within a standard error of the best, or three for one segment: that there are groups at all needs proof."""
        behind = best.gains - self.gains
        noise = (3 if self.count == 1 else 1) * behind.std() / np.sqrt(len(behind))
        return bool(behind.mean() <= max(noise, _CLOSE_ENOUGH * best.gains.mean()))


def cluster_users(rows: csr_array, wanted: int | None, seed: int) -> UserClusters:
    """Clusters of at least `MIN_SEGMENT_USERS` rows, or one. The rows are in random order."""
    room = rows.shape[0] // MIN_SEGMENT_USERS
    if wanted == 1 or room < 2:
        return UserClusters(_as_one(rows), held_back=wanted != 1)
    if wanted is None:
        return _best_number(rows, min(MAX_CHOSEN, room), seed)
    found = _given_number(rows, min(wanted, room), seed)
    return UserClusters(found, held_back=len(found.sizes) < wanted)


def _as_one(rows: csr_array) -> Clustering:
    return Clustering(np.zeros((rows.shape[1], 1)), np.zeros(rows.shape[0], np.int64))


def _given_number(rows: csr_array, count: int, seed: int) -> Clustering:
    """Clusters that come out too small are dissolved, so it can take a start with more to end with `count`."""
    attempts = []
    for start in (count, count + 1, count + 2, count + 3 + count // 2):
        found = cluster(rows, embed(rows, start, seed), start, seed)
        attempts.append(without_small(rows, found, MIN_SEGMENT_USERS, count))
        if len(attempts[-1].sizes) == count:
            break
    return max(attempts, key=lambda found: len(found.sizes))


def _best_number(rows: csr_array, most: int, seed: int) -> UserClusters:
    cut = min(int(_HELD_OUT_SHARE * rows.shape[0]), _MOST_HELD_OUT)
    held_out, training = rows[:cut], rows[cut:]
    embedded = embed(training, most, seed)
    trials = [_Trial(_as_one(training).centroids, np.zeros(held_out.shape[0]))]
    best = trials[0]
    while len(trials) < min(most, best.count + _PATIENCE):
        found = cluster(training, embedded, len(trials) + 1, seed)
        trials.append(_Trial(found.centroids, _gains(training, found, held_out)))
        best = max(best, trials[-1], key=lambda trial: trial.gains.mean())
    chosen = next(trial for trial in trials if trial.rivals(best))
    final = without_small(
        rows, Clustering.of(rows, nearest(rows, chosen.centroids), chosen.count), MIN_SEGMENT_USERS, most
    )
    return UserClusters(final, held_back=len(final.sizes) < chosen.count or chosen.count == most < MAX_CHOSEN)


def _gains(training: csr_array, found: Clustering, held_out: csr_array) -> np.ndarray:
    """For each held-out user: how much likelier a page of theirs is in the segment that their other pages point to
    than on the whole site, as a mean log ratio. It is below 0 where the segments are noise.
    """
    readers = cluster_sums(training.sign(), found.labels, len(found.sizes))
    shares = (readers.sum(axis=0) + 1) / (readers.sum() + len(found.sizes))
    lift = (readers / shares + _PRIOR_USERS) / (readers.sum(axis=1, keepdims=True) + _PRIOR_USERS)
    pages_read = np.diff(held_out.indptr)
    user = np.repeat(np.arange(len(pages_read)), pages_read)
    by_the_others = (held_out @ found.centroids)[user] - held_out.data[:, None] * found.centroids[held_out.indices]
    gain = np.log(_UNTELLING + (1 - _UNTELLING) * lift[held_out.indices, by_the_others.argmax(axis=1)])
    return np.bincount(user, gain * (by_the_others.max(axis=1) > 1e-12), len(pages_read)) / np.maximum(pages_read, 1)
