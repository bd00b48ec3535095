"""Each page's most relevant ads, found one block of pages at a time."""

from collections.abc import Callable

import numpy as np
import polars as pl
from scipy import sparse

from matching.content.vectors import Descriptions
from matching.ranking.relevance import evidence, formula, pair_relevance
from matching.ranking.relevance_settings import RelevanceSettings

BLOCK_PAIRS = 1 << 23
COMPILED_FROM_PAIRS = 1 << 23  # fewer are ranked in less time than Numba takes to start


def best_ads(
    pages: Descriptions,
    ads: Descriptions,
    count: int,
    settings: RelevanceSettings,
    allowed: Callable[[slice], np.ndarray] | None = None,
) -> pl.DataFrame:
    """Each page's `count` most relevant ads at or above the floor, best first; of equals, the earlier ad.

    The columns are those of `pair_relevance`. `allowed(rows)` says which ads may go on those pages, as pages × ads.
    """
    count = min(count, len(ads))
    best = np.full((len(pages), count), -1, np.int32)
    if best.size:
        choose = _choose
        if len(pages) * len(ads) >= COMPILED_FROM_PAIRS:
            from matching.ranking.scan import choose
        ads_by_word, ads_by_class = ads.words.T.tocsr(), ads.classes.T.tocsr()
        step = max(1, BLOCK_PAIRS // len(ads))
        for start in range(0, len(pages), step):
            rows = slice(start, min(start + step, len(pages)))
            block = pages[rows]
            meaning = block.meaning @ ads.meaning.T
            eligible = None if allowed is None else allowed(rows)
            best[rows] = choose(block, ads_by_word, ads_by_class, meaning, eligible, count, settings)
    page_rows, places = np.nonzero(best >= 0)
    found = pair_relevance(pages, ads, page_rows, best[page_rows, places], settings)
    return found.filter(pl.col("relevance") >= settings.floor).sort("page_row", -pl.col("relevance"), "ad_row")


def _choose(
    pages: Descriptions,
    ads_by_word: sparse.csr_array,
    ads_by_class: sparse.csr_array,
    meaning: np.ndarray,
    eligible: np.ndarray | None,
    count: int,
    settings: RelevanceSettings,
) -> np.ndarray:
    """The ad rows for each page, best first, and -1 where too few are eligible."""
    bow, classes = (pages.words @ ads_by_word).toarray(), (pages.classes @ ads_by_class).toarray()
    scores = evidence(bow, classes, meaning, *formula(settings))
    if eligible is not None:
        scores = np.where(eligible, scores, -1)
    order = np.argsort(-scores, axis=1, kind="stable")[:, :count]
    return np.where(np.take_along_axis(scores, order, axis=1) >= 0, order, -1)
