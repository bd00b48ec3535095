"""The ranking of a large block, compiled. A page's sums over all ads stay in the CPU's cache, and are never sorted."""

import numba
import numpy as np
from scipy import sparse

from matching.content.vectors import Descriptions
from matching.kernels.intrinsics import compiled_with
from matching.ranking.relevance import evidence, formula
from matching.ranking.relevance_settings import RelevanceSettings

_RUN = 64  # ads that are passed over at once if none beats the page's worst so far
_Rows = tuple[np.ndarray, np.ndarray, np.ndarray]
_evidence = numba.njit(evidence, inline="always")


def choose(
    best: np.ndarray,
    pages: Descriptions,
    by_word: sparse.csr_array,
    by_class: sparse.csr_array,
    meaning: np.ndarray | None,
    eligible: np.ndarray | None,
    settings: RelevanceSettings,
) -> None:
    # One row stands for every page's, so that there is one signature to compile.
    ads = by_word.shape[1]
    meaning = np.zeros((1, ads), np.float32) if meaning is None else meaning
    eligible = np.ones((1, ads), bool) if eligible is None else np.ascontiguousarray(eligible, bool)
    if eligible.shape not in ((1, ads), (len(best), ads)):
        raise ValueError(f"`allowed` gave the shape {eligible.shape} for {len(best)} pages and {ads} ads")
    _scan(best, *map(_rows, (pages.words, by_word, pages.classes, by_class)), meaning, eligible, *formula(settings))


def _rows(matrix: sparse.csr_array) -> _Rows:
    """Unsigned, which spares Numba the test for a negative index."""
    starts, columns = (part.astype(np.int32, copy=False).view(np.uint32) for part in (matrix.indptr, matrix.indices))
    return starts, columns, matrix.data


@compiled_with()
def _scan(
    best: np.ndarray,
    words: _Rows,
    by_word: _Rows,
    classes: _Rows,
    by_class: _Rows,
    meaning: np.ndarray,
    eligible: np.ndarray,
    paper: bool,
    alpha: np.float32,
    beta: np.float32,
) -> None:
    ads = meaning.shape[1]
    sim_bow, sim_class, scores = np.zeros(ads, np.float32), np.zeros(ads, np.float32), np.zeros(ads, np.float32)
    for page in range(len(best)):
        _add_products(sim_bow, words, page, by_word)
        _add_products(sim_class, classes, page, by_class)
        sim_meaning, may = meaning[page % len(meaning)], eligible[page % len(eligible)]
        for ad in range(ads):
            score = _evidence(sim_bow[ad], sim_class[ad], sim_meaning[ad], paper, alpha, beta)
            scores[ad] = score if may[ad] else np.float32(-1)
            sim_bow[ad] = sim_class[ad] = 0
        _keep_best(best[page], scores)


@numba.njit(nogil=True)
def _add_products(sums: np.ndarray, pages: _Rows, page: int, ads_by_column: _Rows) -> None:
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
