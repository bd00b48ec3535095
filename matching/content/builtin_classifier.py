"""Naive Bayes for the built-in categories, fitted beforehand by `training/categories/fit.py`.

Its words, their weights and its centres are its own, so no page, label or ad of a run changes what it says of a text.
"""

from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np
import polars as pl
from scipy import sparse

from matching.content.embeddings import embed
from matching.content.languages import ENGLISH
from matching.content.naive_bayes import SCORES_AT_ONCE, likeliest
from matching.content.settings import WORDLLAMA
from matching.content.taxonomy import Taxonomy, builtin_taxonomy
from matching.content.vectors import blocks, centred, dense_product, unit
from matching.content.words import Texts, cut
from matching.storage.archive import ArchiveFormat
from matching.storage.files import LOCAL

FILE = Path(__file__).parent / "data" / "categories.zip"
OPENING_WORDS, OPENING_WEIGHT = 40, 1.0  # a title and a first sentence say most, so their words count once more
LEAST_LENGTH = 4.0  # of a vector of words, so that a word or two are weak evidence
UNKNOWN_WEIGHT = 1.0  # what a word that no category has adds to that length
FROM_PARENT, FROM_CHILDREN = 0.2, 0.1


@dataclass(frozen=True, eq=False)
class BuiltinClassifier:
    """score(c | text) = log_prior[c] + Σ tfidf(w) · lifts[w, c] + concentration · cos(embedding, centres[c])"""

    paths: pl.Series
    stems: pl.Series
    idf: np.ndarray
    lifts: sparse.csr_array
    """Stems × categories: how much likelier a category is to use the word than one that it has never seen, in logs."""
    log_prior: np.ndarray
    origin: np.ndarray
    """The embedding of no category in particular."""
    centres: np.ndarray
    concentration: float
    word_weight: float

    def probabilities(self, texts: Texts, meaning: np.ndarray) -> sparse.csr_array:
        """Texts × categories. `meaning` is their embedding, less the origin."""
        words, parts = self.words(texts), blocks(len(texts), SCORES_AT_ONCE // len(self.paths))
        return sparse.vstack([likeliest(self.scores(words[rows], meaning[rows]), meaning[rows]) for rows in parts])

    def scores(self, words: sparse.csr_array, meaning: np.ndarray) -> np.ndarray:
        scores = dense_product(self.word_weight * words, self.lifts)
        scores += self.concentration * (meaning @ self.centres.T)
        scores += self.log_prior
        return scores

    def words(self, texts: Texts) -> sparse.csr_array:
        """Sublinear TF-IDF of at most unit length."""
        columns = texts.stem_places(ENGLISH, self.stems)
        known = np.flatnonzero(columns >= 0)
        counts = texts.bags.copy()
        counts.data = 1 + np.log(counts.data)
        counts = counts + OPENING_WEIGHT * texts.openings(OPENING_WORDS).sign()
        idf = np.where(columns >= 0, self.idf[columns], UNKNOWN_WEIGHT).astype(np.float32)
        counts.data *= idf[counts.indices]
        counts.data /= np.repeat(np.sqrt(counts.power(2).sum(axis=1) + LEAST_LENGTH**2), np.diff(counts.indptr))
        cells = known.astype(np.int32), columns[known].astype(np.int32)
        as_stems = sparse.csr_array((np.ones(len(known), np.float32), cells), (len(columns), len(self.stems)))
        return (counts @ as_stems).sorted_indices()


FORMAT = ArchiveFormat(BuiltinClassifier, 2, "Install admatch again.")


@cache
def builtin_classifier(embedding: str) -> BuiltinClassifier:
    """For another embedding than WordLlama, the centres are those of the categories' keywords."""
    shipped = FORMAT.read(LOCAL, str(FILE))
    if embedding.lower() == WORDLLAMA:
        return shipped
    taxonomy = builtin_taxonomy()
    keywords = embed(embedding, cut(pl.Series(taxonomy.texts)))
    origin = keywords.mean(axis=0)
    return replace(shipped, origin=origin, centres=unit(with_relatives(centred(keywords, origin), taxonomy)))


def with_relatives(vectors: np.ndarray, taxonomy: Taxonomy) -> np.ndarray:
    """Each category's unit vector, drawn towards its parent's branch and its own: a page on golf is on sport too."""
    branches = taxonomy.lineages.T @ vectors
    branches /= np.linalg.norm(branches, axis=1, keepdims=True)
    parents = [place if parent is None else parent for place, parent in enumerate(taxonomy.parents)]
    return vectors + FROM_PARENT * branches[parents] + FROM_CHILDREN * branches
