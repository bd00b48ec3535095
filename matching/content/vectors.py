"""Unit vectors whose dot products are exact, and those that describe a page or an ad.

BLAS adds in an order that depends on the shape of the batch, so its last digits do too. Here every entry of a unit
vector is a multiple of 2^-11. Then each product is a multiple of 2^-22 and each partial sum is below 4, so float32
holds them all exactly, and a cosine is the same in any batch on any machine. The rounding moves it by under 0.001.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from matching.storage.stored_fields import added

_STEPS = 2048
_GROUPS_PER_ENTRY = 12
_BY_ROW = ("words", "classes", "meaning", "enough_text", "probabilities", "suits", "products", "floors")


@dataclass(frozen=True, eq=False)
class Descriptions:
    """One row for each page or ad. A row has unit length, or is zero where the text says nothing."""

    words: sparse.csr_array
    """TF-IDF, with a column for each term of the model's vocabulary. A page of a few words is shorter than 1."""
    classes: sparse.csr_array
    """Category probabilities, of which each ancestor gets half its child's; a column for each category."""
    meaning: np.ndarray
    """The embedding, drawn towards its neighbours."""
    enough_text: np.ndarray
    probabilities: sparse.csr_array
    """The likeliest categories, as the classifier gave them."""
    suits: sparse.csr_array | None = added(None)
    """By category. Of an ad, how well a page there suits it; of a page, the probability that it is there."""
    products: sparse.csr_array | None = added(None)
    """Of ads: the probabilities of the likeliest products."""
    floors: np.ndarray | None = added(None)
    """Of a run's ads: the relevance that each needs by default."""
    chance: float | None = None
    """Of the ads of a format-1 run, which keep their formula: the evidence at which relevance is a half."""

    def __len__(self) -> int:
        return len(self.enough_text)

    def __getitem__(self, rows: Any) -> "Descriptions":
        """The rows that a slice, a mask, a number or a list of numbers names."""
        rows = rows if isinstance(rows, slice) else np.atleast_1d(np.arange(len(self))[rows])
        return replace(self, **{name: getattr(self, name)[rows] for name in self._by_row})

    @property
    def _by_row(self) -> list[str]:
        return [name for name in _BY_ROW if getattr(self, name) is not None]


def blocks(rows: int, size: int) -> Iterator[slice]:
    """Slices of at most `size` rows, and at least one slice, so that no rows still give a result of the right shape."""
    size = max(size, 1)
    return (slice(start, min(start + size, rows)) for start in range(0, max(rows, 1), size))


def unit(rows: np.ndarray) -> np.ndarray:
    lengths = np.linalg.norm(rows, axis=1, keepdims=True)
    return _rounded(rows / np.where(lengths > 0, lengths, 1))


def centred(vectors: np.ndarray, centre: np.ndarray) -> np.ndarray:
    return unit((vectors - centre) * vectors.any(axis=1, keepdims=True))


def sparse_unit(rows: sparse.csr_array, shortest: float = 0) -> sparse.csr_array:
    """A row is divided by its length, or by `shortest` if that is more."""
    rows = rows.sorted_indices()
    lengths = np.sqrt(rows.power(2).sum(axis=1)).clip(shortest)
    rows.data = rows.data / np.repeat(np.where(lengths > 0, lengths, 1), np.diff(rows.indptr))
    return sparse_rounded(rows)


def sparse_rounded(rows: sparse.csr_array) -> sparse.csr_array:
    """In place."""
    rows.sort_indices()
    rows.data = _rounded(rows.data)
    rows.eliminate_zeros()
    return rows


def dense_product(left: sparse.csr_array, right: sparse.csr_array) -> np.ndarray:
    """`left @ right` as an array. Taking rows and adding them up is five times as fast as SciPy's sparse result."""
    terms = right[left.indices]
    scaled = terms.data * np.repeat(left.data, np.diff(terms.indptr))
    shape = left.shape[0], right.shape[1]
    return sparse.csr_array((scaled, terms.indices, terms.indptr[left.indptr]), shape).toarray()


def top_columns(rows: np.ndarray, count: int) -> np.ndarray:
    """The columns of each row's `count` largest entries, from left to right; of equals, the first."""
    least = np.partition(rows, -count, axis=1)[:, -count, None]
    kept = rows >= least
    surplus = kept.sum(axis=1) - count
    tied = np.flatnonzero(surplus)
    equals = rows[tied] == least[tied]
    kept[tied] &= ~equals | (equals[:, ::-1].cumsum(axis=1)[:, ::-1] > surplus[tied, None])
    return np.flatnonzero(kept).reshape(-1, count) % rows.shape[1]


def largest(rows: np.ndarray, count: int) -> sparse.csr_array:
    """The `count` largest positive entries of each row."""
    (height, width), least = rows.shape, np.finfo(rows.dtype).smallest_subnormal
    # The largest of each group of columns show how large an entry must be, and leave few to be put in order.
    groups = _GROUPS_PER_ENTRY * count
    if 0 < 2 * groups <= width:
        tops = rows[:, : width - width % groups].reshape(height, width // groups, groups).max(axis=1)
        least = np.partition(tops, -count, axis=1)[:, -count, None].clip(least)
    cells = np.flatnonzero(rows >= least)
    starts = np.searchsorted(cells, np.arange(height + 1) * width)
    return sparse_largest(sparse.csr_array((rows.ravel()[cells], cells % max(width, 1), starts), rows.shape), count)


def sparse_largest(rows: sparse.csr_array, count: int) -> sparse.csr_array:
    """The same of sparse rows, of equals the first."""
    rows = rows.sorted_indices()
    if (np.diff(rows.indptr) > count).any():
        sizes = np.diff(rows.indptr)
        is_held = np.arange(sizes.max()) < sizes[:, None]
        side_by_side = np.full(is_held.shape, -np.inf, rows.dtype)
        side_by_side[is_held] = rows.data
        is_kept = np.zeros_like(is_held)
        np.put_along_axis(is_kept, top_columns(side_by_side, count), True, axis=1)
        rows.data[~is_kept[is_held]] = 0
    rows.eliminate_zeros()
    return rows


def top_places(rows: sparse.csr_array) -> np.ndarray:
    """`argmax` of rows that hold nothing negative. SciPy's own goes through them in Python."""
    tops, places = sparse_largest(rows, 1).tocoo(), np.zeros(rows.shape[0], np.intp)
    places[tops.row] = tops.col
    return places


def stacked(parts: Sequence[Descriptions]) -> Descriptions:
    whole: dict[str, Any] = {}
    for name in parts[0]._by_row:
        blocks = [getattr(part, name) for part in parts]
        whole[name] = sparse.vstack(blocks) if sparse.issparse(blocks[0]) else np.concatenate(blocks)
    return replace(parts[0], **whole)


def _rounded(values: np.ndarray) -> np.ndarray:
    return (np.rint(values * _STEPS) / _STEPS).astype(np.float32, copy=False)
