"""The ranking of a large block, compiled: one pass over the ads for each page, which stays in the CPU's cache."""

import numba
import numpy as np
from scipy import sparse

from matching.content.vectors import Descriptions
from matching.ranking.relevance import evidence, formula
from matching.ranking.relevance_settings import RelevanceSettings

_evidence = numba.njit(evidence, inline="always")
_RUN = 128


def choose(
    pages: Descriptions,
    ads_by_word: sparse.csr_array,
    ads_by_class: sparse.csr_array,
    meaning: np.ndarray,
    eligible: np.ndarray | None,
    count: int,
    settings: RelevanceSettings,
) -> np.ndarray:
    """The ad rows for each page, best first, and -1 where too few are eligible."""
    matrices = map(_arrays, (pages.words, ads_by_word, pages.classes, ads_by_class))
    mask = (
        np.ones((0, 0), bool)
        if eligible is None
        else np.ascontiguousarray(np.broadcast_to(eligible, meaning.shape), bool)
    )
    best = np.full((len(pages), count), -1, np.int32)
    _scan(*matrices, meaning, mask, *formula(settings), best)
    return best


def _arrays(rows: sparse.csr_array) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    return (
        rows.indptr.astype(np.int32, copy=False),
        rows.indices.astype(np.int32, copy=False).view(np.uint32),
        rows.data,
    )


@numba.njit(nogil=True, error_model="numpy")
def _scan(words, ads_by_word, classes, ads_by_class, meaning, eligible, paper, alpha, beta, best):  # type: ignore[no-untyped-def]
    ads = meaning.shape[1]
    bow, shared, scores = np.zeros(ads, np.float32), np.zeros(ads, np.float32), np.zeros(ads, np.float32)
    for page in range(len(best)):
        _cosines(words, page, ads_by_word, bow)
        _cosines(classes, page, ads_by_class, shared)
        row = meaning[page]
        for ad in range(ads):
            scores[ad] = _evidence(bow[ad], shared[ad], row[ad], paper, alpha, beta)
            bow[ad] = shared[ad] = 0
        kept = np.full(best.shape[1], -1, np.float32)
        for ad in range(ads):
            if scores[ad] > kept[-1] and (eligible.size == 0 or eligible[page, ad]):
                place = len(kept) - 1
                while place and kept[place - 1] < scores[ad]:
                    kept[place], best[page, place] = kept[place - 1], best[page, place - 1]
                    place -= 1
                kept[place], best[page, place] = scores[ad], ad


@numba.njit(nogil=True)
def _cosines(pages, page, ads_by_column, sums):  # type: ignore[no-untyped-def]
    starts, columns, weights = pages
    ad_starts, ads, ad_weights = ads_by_column
    for entry in range(starts[page], starts[page + 1]):
        first, last = ad_starts[columns[entry]], ad_starts[columns[entry] + 1]
        weight, holders, held = weights[entry], ads[first:last], ad_weights[first:last]
        for at in range(len(holders)):
            sums[holders[at]] += weight * held[at]
