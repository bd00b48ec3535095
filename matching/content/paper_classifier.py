"""The paper's own classifier (its section 6): multinomial Naive Bayes on the counts of stemmed words, and no more."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property
from typing import TYPE_CHECKING

import numpy as np
import polars as pl
from scipy import sparse

from matching.content.languages import ENGLISH
from matching.content.naive_bayes import LIKELIEST
from matching.content.vectors import largest
from matching.content.words import MAX_CHARACTERS

if TYPE_CHECKING:  # NLTK and scikit-learn take seconds to import, and only this classifier needs them
    from sklearn.naive_bayes import MultinomialNB


@dataclass(frozen=True, eq=False)
class PaperClassifier:
    """It is saved as its counts, from which scikit-learn's model is made again."""

    language: str
    stop_words: frozenset[str]
    stems: list[str]
    counts: sparse.csr_array
    """Categories × stems."""
    examples: np.ndarray
    """How many texts each category has. One with none is never an answer."""

    def probabilities(self, texts: pl.Series) -> sparse.csr_array:
        """Texts × categories. A text with no known word gets none."""
        found = np.zeros((len(texts), len(self.examples)))
        if len(texts) and self.stems:
            counts = _counts(texts, self.language, self.stop_words, self.stems)[0]
            found[:, self._model.classes_] = self._model.predict_proba(counts) * (counts.sum(axis=1) > 0)[:, None]
        return largest(found, LIKELIEST)

    @cached_property
    def _model(self) -> "MultinomialNB":
        from sklearn.naive_bayes import MultinomialNB

        places = np.flatnonzero(self.examples)
        prior = self.examples[places] / self.examples.sum()
        model = MultinomialNB(class_prior=prior)
        # One row for each category is right here, though `fit` would warn that it looks like a regression.
        return model.partial_fit(self.counts[places], places, classes=places)


def fit_paper_classifier(
    rows: pl.DataFrame, categories: int, language: str, stop_words: frozenset[str]
) -> PaperClassifier:
    """From a corpus's labels. A category that has none learns from its keywords, as one text."""
    labels, seeds = rows.filter(kind="label"), rows.filter(kind="seed")
    seeds = seeds.join(labels, on="place", how="anti", maintain_order="left")
    taught = pl.concat([labels, seeds.with_columns(weight=1 / pl.len().over("place"))])
    counts, stems = _counts(taught["text"], language, stop_words, None)
    weights = sparse.csr_array((taught["weight"], (taught["place"], np.arange(len(taught)))), (categories, len(taught)))
    return PaperClassifier(language, stop_words, stems, weights @ counts, weights.sum(axis=1))


def _counts(
    texts: pl.Series, language: str, stop_words: frozenset[str], stems: list[str] | None
) -> tuple[sparse.csr_array, list[str]]:
    """Texts × stems, and the stems: those given, or all that the texts have."""
    from nltk.tokenize import wordpunct_tokenize
    from sklearn.feature_extraction.text import CountVectorizer

    stem = _stemmer(language)

    def stems_in(text: str) -> list[str]:
        words = wordpunct_tokenize(text[:MAX_CHARACTERS].lower())
        return [stem(word) for word in words if word.isalpha() and word not in stop_words]

    stemmed = [stems_in(text) for text in texts]
    stems = stems or sorted({each for text in stemmed for each in text})
    if not stems:
        return sparse.csr_array((len(texts), 0)), []
    return sparse.csr_array(CountVectorizer(analyzer=list, vocabulary=stems).transform(stemmed)), stems


def _stemmer(language: str) -> Callable[[str], str]:
    """Neither of these needs any of NLTK's downloads."""
    from nltk.stem import PorterStemmer, SnowballStemmer

    if language == ENGLISH:
        return cache(PorterStemmer().stem)
    return cache(SnowballStemmer(language).stem) if language in SnowballStemmer.languages else str
