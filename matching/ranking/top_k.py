"""Each page's most relevant ads, found one block of pages at a time."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy import sparse

from matching.content.vectors import Descriptions, blocks, dense_product, top_columns
from matching.ranking.floors import floors_of
from matching.ranking.relevance import (
    EvidenceWeights,
    evidence,
    least_evidence,
    relevance_from,
    sparse_sides,
    weights_for,
)
from matching.ranking.settings import RelevanceSettings
from matching.threads import THREADS, on_all_cores

BLOCK_PAIRS = 1 << 22
_LEAST_BLOCK = 128  # pages; with fewer, BLAS spends its time on reading the ads again
COMPILED_FROM_PAIRS = 1 << 22  # fewer are ranked in far less time than Numba takes to compile


class Scan(NamedTuple):
    best: pl.DataFrame
    closest: np.ndarray
    """Each page's most relevant ad, allowed or not and whatever its floor; -1 if there are no ads."""


def best_ads(pages: Descriptions, ads: Descriptions, count: int, settings: RelevanceSettings) -> pl.DataFrame:
    return scan_ads(pages, ads, count, settings).best


def scan_ads(
    pages: Descriptions,
    ads: Descriptions,
    count: int,
    settings: RelevanceSettings,
    allowed: Callable[[slice], np.ndarray] | None = None,
) -> Scan:
    """Each page's `count` most relevant ads that reach their floors, best first; of equals, the earlier ad.

    The columns are those of `pair_relevance`. `allowed(rows)` says which ads may go on those pages, as pages × ads;
    it may be called from several threads.
    """
    best, closest = (np.full((len(pages), size), -1, np.int32) for size in (min(count, len(ads)), 1))
    similarities = np.empty((*best.shape, 3), np.float32)
    if best.size:
        _fill(best, similarities, closest, pages, ads, settings, allowed)
    page_rows, places = np.nonzero(best >= 0)
    ad_rows = best[page_rows, places].astype(np.int64)
    found = relevance_from(similarities[page_rows, places].T, pages, ads, page_rows, ad_rows, settings)
    found = found.filter(pl.col("relevance") >= pl.Series(floors_of(ads, settings)).gather(found["ad_row"]))
    return Scan(found.sort("page_row", -pl.col("relevance"), "ad_row"), closest.ravel())


def _fill(
    best: np.ndarray,
    similarities: np.ndarray,
    closest: np.ndarray,
    pages: Descriptions,
    ads: Descriptions,
    settings: RelevanceSettings,
    allowed: Callable[[slice], np.ndarray] | None,
) -> None:
    """Writes each page's best ad rows into `best`, and leaves -1 where too few are eligible.

    Their sim_bow, sim_class and sim_product go into `similarities`.
    """
    weights = weights_for(ads, settings)
    # An ad that falls short of a raised floor must not take the place of one that reaches a lower one.
    floors = floors_of(ads, settings)
    least = least_evidence(np.where(floors > settings.floor, floors, 0))
    factors = [(of_pages, of_ads.T.tocsr()) for of_pages, of_ads in sparse_sides(pages, ads)]

    def rank(choose: Callable[..., None], rows: slice) -> None:
        meaning = pages.meaning[rows] @ ads.meaning.T if weights.meaning else np.zeros((1, len(ads)), np.float32)
        eligible = np.ones((1, len(ads)), bool) if allowed is None else allowed(rows)
        if eligible.shape not in ((1, len(ads)), (len(best[rows]), len(ads))):
            raise ValueError(
                f"`allowed` gave the shape {eligible.shape} for {len(best[rows])} pages and {len(ads)} ads"
            )
        of_block = [(of_pages[rows], of_ads) for of_pages, of_ads in factors]
        choose(best[rows], similarities[rows], closest[rows], of_block, meaning, eligible, least, weights)

    if len(pages) * len(ads) < COMPILED_FROM_PAIRS:
        rank(_choose, slice(0, len(pages)))
        return
    from matching.ranking.top_k_compiled import choose

    size = min(max(BLOCK_PAIRS // len(ads), _LEAST_BLOCK), len(pages) // THREADS)
    on_all_cores(lambda rows: rank(choose, rows), blocks(len(pages), size))


def _choose(
    best: np.ndarray,
    similarities: np.ndarray,
    closest: np.ndarray,
    factors: list[tuple[sparse.csr_array, sparse.csr_array]],
    meaning: np.ndarray,
    eligible: np.ndarray,
    least: np.ndarray,
    weights: EvidenceWeights,
) -> None:
    """`factors` multiply to sim_bow, sim_class and sim_product. `least` is the evidence that each ad needs."""
    bow, classes, product = (dense_product(*sides) for sides in factors)
    scores = evidence(bow, classes, meaning, product, weights)
    closest[:] = scores.argmax(axis=1, keepdims=True)
    scores = np.where(eligible & (scores >= least), scores, np.float32(-1))
    top = top_columns(scores, best.shape[1])
    best[:] = np.where(np.take_along_axis(scores, top, axis=1) >= 0, top, -1)
    similarities[:] = np.dstack([np.take_along_axis(each, top, axis=1) for each in (bow, classes, product)])
