"""Text as words, and as TF-IDF vectors over terms: the words' stems, and pairs of adjacent stems."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl
import Stemmer
from scipy import sparse

from matching.content.languages import STEMMED
from matching.content.vectors import sparse_unit

MAX_CHARACTERS = 10_000  # about 1,600 words: a text has shown its subject by then
IDF_POWER = 1.5
STOP_WEIGHT = 0.7  # stop lists also hold words such as "interest" and "fire", so a stop word counts if it is rare
COMMON_STOP = 0.1  # and not at all if it is in this share of the texts
PAIR_WEIGHT = 0.5

_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}ー\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_WORD = rf"[{_UNSPACED}]+|[[\p{{L}}\p{{M}}\p{{N}}]--[{_UNSPACED}]]+"
_ADDRESS_OR_CONTRACTION = r"https?://\S+|n['’]t\b|['’](?:s|re|ve|ll|d|m)\b"
_SAYS_LITTLE = r"^(?:\p{N}+|\p{Latin}|.{41,})$"


@dataclass(frozen=True, eq=False)
class Texts:
    """Texts cut into words."""

    whole: pl.Series
    words: pl.Series
    """Distinct and sorted, so that a row's sums run in the same order in any batch."""
    is_stop: np.ndarray
    rows: np.ndarray
    """For each word as it occurs, its text."""
    occurrences: np.ndarray
    """And its place in `words`."""

    def __len__(self) -> int:
        return len(self.whole)

    @cached_property
    def bags(self) -> sparse.csr_array:
        """Texts × words: how often each occurs, stop words apart."""
        kept = ~self.is_stop[self.occurrences]
        return _counted(self.rows[kept], self.occurrences[kept], (len(self), len(self.words)))


def cut(texts: pl.Series, stop_words: frozenset[str]) -> Texts:
    """Words are in lower case. In a script without spaces, each two adjacent characters are a word."""
    texts = texts.fill_null("").str.slice(0, MAX_CHARACTERS)
    plain = texts.str.normalize("NFKC").str.to_lowercase().str.replace_all(_ADDRESS_OR_CONTRACTION, " ")
    found = plain.str.extract_all(_WORD).to_frame("word").with_row_index("row").explode("word").drop_nulls()
    if plain.str.contains(f"[{_UNSPACED}]").any():
        word = pl.col("word")
        unspaced = word.str.contains(f"^[{_UNSPACED}]")
        starts = pl.int_ranges(pl.when(unspaced).then(word.str.len_chars() - 1).otherwise(1).clip(1))
        found = found.with_columns(start=starts).explode("start")
        found = found.select("row", word=pl.when(unspaced).then(word.str.slice("start", 2)).otherwise(word))
    words = found["word"].unique().sort()
    is_stop = words.str.contains(_SAYS_LITTLE) | words.is_in(list(stop_words))
    return Texts(texts, words, is_stop.to_numpy(), found["row"].to_numpy(), _places(found["word"], words))


def stems_of(words: pl.Series, language: str) -> pl.Series:
    if language not in STEMMED:
        return words
    # A stemmer must not be shared between threads, and costs microseconds to make.
    return pl.Series(Stemmer.Stemmer(language, 0).stemWords(words.to_list()), dtype=pl.String)


@dataclass(frozen=True, eq=False)
class Vocabulary:
    """A vector's columns are the stems, and then the pairs."""

    language: str
    stems: pl.Series
    spellings: pl.Series
    """The commonest word with each stem."""
    pairs: np.ndarray
    """Sorted, each as one number: the first stem's place in the high 32 bits, and the second's in the low."""
    weights: np.ndarray
    """For each column, its IDF and what its kind is worth."""
    is_matched: np.ndarray
    """For each column, whether an ad, a label or a keyword holds it."""
    rarest: float
    """The IDF of a term that the fit never saw."""

    def tfidf(self, texts: Texts) -> sparse.csr_array:
        """Sublinear TF-IDF, with further columns for the terms that only these texts have."""
        stems = stems_of(texts.words, self.language)
        stems_here = pl.concat([self.stems, stems.filter(~stems.is_in(self.stems.implode())).unique().sort()])
        places = _places(stems, stems_here)
        pair_rows, pairs = _pairs(texts, places)
        # With `return_inverse` NumPy sorts, which is many times faster than the hashing that it does without.
        distinct, pair_places = np.unique(pairs, return_inverse=True)
        columns = np.searchsorted(self.pairs, distinct)
        new_pairs = np.flatnonzero(np.searchsorted(self.pairs, distinct, "right") == columns)
        columns[new_pairs] = len(self.pairs) + np.arange(len(new_pairs))
        stem_counts = _counted(texts.rows, places[texts.occurrences], (len(texts), len(stems_here)))
        pair_counts = _counted(pair_rows, columns[pair_places], (len(texts), len(self.pairs) + len(new_pairs)))
        known_stems, known_pairs = len(self.stems), len(self.pairs)
        parts = [stem_counts[:, :known_stems], pair_counts[:, :known_pairs]]
        parts += [stem_counts[:, known_stems:], pair_counts[:, known_pairs:]]
        unknown = np.repeat([self.rarest, PAIR_WEIGHT * self.rarest], [len(stems_here) - known_stems, len(new_pairs)])
        counts = sparse.hstack(parts, format="csr")
        counts.data = (1 + np.log(counts.data)) * np.concatenate([self.weights, unknown])[counts.indices]
        return counts

    def vectors(self, tfidf: sparse.csr_array, least_words: int = 0) -> sparse.csr_array:
        """Unit vectors, in which unknown terms add to the length. So do as many as fill a text to `least_words`."""
        return sparse_unit(tfidf, self.rarest * least_words**0.5)[:, : len(self.weights)]


def fit_vocabulary(texts: Texts, language: str, real: np.ndarray, matched: np.ndarray) -> Vocabulary:
    """IDF comes from the `real` texts, which are not lists of keywords. Only `matched` texts add pairs: most pairs
    occur once, and one that only pages hold can match nothing."""
    uses = np.bincount(texts.occurrences[real[texts.rows]], minlength=len(texts.words))
    words = pl.DataFrame({"word": texts.words, "stem": stems_of(texts.words, language), "stop": texts.is_stop})
    stems = (
        words.sort("stem", pl.Series(-uses), "word")
        .group_by("stem", maintain_order=True)
        .agg(pl.col("word").first(), pl.col("stop").first())
    )
    places = _places(words["stem"], stems["stem"])
    pair_rows, pairs = _pairs(texts, places)
    kept = pl.Series(pairs[matched[pair_rows]]).unique().sort().to_numpy()
    has_column = pl.Series(pairs).is_in(pl.Series(kept).implode()).to_numpy()
    rows = np.concatenate([texts.rows, pair_rows[has_column]])
    columns = np.concatenate([places[texts.occurrences], len(stems) + np.searchsorted(kept, pairs[has_column])])
    size = len(stems) + len(kept)
    counts = _counted(rows, columns, (len(texts), size))
    texts_with, matched_with = (np.bincount(counts[kind].indices, minlength=size) for kind in (real, matched))
    stop_weights = np.where(1 + texts_with[: len(stems)] > COMMON_STOP * real.sum(), 0, STOP_WEIGHT)
    kinds = np.concatenate([np.where(stems["stop"], stop_weights, 1), np.full(len(kept), PAIR_WEIGHT)])

    def idf(texts_with: np.ndarray | int) -> np.ndarray:
        return (1 + np.log((1 + real.sum()) / (1 + np.maximum(texts_with, 1))).clip(0)) ** IDF_POWER

    weights = kinds * idf(texts_with)
    return Vocabulary(language, stems["stem"], stems["word"], kept, weights, matched_with > 0, float(idf(1)))


def _pairs(texts: Texts, stem_places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The text and the number of each two adjacent words that are not both stop words."""
    stems, is_stop = stem_places[texts.occurrences].astype(np.int64), texts.is_stop[texts.occurrences]
    kept = (texts.rows[:-1] == texts.rows[1:]) & ~(is_stop[:-1] & is_stop[1:])
    return texts.rows[1:][kept], (stems[:-1] << 32 | stems[1:])[kept]


def _places(values: pl.Series, among: pl.Series) -> np.ndarray:
    places = among.to_frame("value").with_row_index()
    return values.to_frame("value").join(places, on="value", how="left", maintain_order="left")["index"].to_numpy()


def _counted(rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int]) -> sparse.csr_array:
    cells = rows.astype(np.int32), columns.astype(np.int32)
    return sparse.coo_array((np.ones(len(rows), np.float32), cells), shape=shape).tocsr()
