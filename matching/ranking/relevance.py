"""A pair's relevance, from its cosines of words, categories and meaning, and from how well the page suits the product.

    paper:    relevance = α·sim_bow + β·sim_class                     (its section 5)
    default:  evidence  = 2·sim_class + 8·sim_meaning + 4.5·sim_product + (sim_meaning + 0.01)·(sim_bow / 0.032)⁶
              relevance = 0.9·x⁴ / (1 + x⁴) + 0.1·x / (1 + x), where x = evidence / 5.7

By default an ad is relevant if it is in the page's field or on its very subject. The sixth power lets a strong match
of words outweigh the field, while a word shared by accident, or in another sense, adds next to nothing.
No term depends on any other ad.
"""

from typing import Any, NamedTuple

import numpy as np
import polars as pl
from scipy import sparse

from matching.content.vectors import Descriptions, blocks
from matching.ranking.settings import RelevanceSettings

SIMILARITIES = ("sim_bow", "sim_class", "sim_meaning", "sim_product")
EVEN_EVIDENCE = 5.7  # as many such pairs are accepted as refused
_LEAST_MEANING = np.float32(0.01)
_PAIRS_AT_ONCE = 1 << 11


class EvidenceWeights(NamedTuple):
    """All float32, so that NumPy and the compiled scan give the same bits."""

    words: np.float32
    classes: np.float32
    meaning: np.float32
    product: np.float32
    strong_words: np.float32
    """What sim_bow is multiplied by before it is raised to a power."""
    sixth_power: np.float32
    fourth_power: np.float32
    """Only in the formula of format-1 runs."""


def weights_for(ads: Descriptions, settings: RelevanceSettings) -> EvidenceWeights:
    if settings.scoring == "paper":
        weights = settings.alpha, settings.beta, 0.0, 0.0, 0.0, 0.0, 0.0
    elif ads.chance is not None:
        weights = 0.0, 0.3, 0.7, 0.0, 1 / 0.105, 0.0, 1.0
    else:
        weights = 0.0, 2.0, 8.0, 4.5, 1 / 0.032, 1.0, 0.0
    return EvidenceWeights(*map(np.float32, weights))


def evidence(bow: Any, classes: Any, meaning: Any, product: Any, weights: EvidenceWeights) -> Any:
    """What relevance rises with, from four numbers or four arrays. It is never negative."""
    strength, meaning = weights.strong_words * bow, np.maximum(meaning, np.float32(0))
    square = strength * strength
    field = weights.classes * classes + weights.meaning * meaning + weights.product * product
    subject = square * square * (weights.sixth_power * square * (meaning + _LEAST_MEANING) + weights.fourth_power)
    return weights.words * bow + field + subject


def acceptance(evidence: np.ndarray) -> np.ndarray:
    """About the chance that a person would accept the pair. The slow second term keeps the strongest pairs apart."""
    ratio = evidence / EVEN_EVIDENCE
    return 0.9 * ratio**4 / (1 + ratio**4) + 0.1 * ratio / (1 + ratio)


def least_evidence(relevance: np.ndarray) -> np.ndarray:
    """Just under the evidence whose `acceptance` this is, for a relevance below 0.99."""
    steps = np.geomspace(0.01, 100, 4_000)
    return (np.interp(relevance, acceptance(steps), steps, left=0) * (1 - 1e-5)).astype(np.float32)


def pair_relevance(
    pages: Descriptions, ads: Descriptions, page_rows: Any, ad_rows: Any, settings: RelevanceSettings
) -> pl.DataFrame:
    """(page_row, ad_row, relevance) and the `SIMILARITIES` for each named pair, whatever the floor."""
    page_rows, ad_rows = np.asarray(page_rows, np.int64), np.asarray(ad_rows, np.int64)
    similarities = np.empty((3, len(page_rows)), np.float32)
    for part in blocks(len(page_rows), _PAIRS_AT_ONCE):
        for place, (of_pages, of_ads) in enumerate(sparse_sides(pages, ads)):
            similarities[place, part] = of_pages[page_rows[part]].multiply(of_ads[ad_rows[part]]).sum(axis=1)
    return relevance_from(similarities, pages, ads, page_rows, ad_rows, settings)


def relevance_from(
    of_sparse_sides: np.ndarray,
    pages: Descriptions,
    ads: Descriptions,
    page_rows: np.ndarray,
    ad_rows: np.ndarray,
    settings: RelevanceSettings,
) -> pl.DataFrame:
    """`pair_relevance`, where the products of the `sparse_sides` are known: one row of them for each."""
    (bow, classes, product), parts = of_sparse_sides, blocks(len(page_rows), _PAIRS_AT_ONCE)
    meaning = np.concatenate(
        [np.einsum("ij,ij->i", pages.meaning[page_rows[part]], ads.meaning[ad_rows[part]]) for part in parts]
    )
    similarities = np.array([bow, classes, meaning, product])
    relevance = evidence(bow, classes, meaning, product, weights_for(ads, settings)).astype(float)
    if settings.scoring == "default":
        relevance = relevance / (relevance + ads.chance) if ads.chance else acceptance(relevance)
    scores = {
        "relevance": relevance,
        **dict(zip(SIMILARITIES, similarities.clip(-1, 1), strict=True)),
    }  # rounding can pass 1
    return pl.DataFrame({"page_row": page_rows, "ad_row": ad_rows, **scores}).cast({pl.Float32: pl.Float64})


def sparse_sides(pages: Descriptions, ads: Descriptions) -> list[tuple[sparse.csr_array, sparse.csr_array]]:
    """The two sides of sim_bow, sim_class and sim_product. The ads of a format-1 run have no products."""
    sides = [(pages.words, ads.words), (pages.classes, ads.classes)]
    if pages.suits is None or ads.suits is None:
        return [*sides, tuple(sparse.csr_array((len(side), 1), dtype=np.float32) for side in (pages, ads))]
    return [*sides, (pages.suits, ads.suits)]
