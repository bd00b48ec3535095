"""K-Means by cosine on sparse rows (spherical K-Means). A row's length is its weight in its centroid.

scikit-learn's KMeans adds up its threads' sums in the order that they finish, and BLAS splits sums by the number of
threads. The products here are SciPy's sparse ones and `einsum`, which run in one fixed order.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

_MAX_ROUNDS = 30
_SETTLED = 0.002
"""The share of rows that may still be changing cluster when the rounds end."""
_STARTS = 2
_SEED_TRIALS = 8
_START_ROWS = 3_000
_POWER_ROUNDS = 16
_SPARE_DIRECTIONS = 4
_TINY = 1e-12


class Clustering(NamedTuple):
    centroids: np.ndarray
    """One column of length 1 for each cluster."""
    labels: np.ndarray
    """Each row's nearest centroid."""

    @property
    def sizes(self) -> np.ndarray:
        return np.bincount(self.labels, minlength=self.centroids.shape[1])


def unit_rows(matrix: csr_array) -> csr_array:
    lengths = np.sqrt(matrix.power(2) @ np.ones(matrix.shape[1]))
    values = matrix.data / np.repeat(lengths.clip(_TINY), np.diff(matrix.indptr))
    return csr_array((values, matrix.indices, matrix.indptr), shape=matrix.shape)


def nearest(rows: csr_array, centroids: np.ndarray) -> np.ndarray:
    """An empty row gets the first centroid."""
    return (rows @ centroids).argmax(axis=1)


def cluster_sums(rows: csr_array, labels: np.ndarray, count: int) -> np.ndarray:
    """The sum of each cluster's rows, as columns."""
    cells = rows.indices.astype(np.int64) * count + np.repeat(labels, np.diff(rows.indptr))
    return np.bincount(cells, rows.data, rows.shape[1] * count).reshape(-1, count)


def refine(rows: csr_array, centroids: np.ndarray) -> Clustering:
    """Lloyd's rounds."""
    labels = nearest(rows, centroids)
    for _ in range(_MAX_ROUNDS):
        centroids = _unit_columns(cluster_sums(rows, labels, centroids.shape[1]))
        before, labels = labels, nearest(rows, centroids)
        if np.count_nonzero(labels != before) <= _SETTLED * len(labels):
            break
    return Clustering(centroids, labels)


def without_small(rows: csr_array, found: Clustering, min_size: float, max_count: int) -> Clustering:
    """Dissolve the smallest cluster into the others until all are large enough and few enough, or one is left."""
    while len(sizes := found.sizes) > 1 and (sizes.min() < min_size or len(sizes) > max_count):
        found = refine(rows, np.delete(found.centroids, sizes.argmin(), axis=1))
    return found


def embed(rows: csr_array, dimensions: int, random: np.random.Generator) -> np.ndarray:
    """The rows along their leading singular directions, strongest first, by subspace iteration.

    Each column's product with itself is left out. In very sparse rows it would outweigh what columns share.
    """
    own = (rows.power(2).T @ np.ones(rows.shape[0]))[:, None]

    def shared(basis: np.ndarray) -> np.ndarray:
        return rows.T @ (rows @ basis) - own * basis

    basis = random.random((rows.shape[1], dimensions + _SPARE_DIRECTIONS)) - 0.5
    for _ in range(_POWER_ROUNDS):
        basis = _orthonormal(shared(basis))
    _, turn = np.linalg.eigh(np.einsum("ni,nj->ij", basis, shared(basis)))
    return np.einsum("ni,ij->nj", rows @ basis, np.ascontiguousarray(turn[:, ::-1][:, :dimensions]))


def cluster(rows: csr_array, embedded: np.ndarray, count: int, random: np.random.Generator) -> Clustering:
    """`count` clusters of rows that are in random order.

    Two readers of one subject seldom share a page, so centroids seeded with single rows get stuck. The start is
    therefore a clustering of `embedded`, where such readers lie close together.
    """
    points = unit_rows(csr_array(embedded[:, :count]))
    few = points[:_START_ROWS]
    starts = [refine(few, _seeds(few, count, random)).centroids for _ in range(_STARTS)]
    best = max(starts, key=lambda centroids: (few @ centroids).max(axis=1).sum())
    return refine(rows, _unit_columns(cluster_sums(rows, nearest(points, best), count)))


def _seeds(points: csr_array, count: int, random: np.random.Generator) -> np.ndarray:
    """Greedy k-means++ (Arthur and Vassilvitskii): of a few far points, take the one that brings the rest closest."""
    dense = points.toarray()
    chosen, distances = [], np.full(len(dense), 2.0)
    for _ in range(count):
        reach = np.cumsum(distances)
        trials = np.searchsorted(reach, random.random(_SEED_TRIALS) * reach[-1])
        after = np.clip(1 - points @ dense[trials].T, 0, distances[:, None])
        best = after.sum(axis=0).argmin()
        chosen.append(trials[best])
        distances = after[:, best]
    return dense[chosen].T


def _unit_columns(columns: np.ndarray) -> np.ndarray:
    lengths = np.sqrt(np.einsum("ij,ij->j", columns, columns))
    return columns / lengths.clip(_TINY)


def _orthonormal(columns: np.ndarray) -> np.ndarray:
    """Gram-Schmidt. A column that adds no direction becomes zero."""
    vectors = np.ascontiguousarray(_unit_columns(columns).T)
    for place, vector in enumerate(vectors):
        vector -= np.einsum("i,ij->j", np.einsum("ij,j->i", vectors[:place], vector), vectors[:place])
        length = np.sqrt(np.einsum("i,i", vector, vector))
        vector *= 1 / length if length > 1e-7 else 0
    return np.ascontiguousarray(vectors.T)
