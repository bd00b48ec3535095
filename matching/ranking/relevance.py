"""A pair's relevance, from its cosines of words, categories and meaning, and from how well the page suits the product.

    paper:    relevance = α·sim_bow + β·sim_class                     (its section 5)
    default:  evidence  = 2·sim_class + 8·sim_meaning + 6·sim_product + (sim_bow / 0.055)⁴
              relevance = evidence³ / (evidence³ + 5³)

By default an ad is relevant if it is in the page's field or on its very subject. The fourth power lets a strong match
of words outweigh the field, while a word shared by accident adds next to nothing. No term depends on any other ad.
"""

from typing import Any, NamedTuple

import numpy as np
import polars as pl
from scipy import sparse

from matching.content.vectors import Descriptions, blocks
from matching.ranking.relevance_settings import RelevanceSettings

SIMILARITIES = ("sim_bow", "sim_class", "sim_meaning", "sim_product")
EVEN_EVIDENCE = 5.0  # as many such pairs are accepted as refused
STEEPNESS = 3.0
_PAIRS_AT_ONCE = 1 << 11


class EvidenceWeights(NamedTuple):
    """All float32, so that NumPy and the compiled scan give the same bits."""

    words: np.float32
    classes: np.float32
    meaning: np.float32
    product: np.float32
    strong_words: np.float32
    """Inside the fourth power."""


def weights_for(ads: Descriptions, settings: RelevanceSettings) -> EvidenceWeights:
    if settings.scoring == "paper":
        weights = settings.alpha, settings.beta, 0.0, 0.0, 0.0
    elif ads.chance is not None:
        weights = 0.0, 0.3, 0.7, 0.0, 1 / 0.105
    else:
        weights = 0.0, 2.0, 8.0, 6.0, 1 / 0.055
    return EvidenceWeights(*map(np.float32, weights))


def evidence(bow: Any, classes: Any, meaning: Any, product: Any, weights: EvidenceWeights) -> Any:
    """What relevance rises with, from four numbers or four arrays. It is never negative."""
    subject = weights.strong_words * bow
    square = subject * subject
    field = weights.classes * classes + weights.meaning * np.maximum(meaning, np.float32(0)) + weights.product * product
    return weights.words * bow + field + square * square


def pair_relevance(
    pages: Descriptions, ads: Descriptions, page_rows: Any, ad_rows: Any, settings: RelevanceSettings
) -> pl.DataFrame:
    """(page_row, ad_row, relevance) and the `SIMILARITIES` for each named pair, whatever the floor."""
    page_rows, ad_rows = np.asarray(page_rows, np.int64), np.asarray(ad_rows, np.int64)
    similarities = np.empty((len(SIMILARITIES), len(page_rows)), np.float32)
    page_suits, ad_suits = suits_of(pages, ads)
    for part in blocks(len(page_rows), _PAIRS_AT_ONCE):
        page, ad = page_rows[part], ad_rows[part]
        similarities[0, part] = pages.words[page].multiply(ads.words[ad]).sum(axis=1)
        similarities[1, part] = pages.classes[page].multiply(ads.classes[ad]).sum(axis=1)
        similarities[2, part] = np.einsum("ij,ij->i", pages.meaning[page], ads.meaning[ad])
        similarities[3, part] = page_suits[page].multiply(ad_suits[ad]).sum(axis=1)
    bow, classes, meaning, product = similarities
    relevance = evidence(bow, classes, meaning, product, weights_for(ads, settings)).astype(float)
    if settings.scoring == "default":
        odds = relevance / ads.chance if ads.chance else (relevance / EVEN_EVIDENCE) ** STEEPNESS
        relevance = odds / (1 + odds)
    scores = {
        "relevance": relevance,
        **dict(zip(SIMILARITIES, similarities.clip(-1, 1), strict=True)),
    }  # rounding can pass 1
    return pl.DataFrame({"page_row": page_rows, "ad_row": ad_rows, **scores}).cast({pl.Float32: pl.Float64})


def suits_of(pages: Descriptions, ads: Descriptions) -> tuple[sparse.csr_array, sparse.csr_array]:
    """The two sides of sim_product. The ads of a format-1 run have no products, so it is 0 there."""
    if pages.suits is None or ads.suits is None:
        return sparse.csr_array((len(pages), 1), dtype=np.float32), sparse.csr_array((len(ads), 1), dtype=np.float32)
    return pages.suits, ads.suits
