"""The ranking of a large block, compiled. A page's sums over all ads stay in the CPU's cache, and are never sorted."""

import numba
import numpy as np
from scipy import sparse

from matching.kernels.intrinsics import compiled_with
from matching.ranking.relevance import EvidenceWeights, evidence

_RUN = 64  # ads that are passed over at once if none beats the page's worst so far
_Rows = tuple[np.ndarray, np.ndarray, np.ndarray]
# Numba's cache only notices changes to this file: touch it after changing `evidence`.
_evidence = numba.njit(evidence, inline="always")


def choose(
    best: np.ndarray,
    similarities: np.ndarray,
    closest: np.ndarray,
    factors: list[tuple[sparse.csr_array, sparse.csr_array]],
    meaning: np.ndarray,
    eligible: np.ndarray,
    least: np.ndarray,
    weights: EvidenceWeights,
) -> None:
    """What `top_k` does for a small block. One row of `meaning` or `eligible` stands for every page's."""
    words, classes, suits = (tuple(map(_rows, sides)) for sides in factors)
    _scan(
        best,
        similarities,
        closest,
        words,
        classes,
        suits,
        meaning,
        np.ascontiguousarray(eligible, bool),
        least,
        weights,
    )


def _rows(matrix: sparse.csr_array) -> _Rows:
    """Unsigned, which spares Numba the test for a negative index."""
    starts, columns = (part.astype(np.int32, copy=False).view(np.uint32) for part in (matrix.indptr, matrix.indices))
    return starts, columns, matrix.data


@compiled_with()
def _scan(
    best: np.ndarray,
    similarities: np.ndarray,
    closest: np.ndarray,
    words: tuple[_Rows, _Rows],
    classes: tuple[_Rows, _Rows],
    suits: tuple[_Rows, _Rows],
    meaning: np.ndarray,
    eligible: np.ndarray,
    least: np.ndarray,
    weights: EvidenceWeights,
) -> None:
    ads = meaning.shape[1]
    sim_bow, sim_class = np.zeros(ads, np.float32), np.zeros(ads, np.float32)
    sim_product, scores = np.zeros(ads, np.float32), np.zeros(ads, np.float32)
    for page in range(len(best)):
        _put_products(sim_bow, page, *words)
        _put_products(sim_class, page, *classes)
        _put_products(sim_product, page, *suits)
        sim_meaning, may = meaning[page % len(meaning)], eligible[page % len(eligible)]
        for ad in range(ads):
            scores[ad] = _evidence(sim_bow[ad], sim_class[ad], sim_meaning[ad], sim_product[ad], weights)
        _keep_best(closest[page], scores)
        for ad in range(ads):
            scores[ad] = scores[ad] if may[ad] & (scores[ad] >= least[ad]) else np.float32(-1)
        _keep_best(best[page], scores)
        for place, ad in enumerate(best[page]):
            similarities[page, place] = sim_bow[ad], sim_class[ad], sim_product[ad]


@numba.njit(nogil=True)
def _put_products(sums: np.ndarray, page: int, pages: _Rows, ads_by_column: _Rows) -> None:
    sums[:] = 0
    starts, columns, weights = pages
    ad_starts, ads, ad_weights = ads_by_column
    for entry in range(starts[page], starts[page + 1]):
        first, last = ad_starts[columns[entry]], ad_starts[columns[entry] + 1]
        weight, holders, held = weights[entry], ads[first:last], ad_weights[first:last]
        for at in range(len(holders)):
            sums[holders[at]] += weight * held[at]


@numba.njit(nogil=True)
def _keep_best(best: np.ndarray, scores: np.ndarray) -> None:
    kept = np.full(len(best), -1, np.float32)
    for start in range(0, len(scores), _RUN):
        run, worst, any_better = scores[start : start + _RUN], kept[-1], False
        for at in range(len(run)):
            any_better |= run[at] > worst
        for at in range(len(run) if any_better else 0):
            if run[at] > kept[-1]:
                place = len(kept) - 1
                while place and kept[place - 1] < run[at]:
                    kept[place], best[place] = kept[place - 1], best[place - 1]
                    place -= 1
                kept[place], best[place] = run[at], start + at
