"""From text to the two vectors that the classifier reads: TF-IDF, and the embedding less what all text shares."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy import sparse

from matching.content.builtin_classifier import builtin_classifier
from matching.content.embeddings import MULTILINGUAL, embed, is_multilingual
from matching.content.languages import ENGLISH, NO_LANGUAGE, likely_language, stop_words_of
from matching.content.settings import AUTO, ContentSettings
from matching.content.taxonomy import Taxonomy, builtin_taxonomy
from matching.content.training import Corpus
from matching.content.vectors import centred
from matching.content.words import Texts, Vocabulary, batches, cut, fit_vocabulary, word_uses
from matching.errors import InputError

_PROBE = "golf lessons and bread recipes"  # stored runs hold its embedding, so it must never change
_SAME_MODEL = 0.99


class Features(NamedTuple):
    texts: Texts
    tfidf: sparse.csr_array
    meaning: np.ndarray
    enough_text: np.ndarray
    """Two words, or one that a label or a category uses."""


@dataclass(frozen=True, eq=False)
class TextReader:
    embedding: str
    language: str
    """What the text seems to be in. The vocabulary's is what it is read as."""
    stop_words: frozenset[str]
    vocabulary: Vocabulary
    origin: np.ndarray
    """The embedding of no category in particular."""
    probe: np.ndarray
    """The embedding of a fixed text, which tells whether the name still stands for the same model."""

    @property
    def understands(self) -> bool:
        """Whether the embedding knows the text's language."""
        return _understands(self.embedding, self.language)

    def read(self, whole: pl.Series) -> Features:
        texts, meaning = self.meaning_of(whole)
        tfidf = self.vocabulary.tfidf(texts)
        distinct = np.diff(texts.bags.indptr)
        is_matched = self.vocabulary.is_matched
        enough = (distinct > 1) | ((distinct == 1) & (tfidf[:, : len(is_matched)] @ is_matched > 0))
        return Features(texts, tfidf, meaning, enough)

    def meaning_of(self, whole: pl.Series) -> tuple[Texts, np.ndarray]:
        if not self._has_same_embedding:
            raise InputError(
                f"The embedding {self.embedding} is not the one that the run was made with, so new text cannot be "
                "compared with its ads. Restore that model, or run admatch again."
            )
        texts = cut(whole, self.stop_words)
        return texts, centred(embed(self.embedding, texts), self.origin)

    def notes(self, asked_for: str) -> list[str]:
        """What to tell a user who passed this --language."""
        notes = []
        seems = "another language" if self.language == NO_LANGUAGE else self.language.title()
        if asked_for == AUTO and self.language != ENGLISH:
            notes.append(f"The text seems to be in {seems}, and is not read as English. --language overrides this.")
        elif asked_for not in (AUTO, NO_LANGUAGE, self.language):
            notes.append(f"The text seems to be in {seems}, not {asked_for.title()}. Leave out --language.")
        if not self.understands:
            notes.append(
                "The embedding and the built-in keywords are English, so this text is matched mostly by its words, and "
                f"its built-in categories are unreliable. Pass --embedding {MULTILINGUAL}."
            )
        return notes

    @cached_property
    def _has_same_embedding(self) -> bool:
        now = _probe(self.embedding)
        return now.shape == self.probe.shape and bool(now @ self.probe > _SAME_MODEL)


def fit_reader(
    rows: pl.DataFrame, ads: pl.Series, taxonomy: Taxonomy, settings: ContentSettings
) -> tuple[TextReader, Corpus]:
    """The reader, and the corpus of these rows as it reads them. The ads' texts only add columns to the vocabulary."""
    builtin, keywords = builtin_classifier(settings.embedding), pl.Series(builtin_taxonomy().texts)
    kinds = {kind: rows.filter(kind=kind)["text"] for kind in ("seed", "label", "page")}
    parts = {kind: [cut(texts[some]) for some in batches(texts)] for kind, texts in kinds.items()}
    expected = ENGLISH if settings.language in (AUTO, NO_LANGUAGE) else settings.language
    language = likely_language(word_uses(parts["label"] + parts["page"]), expected)
    read_as = language if settings.language == AUTO else settings.language
    stop_words = stop_words_for(read_as, taxonomy)
    parts = {kind: [replace(texts, stop_words=stop_words) for texts in part] for kind, part in parts.items()}

    of_ads = [cut(ads[some], stop_words) for some in batches(ads)]
    seeds = [*parts["seed"], cut(keywords.filter(~keywords.is_in(kinds["seed"].implode())), stop_words)]
    vocabulary = fit_vocabulary(parts["page"], parts["label"], seeds, of_ads, read_as)
    in_order: list[Texts] = [texts for part in parts.values() for texts in part]
    words = sparse.vstack([vocabulary.vectors(vocabulary.tfidf(texts)) for texts in in_order])
    meaning = np.concatenate([embed(settings.embedding, texts) for texts in in_order])

    # A fixed origin keeps the subject of a site that has only one. But to an English model, all German is one subject.
    origin = builtin.origin
    if not _understands(settings.embedding, language):
        real = (rows["kind"] != "seed").to_numpy()
        origin = meaning[real].sum(axis=0) / (real.sum() + 1)
    is_builtin = rows["text"].is_in(keywords.implode()).to_numpy()
    meaning = centred(meaning, np.where(is_builtin[:, None], builtin.origin, origin))
    batch_meanings = np.split(meaning, np.cumsum([len(texts) for texts in in_order[:-1]]))
    by_builtin = sparse.vstack(list(map(builtin.probabilities, in_order, batch_meanings)))
    reader = TextReader(settings.embedding, language, stop_words, vocabulary, origin, _probe(settings.embedding))
    return reader, Corpus(rows.with_row_index("row"), words, meaning, by_builtin)


def stop_words_for(language: str, taxonomy: Taxonomy) -> frozenset[str]:
    """The English list holds "computer", "home" and "novel", which name categories, and so are taken off it."""
    named = builtin_taxonomy().categories + taxonomy.categories if language == ENGLISH else ()
    return stop_words_of(language) - {word.lower() for each in named for word in (each.name, *each.keywords)}


def _understands(embedding: str, language: str) -> bool:
    return language == ENGLISH or is_multilingual(embedding)


def _probe(embedding: str) -> np.ndarray:
    return embed(embedding, cut(pl.Series([_PROBE])))[0]
