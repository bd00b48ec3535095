"""Relevance from the three cosines: of words, of categories and of meaning.

    paper:    relevance = α·sim_bow + β·sim_class                     (its section 5)
    default:  evidence  = 0.3·sim_class + 0.7·sim_meaning + (sim_bow / 0.105)⁴
              relevance = evidence / (evidence + chance)

By default an ad is relevant if it is on the page's topic or on its very subject. The fourth power lets a strong match
of words outweigh the topic, while a word shared by accident adds next to nothing.
"""

from typing import Any

import numpy as np
import polars as pl

from matching.content.vectors import Descriptions, blocks
from matching.ranking.relevance_settings import RelevanceSettings

# float32 throughout, so that NumPy and the compiled scan give the same bits.
_CLASS_WEIGHT, _MEANING_WEIGHT = np.float32(0.3), np.float32(0.7)
_PER_STRONG_MATCH = np.float32(1 / 0.105)
_PAIRS_AT_ONCE = 1 << 11


def evidence(bow: Any, classes: Any, meaning: Any, paper: bool, alpha: np.float32, beta: np.float32) -> Any:
    """What relevance rises with, from three numbers or three arrays. It is never negative."""
    if paper:
        return alpha * bow + beta * classes
    subject = _PER_STRONG_MATCH * bow
    square = subject * subject
    return _CLASS_WEIGHT * classes + _MEANING_WEIGHT * np.maximum(meaning, np.float32(0)) + square * square


def formula(settings: RelevanceSettings) -> tuple[bool, np.float32, np.float32]:
    """The last three arguments of `evidence`."""
    return settings.scoring == "paper", np.float32(settings.alpha), np.float32(settings.beta)


def pair_relevance(
    pages: Descriptions, ads: Descriptions, page_rows: Any, ad_rows: Any, settings: RelevanceSettings
) -> pl.DataFrame:
    """(page_row, ad_row, relevance, sim_bow, sim_class, sim_meaning) for each named pair, whatever the floor."""
    page_rows, ad_rows = np.asarray(page_rows, np.int64), np.asarray(ad_rows, np.int64)
    cosines = np.empty((3, len(page_rows)), np.float32)
    for part in blocks(len(page_rows), _PAIRS_AT_ONCE):
        page, ad = page_rows[part], ad_rows[part]
        cosines[0, part] = pages.words[page].multiply(ads.words[ad]).sum(axis=1)
        cosines[1, part] = pages.classes[page].multiply(ads.classes[ad]).sum(axis=1)
        cosines[2, part] = np.einsum("ij,ij->i", pages.meaning[page], ads.meaning[ad])
    bow, classes, meaning = cosines.clip(-1, 1)  # a rounded vector can be a hair longer than 1
    relevance = evidence(bow, classes, meaning, *formula(settings)).astype(float)
    if settings.scoring == "default":
        relevance /= relevance + ads.chance
    scores = {"relevance": relevance, "sim_bow": bow, "sim_class": classes, "sim_meaning": meaning}
    return pl.DataFrame({"page_row": page_rows, "ad_row": ad_rows, **scores}).cast({pl.Float32: pl.Float64})
