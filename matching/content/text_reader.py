"""From text to the two vectors that the classifier reads: TF-IDF, and the embedding less what all text shares."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy import sparse

from matching.content.embeddings import MULTILINGUAL, embed
from matching.content.languages import LISTED, NO_LANGUAGE, stop_words_of
from matching.content.settings import WORDLLAMA, ContentSettings
from matching.content.taxonomy import Taxonomy, builtin_taxonomy
from matching.content.vectors import centred
from matching.content.words import Texts, Vocabulary, cut, fit_vocabulary

_ENGLISH = "english"
_UNKNOWN = "NAME"


@dataclass(frozen=True, eq=False)
class TextReader:
    embedding: str
    stop_words: frozenset[str]
    vocabulary: Vocabulary
    origin: np.ndarray
    """The embedding of no topic in particular."""
    notes: list[str]

    def read(self, whole: pl.Series) -> tuple[sparse.csr_array, np.ndarray, np.ndarray]:
        """TF-IDF, meaning, and whether there is enough text: two words, or one that an ad or a category uses."""
        texts = cut(whole, self.stop_words)
        tfidf = self.vocabulary.tfidf(texts)
        distinct = np.diff(texts.bags.indptr)
        is_matched = self.vocabulary.is_matched
        enough = (distinct > 1) | ((distinct == 1) & (tfidf[:, : len(is_matched)] @ is_matched > 0))
        return tfidf, centred(embed(self.embedding, texts), self.origin), enough


def fit_reader(
    corpus: pl.DataFrame, taxonomy: Taxonomy, settings: ContentSettings
) -> tuple[TextReader, sparse.csr_array, np.ndarray]:
    """The reader, and the words and meaning of the corpus, whose columns are text and kind (seed, label, page, ad).

    The seeds must include every built-in category's.
    """
    # The English stop list holds "computer", "home" and "novel", which name topics.
    topics = builtin_taxonomy().categories + taxonomy.categories if settings.language == _ENGLISH else ()
    stop_words = stop_words_of(settings.language) - {word.lower() for c in topics for word in (c.name, *c.keywords)}
    texts = cut(corpus["text"], stop_words)
    real, is_page = (corpus["kind"] != "seed").to_numpy(), (corpus["kind"] == "page").to_numpy()
    vocabulary = fit_vocabulary(texts, settings.language, real, matched=~is_page)
    meaning = embed(settings.embedding, texts)

    is_builtin = corpus["text"].is_in([category.text for category in builtin_taxonomy().categories]).to_numpy()
    language = _likely_language(texts, real, settings.language)
    # A fixed origin keeps the topic of a site that has only one. But to an English model, all German is one topic.
    origin = english = meaning[is_builtin].mean(axis=0)
    if language != _ENGLISH and "multilingual" not in settings.embedding.lower():
        origin = meaning[real].sum(axis=0) / (real.sum() + 1)
    meaning = centred(meaning, np.where(is_builtin[:, None], english, origin))
    reader = TextReader(settings.embedding, stop_words, vocabulary, origin, _notes(language, settings))
    return reader, vocabulary.vectors(vocabulary.tfidf(texts)), meaning


def _likely_language(texts: Texts, real: np.ndarray, given: str) -> str:
    """The language that the user gave, unless the stop words or the script clearly say another."""
    uses = np.bincount(texts.occurrences[real[texts.rows]], minlength=len(texts.words))
    shares = uses / max(uses.sum(), 1)
    given = _ENGLISH if given == NO_LANGUAGE else given
    if given not in LISTED:
        return given
    listed = {name: shares[texts.words.is_in(list(stop_words_of(name))).to_numpy()].sum() for name in sorted(LISTED)}
    best = max(listed, key=lambda name: listed[name])
    if uses.sum() >= 50 and listed[best] > max(0.2, 1.3 * listed[given]):
        return best
    other_script = shares[texts.words.str.contains(r"[\p{L}--\p{Latin}]").to_numpy()].sum() > 0.5
    return _UNKNOWN if given == _ENGLISH and other_script else given


def _notes(language: str, settings: ContentSettings) -> list[str]:
    notes = []
    if settings.language not in (language, NO_LANGUAGE):
        seems = "another language" if language == _UNKNOWN else language.title()
        notes.append(f"The text seems to be in {seems}, not {settings.language.title()}. Pass --language {language}.")
    if language != _ENGLISH and settings.embedding == WORDLLAMA:
        notes.append(
            "The default embedding and the built-in keywords are English, so this text is matched mostly by its words, "
            f"and its built-in categories are unreliable. Install admatch[onnx] and pass --embedding {MULTILINGUAL}."
        )
    return notes
