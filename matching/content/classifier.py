"""A run's classifier: the built-in one, one learnt from what the user gave, or the two together."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from matching.content.builtin_classifier import BuiltinClassifier
from matching.content.naive_bayes import LIKELIEST, NaiveBayes
from matching.content.paper_classifier import PaperClassifier
from matching.content.taxonomy import Taxonomy
from matching.content.vectors import sparse_largest
from matching.storage.stored_fields import added

FEW_CATEGORIES = 100
STRAY = 0.2  # the neighbours that every top category is taken to have, so that a page may differ from its site


@dataclass(frozen=True, eq=False)
class Classifier:
    builtin: BuiltinClassifier | None
    """None in a run of format 1, whose probabilities are not calibrated."""
    learnt: NaiveBayes | None
    """None if the user gave nothing to learn from."""
    is_taught: np.ndarray
    """For each category, whether `learnt` decides it. If any is not, the first categories are the built-in ones."""
    paper: PaperClassifier | None = added(None)
    """If the user asked for it, it gives the categories, and the others only help with the meaning."""

    @property
    def uses_builtin(self) -> bool:
        return not self.is_taught.all()

    @cached_property
    def centres(self) -> np.ndarray:
        """Categories × embedding."""
        if self.learnt:
            return self.learnt.centres
        assert self.builtin
        return np.pad(self.builtin.centres, [(0, len(self.is_taught) - len(self.builtin.centres)), (0, 0)])

    def probabilities(
        self, words: sparse.csr_array, meaning: np.ndarray, by_builtin: sparse.csr_array | None
    ) -> sparse.csr_array:
        """Texts × categories. The built-in classifier's answer shares out what the taught categories leave."""
        if by_builtin is None or not self.uses_builtin:
            assert self.learnt
            return self.learnt.probabilities(words, meaning)
        shape = len(meaning), len(self.is_taught)
        by_builtin = sparse.csr_array((by_builtin.data, by_builtin.indices, by_builtin.indptr), shape)
        if not self.learnt:
            return by_builtin
        taught = self.learnt.probabilities(words, meaning) @ sparse.diags_array(self.is_taught * 1.0)
        return sparse_largest(taught + sparse.diags_array((1 - taught.sum(axis=1)).clip(0)) @ by_builtin, LIKELIEST)

    def tempered(self, probabilities: sparse.csr_array) -> sparse.csr_array:
        """As they are published. A few categories of the user's cannot say "none of these", and would be too sure."""
        is_too_sure = self.builtin and not self.paper and not self.uses_builtin and len(self.is_taught) < FEW_CATEGORIES
        return softened(probabilities) if is_too_sure else probabilities


def softened(probabilities: sparse.csr_array) -> sparse.csr_array:
    """More evenly spread, with the same sums. An ad may suit what a page is partly about, as well as its category."""
    return _with_sums(probabilities.sqrt(), probabilities.sum(axis=1))


def among_neighbours(own: sparse.csr_array, of_neighbours: sparse.csr_array, taxonomy: Taxonomy) -> sparse.csr_array:
    """Bayes' rule, with a prior for the top categories from the weighted sum of the neighbours' probabilities.

    Similar pages mostly share a top category. Which category below it is a page's own matter.
    """
    tops, top_of = np.unique(taxonomy.tops, return_inverse=True)
    prior = STRAY + (of_neighbours @ sparse.eye_array(len(tops), format="csr")[top_of]).toarray()
    weighed = own.tocoo(copy=True)
    weighed.data = weighed.data * prior[weighed.row, top_of[weighed.col]]
    return _with_sums(weighed.tocsr(), own.sum(axis=1))


def _with_sums(rows: sparse.csr_array, sums: np.ndarray) -> sparse.csr_array:
    return (sparse.diags_array(sums / rows.sum(axis=1).clip(1e-30)) @ rows).sorted_indices()
