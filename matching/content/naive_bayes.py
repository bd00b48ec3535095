"""Naive Bayes over two kinds of evidence: a text's words, and its embedding.

    log P(c | text) = log P(c) + Σ tfidf(w) · log P(w | c) / P(w) + κ · cos(embedding, centre of c) + constant

The words are multinomial, with TF-IDF of unit length for counts, which keeps a long text from being sure of itself
(Rennie et al., "Tackling the Poor Assumptions of Naive Bayes Text Classifiers", 2003). The embedding is von
Mises-Fisher, the Gaussian of unit vectors.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from matching.content.vectors import blocks, dense_product, largest, unit
from matching.storage.stored_fields import added

WORD_WEIGHT = 2.5
CONCENTRATION = 10.0
SMOOTHING = 600.0  # how much average text each category is taken to have seen
PRIOR_WEIGHT = 0.5
LIKELIEST = 12  # the other categories count as 0
SCORES_AT_ONCE = 1 << 18


@dataclass(frozen=True, eq=False)
class NaiveBayes:
    log_prior: np.ndarray
    seen_word: sparse.csr_array
    """Terms × categories: what a term adds to `any_word` in a category that has seen it."""
    any_word: np.ndarray
    centres: np.ndarray
    sharpness: float = added(1.0)
    """What the scores are multiplied by, so that the probabilities are calibrated."""

    def probabilities(self, words: sparse.csr_array, meaning: np.ndarray) -> sparse.csr_array:
        """Texts × categories. A text that says nothing gets none."""
        parts = blocks(len(meaning), SCORES_AT_ONCE // len(self.log_prior))
        return sparse.vstack([self._probabilities(words[rows], meaning[rows]) for rows in parts])

    def _probabilities(self, words: sparse.csr_array, meaning: np.ndarray) -> sparse.csr_array:
        from_words = dense_product(words, self.seen_word) + np.outer(words.sum(axis=1), self.any_word)
        scores = self.log_prior + WORD_WEIGHT * from_words + CONCENTRATION * (meaning @ self.centres.T)
        return likeliest(self.sharpness * scores, meaning)


def likeliest(scores: np.ndarray, meaning: np.ndarray) -> sparse.csr_array:
    """The largest probabilities, from their logs but for a constant. A text with no `meaning` gets none."""
    odds = np.exp(scores - scores.max(axis=1, keepdims=True))
    return largest(odds / odds.sum(axis=1, keepdims=True) * meaning.any(axis=1, keepdims=True), LIKELIEST)


def train(
    words: sparse.csr_array, meaning: np.ndarray, weights: sparse.csr_array, head_start: np.ndarray
) -> NaiveBayes:
    """`weights` is texts × categories: how much each text counts as an example. `head_start` adds to log P(c).

    P(w | c) = (count(w, c) + μ · P(w)) / (count(c) + μ), so a category with few examples says little either way.
    """
    usual = words.sum(axis=0) / max(words.sum(), 1)
    counts = (words.T @ weights).tocoo()
    lifts = np.log1p(counts.data / (SMOOTHING * usual[counts.row])).astype(np.float32)
    # With wider indices than the texts', SciPy would convert at every product.
    cells = counts.row.astype(np.int32), counts.col.astype(np.int32)
    examples = weights.sum(axis=0)
    log_prior = PRIOR_WEIGHT * np.log1p(examples) + head_start
    return NaiveBayes(
        log_prior=np.where(examples > 0, log_prior, -np.inf),
        seen_word=sparse.csr_array((lifts, cells), counts.shape),
        any_word=-np.log1p(counts.sum(axis=0) / SMOOTHING),
        centres=unit(weights.T @ meaning),
    )
