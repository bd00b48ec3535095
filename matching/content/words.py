"""Text as a bag of words, and as TF-IDF vectors over their stems."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy import sparse

from matching.content.languages import LISTED, stems_of, stop_words_of
from matching.content.vectors import sparse_unit

MAX_CHARACTERS = 20_000  # about 3,000 words: a text has shown its subject by then
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}ー\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_LETTER = rf"[[\p{{L}}\p{{M}}\p{{N}}]--[{_UNSPACED}]]"
_WORD = rf"[{_UNSPACED}]+|{_LETTER}+"
_NO_WORD = r"^(?:\p{N}+|[a-z]|.{41,})$"
_ADDRESS = r"https?://\S+"
_CONTRACTION = r"n['’]t\b|['’](?:s|re|ve|ll|d|m)\b"


@dataclass(frozen=True, eq=False)
class Bags:
    counts: sparse.csr_array
    """Texts × words."""
    words: list[str]
    """In alphabetical order, so that a row's sums run in the same order in any batch."""


def words_in(texts: pl.Series) -> pl.DataFrame:
    """(row, word) for each word, in lower case. A script without spaces gives each pair of adjacent characters."""
    plain = texts.fill_null("").str.slice(0, MAX_CHARACTERS).str.normalize("NFKC").str.to_lowercase()
    runs = plain.str.replace_all(f"{_ADDRESS}|{_CONTRACTION}", " ").str.extract_all(_WORD)
    found = runs.to_frame("word").with_row_index("row").explode("word").drop_nulls()
    word = pl.col("word")
    unspaced = found["word"].str.contains(f"^[{_UNSPACED}]")
    starts = pl.int_ranges((word.str.len_chars() - 1).clip(1)).alias("start")
    pairs = found.filter(unspaced).with_columns(starts).explode("start").select("row", word.str.slice("start", 2))
    return pl.concat([found.filter(~unspaced), pairs])


def bags_of(texts: pl.Series, ignored: frozenset[str]) -> Bags:
    found = words_in(texts)
    distinct = found["word"].unique()
    distinct = distinct.filter(~distinct.str.contains(_NO_WORD) & ~distinct.is_in(list(ignored))).sort()
    found = found.join(distinct.to_frame().with_row_index("column"), on="word")
    return Bags(_counted(found["row"], found["column"], (len(texts), len(distinct))), distinct.to_list())


def ignored_words(language: str, names: pl.Series) -> frozenset[str]:
    """The stop words, less any that names a topic: the English list holds "computer", "home" and "novel"."""
    return stop_words_of(language) - set(names.str.to_lowercase())


def likely_language(words: pl.Series, expected: str) -> str:
    """The language whose stop words make up much of this text, if that is clearly not the expected one."""
    counts = words.value_counts(name="uses")
    shares = {
        language: counts.filter(pl.first().is_in(list(stop_words_of(language))))["uses"].sum() / max(len(words), 1)
        for language in sorted(LISTED | {expected})
    }
    best = max(shares, key=lambda language: shares[language])
    return best if len(words) >= 50 and shares[best] > max(0.2, 1.3 * shares[expected]) else expected


@dataclass(frozen=True, eq=False)
class Vocabulary:
    language: str
    terms: pl.Series
    """Stems, in alphabetical order."""
    spellings: pl.Series
    """The commonest word with each stem."""
    idf: np.ndarray
    """One for each term, and a last one for any term that the fit never saw."""

    def vectors(self, bags: Bags) -> sparse.csr_array:
        """Sublinear TF-IDF. An unknown term has no column but adds to the length, as it would have in the fit."""
        stems = pl.Series(stems_of(bags.words, self.language), dtype=pl.String)
        terms = pl.concat([self.terms, stems.filter(~stems.is_in(self.terms.implode())).unique().sort()])
        weights = _term_counts(bags, stems, terms)
        weights.data = (1 + np.log(weights.data)) * self.idf.take(weights.indices, mode="clip")
        return sparse_unit(weights)[:, : len(self.terms)]


def fit_vocabulary(bags: Bags, language: str) -> Vocabulary:
    stems = pl.Series("stem", stems_of(bags.words, language), dtype=pl.String)
    uses = stems.to_frame().with_columns(word=pl.Series(bags.words, dtype=pl.String), uses=bags.counts.sum(axis=0))
    commonest = uses.sort("stem", -pl.col("uses"), "word").unique("stem", keep="first", maintain_order=True)
    texts_with = np.bincount(_term_counts(bags, stems, commonest["stem"]).indices, minlength=len(commonest) + 1)
    idf = 1 + np.log((1 + bags.counts.shape[0]) / (1 + texts_with))
    return Vocabulary(language, commonest["stem"], commonest["word"], idf)


def _term_counts(bags: Bags, stems: pl.Series, terms: pl.Series) -> sparse.csr_array:
    pairs = stems.to_frame("term").with_row_index("word").join(terms.to_frame("term").with_row_index(), on="term")
    return bags.counts @ _counted(pairs["word"], pairs["index"], (len(stems), len(terms)))


def _counted(rows: pl.Series, columns: pl.Series, shape: tuple[int, int]) -> sparse.csr_array:
    cells = rows.cast(pl.Int32).to_numpy(), columns.cast(pl.Int32).to_numpy()
    return sparse.coo_array((np.ones(len(rows), np.float32), cells), shape=shape).tocsr()
