"""Each page's most relevant ads, found one block of pages at a time."""

import os
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl
from scipy import sparse

from matching.content.vectors import Descriptions, blocks
from matching.ranking.relevance import evidence, formula, pair_relevance
from matching.ranking.relevance_settings import RelevanceSettings

BLOCK_PAIRS = 1 << 22
_LEAST_BLOCK = 128  # pages; with fewer, BLAS spends its time on reading the ads again
COMPILED_FROM_PAIRS = 1 << 22  # fewer are ranked in far less time than Numba takes to compile
_THREADS = min(os.cpu_count() or 1, 4)  # each holds a block
_POOL = ThreadPoolExecutor(_THREADS)  # one for good: the allocator keeps what each new thread has once used
_ALL_CORES = threading.Lock()


def best_ads(
    pages: Descriptions,
    ads: Descriptions,
    count: int,
    settings: RelevanceSettings,
    allowed: Callable[[slice], np.ndarray] | None = None,
) -> pl.DataFrame:
    """Each page's `count` most relevant ads at or above the floor, best first; of equals, the earlier ad.

    The columns are those of `pair_relevance`. `allowed(rows)` says which ads may go on those pages, as pages × ads;
    it may be called from several threads.
    """
    best = np.full((len(pages), min(count, len(ads))), -1, np.int32)
    if best.size:
        _fill(best, pages, ads, settings, allowed)
    page_rows, places = np.nonzero(best >= 0)
    found = pair_relevance(pages, ads, page_rows, best[page_rows, places], settings)
    return found.filter(pl.col("relevance") >= settings.floor).sort("page_row", -pl.col("relevance"), "ad_row")


def _fill(
    best: np.ndarray,
    pages: Descriptions,
    ads: Descriptions,
    settings: RelevanceSettings,
    allowed: Callable[[slice], np.ndarray] | None,
) -> None:
    """Writes each page's best ad rows into `best`, and leaves -1 where too few are eligible."""
    by_word, by_class = ads.words.T.tocsr(), ads.classes.T.tocsr()

    def rank(choose: Callable[..., None], rows: slice) -> None:
        block = pages[rows]
        meaning = block.meaning @ ads.meaning.T if settings.scoring == "default" else None
        eligible = None if allowed is None else allowed(rows)
        choose(best[rows], block, by_word, by_class, meaning, eligible, settings)

    if len(pages) * len(ads) < COMPILED_FROM_PAIRS:
        rank(_choose, slice(0, len(pages)))
        return
    from threadpoolctl import threadpool_limits

    from matching.ranking.scan import choose

    size = min(max(BLOCK_PAIRS // len(ads), _LEAST_BLOCK), len(pages) // _THREADS)
    # The limit on BLAS's own threads holds for the whole process, so only one caller at a time may set it.
    with _ALL_CORES, threadpool_limits(1, "blas"):
        list(_POOL.map(lambda rows: rank(choose, rows), blocks(len(pages), size)))


def _choose(
    best: np.ndarray,
    pages: Descriptions,
    by_word: sparse.csr_array,
    by_class: sparse.csr_array,
    meaning: np.ndarray | None,
    eligible: np.ndarray | None,
    settings: RelevanceSettings,
) -> None:
    """What `scan.choose` does, without the wait for compiling."""
    bow, classes = (pages.words @ by_word).toarray(), (pages.classes @ by_class).toarray()
    scores = evidence(bow, classes, meaning, *formula(settings))
    if eligible is not None:
        scores = np.where(eligible, scores, np.float32(-1))
    # Positive floats sort as their bits do. The ad row, reversed, breaks ties, so the fast unstable sort will do.
    keys = scores.view(np.int32).astype(np.int64) << 32 | ~np.arange(scores.shape[1], dtype=np.uint32)
    top = np.sort(keys, axis=1)[:, ::-1][:, : best.shape[1]]
    best[:] = np.where(top >= 0, ~top & 0xFFFFFFFF, -1)
