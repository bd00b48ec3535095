"""Texts cut into passages, and each passage's terms: the words and phrases of it that the classifier knows."""

from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property

import numpy as np
import polars as pl
from scipy import sparse

from matching.content.words import counted, folded, numbered_words

PASSAGE_WORDS = 80  # a headline and the opening of a report, which is what the classifier is taught on
_SHORTEST_STEM, _SHORTEST_ENDING, _LONGEST_WORD = 5, 6, 30
_INFLECTION = 3  # letters: `stabbings` is read as `stabbing`, but `drugstore` not as `drugs`
_OTHER_LETTER = r"[\pL--[a-zàáâãäçèéêëìíîïñòóôõöùúûüœąćęłńśźżºª]]"
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_WORD = rf"[{_UNSPACED}]{{1,2}}|[[\pL\pM\pN]--[{_UNSPACED}]]+"
_UNKNOWN = 0
_STRANGE_PER_KNOWN, _FEWEST_STRANGE = 0.4, 2
_FEWEST_KNOWN, _ENOUGH_WORDS = 0.25, 20


class Language(IntEnum):
    """English has terms of its own, since `war` and `die` are harmless in German."""

    ENGLISH = 0
    EUROPEAN = 1  # German, French, Spanish, Italian, Portuguese, Dutch and Polish
    UNREAD = 2  # its words are listed only so that it is noticed


def words_of(texts: pl.Series) -> pl.Series:
    """A list of words in lower case for each text."""
    plain = folded(texts).str.replace_many(["ß", "\xad"], ["ss", ""])
    return plain.str.extract_all(_WORD)


@dataclass(frozen=True, eq=False)
class Passages:
    text: np.ndarray
    """The row of each passage's text. A text's passages are in order, and one with no words has none."""
    words: np.ndarray
    """How many each has."""
    is_unread: np.ndarray
    terms: sparse.csc_array
    """Passages × terms: 1 where it has the term, however often, as a figure of speech may well be repeated."""
    spellings: pl.Series
    """The texts' distinct words, and then the vocabulary's phrases."""
    occurrences: tuple[np.ndarray, np.ndarray, np.ndarray]
    """The passage, the term and the spelling of each word or phrase."""

    def as_written(self, passages: np.ndarray, is_wanted: np.ndarray) -> pl.DataFrame:
        """(passage, term, written) for the wanted terms of some passages."""
        passage, term, spelling = self.occurrences
        kept = np.flatnonzero(np.repeat(np.bincount(passages, minlength=len(self.words)) > 0, self.words))
        kept = kept[is_wanted[term[kept]]]
        found = pl.DataFrame({"passage": passage[kept], "term": term[kept], "written": spelling[kept]})
        found = found.unique(["passage", "term"], keep="first", maintain_order=True)
        return found.with_columns(written=self.spellings.gather(found["written"]))


@dataclass(frozen=True, eq=False)
class KnownTerms:
    entries: pl.DataFrame
    """(term, language). The first stands for an unknown word. Each word of a phrase is a term too."""

    def passages(self, texts: pl.Series) -> Passages:
        words, word, text_starts = numbered_words(texts, words_of)
        ranges = pl.int_ranges(pl.Series(text_starts[:-1]), pl.Series(text_starts[1:]), PASSAGE_WORDS, eager=True)
        text = np.repeat(np.arange(len(texts)), ranges.list.len())
        bounds = np.r_[ranges.explode().drop_nulls(), len(word)].astype(np.int32)
        lengths, ones = np.diff(bounds), np.ones(len(word), np.float32)
        passage = np.repeat(np.arange(len(text), dtype=np.int32), lengths)

        exact = self._exact(words)
        uses = sparse.csr_array((ones, word, bounds), (len(text), len(words)))
        is_european, is_unread = _languages(words, exact, uses)
        is_used = np.c_[uses.T @ ~is_european, uses.T @ is_european] > 0
        by_language = self._with_stems(words, exact[:, : Language.UNREAD], is_used).T.ravel()
        term = by_language.take(word + np.repeat(is_european * np.int32(len(words)), lengths))
        self._join_phrases(term, word, text_starts, len(words))
        terms = counted(bounds, term, len(self.entries))
        terms.data[:] = 1
        spellings = pl.concat([words, self._phrases["term"]])
        return Passages(text, lengths, is_unread, terms, spellings, (passage, term, word))

    def knows(self, texts: pl.Series) -> pl.Series:
        """Whether every word of each text is a term."""
        return words_of(texts).list.eval(pl.element().is_in(self.entries["term"].implode())).list.all()

    @cached_property
    def _numbered(self) -> pl.DataFrame:
        return self.entries.with_columns(number=pl.int_range(pl.len(), dtype=pl.Int32))

    def _exact(self, words: pl.Series) -> np.ndarray:
        """Words × languages: the term's number."""
        found = words.to_frame("term").with_row_index("word").join(self._numbered, on="term")
        numbers = np.full((len(words), len(Language)), _UNKNOWN, np.int32)
        numbers[found["word"], found["language"]] = found["number"]
        return numbers

    def _with_stems(self, words: pl.Series, exact: np.ndarray, is_used: np.ndarray) -> np.ndarray:
        """An unknown word is read as the longest known one that it starts with, or outside English ends with.

        `is_used` is words × languages: whether a passage in that language has the word.
        """
        word, size, length = pl.col("word"), pl.col("size"), pl.col("word").str.len_chars()
        is_unknown = pl.Series((is_used & (exact == _UNKNOWN)).any(axis=1))
        unknown = words.to_frame("word").with_row_index("row").filter(is_unknown, length <= _LONGEST_WORD)
        sizes = unknown.with_columns(size=pl.int_ranges(_SHORTEST_STEM, length)).explode("size").drop_nulls()
        starts = sizes.select("row", "size", term=word.str.head(size), inflected=length - size <= _INFLECTION)
        ends = sizes.filter(size >= _SHORTEST_ENDING).select("row", "size", term=word.str.tail(size), inflected=False)
        found = pl.concat([starts, ends]).join(self._numbered, on="term")
        language = pl.col("language")
        found = found.filter((language == Language.EUROPEAN) | ((language == Language.ENGLISH) & pl.col("inflected")))
        best = found.sort("size", "number").unique(["row", "language"], keep="last")
        stems = np.full_like(exact, _UNKNOWN)
        stems[best["row"], best["language"]] = best["number"]
        return np.where(exact == _UNKNOWN, stems, exact)

    @cached_property
    def _phrases(self) -> pl.DataFrame:
        """(term, number, words): the words as numbers of terms."""
        phrases = self._numbered.filter(pl.col("term").str.contains(" ", literal=True))
        words = phrases.select("language", phrase="number", term=pl.col("term").str.split(" ")).explode("term")
        words = words.join(self._numbered, on=["term", "language"], maintain_order="left")
        return phrases.with_columns(words=words.group_by("phrase", maintain_order=True).agg("number")["number"])

    @cached_property
    def _phrase_openings(self) -> tuple[np.ndarray, pl.Series]:
        """Whether each term is the first word of a phrase, and whether the second; and the keys of those pairs."""
        pairs = self._phrases["words"].list.head(2).list.to_array(2).to_numpy()
        may_be = np.zeros((2, len(self.entries)), bool)
        may_be[[0, 1], pairs] = True
        return may_be, pl.Series(_key(pairs))

    @cached_property
    def _phrases_by_length(self) -> dict[int, pl.DataFrame]:
        """(place, number, key), the longest phrases first."""
        phrases, found = self._phrases.with_row_index("place"), {}
        lengths = phrases["words"].list.len()
        for length in lengths.unique().sort(descending=True):
            alike = phrases.filter(lengths == length)
            found[length] = alike.select("place", "number", key=_key(alike["words"].list.to_array(length).to_numpy()))
        return found

    def _join_phrases(self, term: np.ndarray, spelling: np.ndarray, bounds: np.ndarray, first_spelling: int) -> None:
        """Puts each phrase in place of its words, the longest first."""
        may_be, openings = self._phrase_openings
        starts = np.flatnonzero(may_be[0].take(term[:-1]) & may_be[1].take(term[1:]))
        starts = starts[pl.Series(_key(np.c_[term[starts], term[starts + 1]])).is_in(openings.implode())]
        text_ends = bounds[np.searchsorted(bounds, starts, "right")]
        for length, phrases in self._phrases_by_length.items():
            spans = starts[starts + length <= text_ends, None] + np.arange(length)
            found = pl.DataFrame({"key": _key(term[spans])}).with_row_index("span").join(phrases, on="key")
            spans = spans[found["span"]]
            term[spans] = _UNKNOWN
            term[spans[:, 0]], spelling[spans[:, 0]] = found["number"], found["place"] + first_spelling


def _languages(words: pl.Series, exact: np.ndarray, uses: sparse.csr_array) -> tuple[np.ndarray, np.ndarray]:
    """For each passage, whether more of its words are European than English, and whether it is in neither."""
    is_known = exact != _UNKNOWN
    is_known[:, Language.UNREAD] |= words.str.contains(_OTHER_LETTER).to_numpy()
    has_letters = words.str.contains(r"^\pL\pL").to_numpy()
    english, european, strange, total = (uses @ (np.c_[is_known, has_letters] & has_letters[:, None])).T
    known = np.maximum(english, european)
    is_strange = (strange >= np.minimum(_FEWEST_STRANGE, total.clip(1))) & (strange > _STRANGE_PER_KNOWN * known)
    return european > english, is_strange | ((total >= _ENOUGH_WORDS) & (known < _FEWEST_KNOWN * total))


def _key(terms: np.ndarray) -> np.ndarray:
    """One number for each row of terms."""
    return terms.astype(np.uint64) @ np.uint64(0x9E3779B97F4A7C15) ** np.arange(terms.shape[1], dtype=np.uint64)
