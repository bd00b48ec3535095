"""Lets a page borrow from the pages like it, and from its site.

One text's embedding is a noisy reading of its topic, and its neighbours' noise is mostly not the same. Pages borrow
from a fixed sample of pages, so the time is linear and a row does not depend on its batch.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from matching.content.taxonomy import Taxonomy
from matching.content.vectors import blocks, centred, dense_product, largest, sparse_largest, unit

NEIGHBOURS = 15
WORD_LIKENESS = 2.5  # the weight of shared words, beside the embedding's 1, in finding neighbours
TELLING_WORDS = 48  # of each sampled text; this bounds the search however long the texts are
TOPIC_PULL = 2.0
STYLE_EVIDENCE = 20  # with this many texts, half of their common style is removed
_ONE_SUBJECT = 0.3, 0.5  # the share of one top category from which a site begins to have one subject, and wholly has
_SITE_CATEGORIES, _SITE_EVIDENCE = 6, 10
_NEGLIGIBLE = 0.005
_ROWS_AT_ONCE = 250
_NEAR_COPY = 1.0  # a text as alike as this has the same noise
_SAME_TEMPLATE = 0.5  # one this much more alike in wording than in topic only shares a formula: "News from our … desk"


@dataclass(frozen=True, eq=False)
class Reading:
    """Texts, each read alone."""

    words: sparse.csr_array
    meaning: np.ndarray
    probabilities: sparse.csr_array
    topic: np.ndarray
    """The centres of the text's categories, weighted by their probabilities."""


def reading_of(
    words: sparse.csr_array, meaning: np.ndarray, probabilities: sparse.csr_array, centres: np.ndarray
) -> Reading:
    return Reading(words, meaning, probabilities, (probabilities @ centres).astype(np.float32))


class Averaged(NamedTuple):
    meaning: np.ndarray
    probabilities: sparse.csr_array
    of_neighbours: sparse.csr_array
    """The weighted sum of the neighbours' probabilities."""


@dataclass(frozen=True, eq=False)
class Neighbourhood:
    style: np.ndarray
    """What the sample's embeddings share apart from their topics, such as the voice of a forum."""
    meaning: np.ndarray
    by_word: sparse.csr_array
    topical: np.ndarray
    probabilities: sparse.csr_array

    def averaged(self, reading: Reading) -> Averaged:
        """Each text's meaning and probabilities, averaged with its neighbours' by the square of their likeness."""
        meaning, topical = _without_style(reading, self.style)
        parts = blocks(len(meaning), _ROWS_AT_ONCE)
        nearest = [self._nearest(reading.words[rows], meaning[rows], topical[rows]) for rows in parts]
        weights = sparse.vstack(nearest).power(2)
        shares = sparse.diags_array(1 / (1 + weights.sum(axis=1)))
        of_neighbours = weights @ self.probabilities
        probabilities = shares @ (reading.probabilities + of_neighbours)
        return Averaged(unit(topical + weights @ self.topical), probabilities, of_neighbours)

    def filled_up(self, probabilities: sparse.csr_array, taxonomy: Taxonomy) -> sparse.csr_array:
        """On a site with one subject, a page is on that subject as far as its own text leaves the matter open."""
        usual = self.probabilities.sum(axis=0) / (self.probabilities.shape[0] + _SITE_EVIDENCE)
        by_top = np.bincount(taxonomy.tops, usual)
        oneness = np.interp(by_top.max(), _ONE_SUBJECT, (0, 1))
        subject = largest((usual * (np.asarray(taxonomy.tops) == by_top.argmax()))[None], _SITE_CATEGORIES)
        left_open = oneness * (1 - probabilities.sum(axis=1)).clip(0) * (probabilities.sum(axis=1) > 0)
        filled = probabilities + sparse.csr_array(left_open[:, None]) @ (subject / max(subject.sum(), 1e-9))
        filled.data[filled.data < _NEGLIGIBLE] = 0  # each entry costs the ranking a pass over the ads that suit it
        return filled

    def _nearest(self, words: sparse.csr_array, meaning: np.ndarray, topical: np.ndarray) -> sparse.csr_array:
        likeness = dense_product(WORD_LIKENESS * words, self.by_word)
        likeness += meaning @ self.meaning.T
        likeness[likeness > _NEAR_COPY] = 0
        nearest = largest(likeness, NEIGHBOURS).tocoo()
        in_topic = np.einsum("ij,ij->i", topical[nearest.row], self.topical[nearest.col])
        nearest.data[nearest.data - in_topic > _SAME_TEMPLATE] = 0
        return nearest.tocsr()


def fit_neighbourhood(sample: Reading) -> Neighbourhood:
    # The plain mean would also remove the topic of a site that has only one.
    directions = unit(sample.topic)
    off_topic = sample.meaning - directions * (sample.meaning * directions).sum(axis=1, keepdims=True)
    style = off_topic.sum(axis=0) / (len(off_topic) + STYLE_EVIDENCE)
    meaning, topical = _without_style(sample, style)
    by_word = sparse_largest(sample.words, TELLING_WORDS).T.tocsr()
    return Neighbourhood(style, meaning, by_word, topical, sample.probabilities)


def _without_style(reading: Reading, style: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The embedding, and the same drawn towards its categories."""
    meaning = centred(reading.meaning, style)
    return meaning, unit(meaning + TOPIC_PULL * reading.topic)
