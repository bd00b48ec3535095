"""Text as words, and as TF-IDF vectors over terms: the words' stems, and pairs of adjacent stems."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa
import Stemmer
from scipy import sparse

from matching.content.languages import STEMMED
from matching.content.vectors import sparse_rounded, sparse_unit
from matching.storage.stored_fields import added

MAX_CHARACTERS = 10_000  # about 1,600 words: a text has shown its subject by then
IDF_POWER = 1.5
STOP_WEIGHT = 0.7  # stop lists also hold words such as "interest" and "fire", so a stop word counts if it is rare
COMMON_STOP = 0.1  # and not at all if it is in this share of the texts
PAIR_WEIGHT = 0.5
BATCH_TEXTS, BATCH_CHARACTERS = 4_000, 8_000_000  # reading takes about 15 bytes a character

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
    stop_words: frozenset[str]
    occurrences: np.ndarray
    """For each word as it occurs, its place in `words`."""
    bounds: np.ndarray
    """Where each text starts in `occurrences`, and at the end their number."""
    _stems: dict[str, pl.Series] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.whole)

    @property
    def rows(self) -> np.ndarray:
        """For each of `occurrences`, its text."""
        return np.repeat(np.arange(len(self), dtype=np.int32), np.diff(self.bounds))

    @cached_property
    def is_stop(self) -> np.ndarray:
        """For each of `words`, whether it is a stop word, a number or a lone letter."""
        return (self.words.str.contains(_SAYS_LITTLE) | self.words.is_in(list(self.stop_words))).to_numpy()

    @cached_property
    def bags(self) -> sparse.csr_array:
        """Texts × words: how often each occurs, stop words apart."""
        return self._bags_of(self.bounds, self.occurrences)

    def openings(self, count: int) -> sparse.csr_array:
        """The `bags` of each text's first so many words."""
        sizes = np.diff(self.bounds).clip(max=count)
        bounds = np.r_[0, sizes.cumsum()].astype(np.int32)
        places = np.arange(bounds[-1]) + np.repeat(self.bounds[:-1] - bounds[:-1], sizes)
        return self._bags_of(bounds, self.occurrences[places])

    def stems(self, language: str) -> pl.Series:
        """Of `words`."""
        if language not in self._stems:
            self._stems[language] = stems_of(self.words, language)
        return self._stems[language]

    def stem_places(self, language: str, among: pl.Series) -> np.ndarray:
        """For each of `words`, the place of its stem, or -1."""
        return np.nan_to_num(_places(self.stems(language), among), nan=-1).astype(np.int64)

    def _bags_of(self, bounds: np.ndarray, occurrences: np.ndarray) -> sparse.csr_array:
        counts = counted(bounds, occurrences, len(self.words))
        counts.data *= np.repeat(~self.is_stop, np.diff(counts.indptr))
        counts.eliminate_zeros()
        return counts.tocsr()


def batches(texts: pl.Series) -> Iterator[slice]:
    """Runs of rows that are few and short enough to read at once. Even no texts make one batch."""
    lengths = texts.str.len_chars().fill_null(0).clip(BATCH_CHARACTERS // BATCH_TEXTS, MAX_CHARACTERS)
    batch = lengths.cast(pl.Int64).cum_sum().to_numpy() // BATCH_CHARACTERS
    starts = np.flatnonzero(np.diff(batch)) + 1
    return map(slice, [0, *starts.tolist()], [*starts.tolist(), len(texts)])


def cut(texts: pl.Series, stop_words: frozenset[str] = frozenset()) -> Texts:
    """Words are in lower case. In a script without spaces, each two adjacent characters are a word."""
    texts = texts.fill_null("").str.slice(0, MAX_CHARACTERS)
    words, occurrences, bounds = numbered_words(texts, _words_of)
    return Texts(texts, words, stop_words, occurrences, bounds)


def numbered_words(
    texts: pl.Series, words_of: Callable[[pl.Series], pl.Series]
) -> tuple[pl.Series, np.ndarray, np.ndarray]:
    """The distinct words in order, the place among them of each word as it occurs, and the bounds of the texts.

    Splitting at spaces is many times faster than a pattern, so `words_of` reads each distinct piece only once.
    """
    split, bounds = _split_after_spaces(texts)
    pieces = split.dictionary_encode()
    parts = words_of(pl.Series(pieces.dictionary))
    found = parts.explode().drop_nulls().rechunk().to_arrow().dictionary_encode()
    distinct = pl.Series("word", found.dictionary)
    order = distinct.arg_sort()
    places, sizes = order.arg_sort().to_numpy().astype(np.int32), parts.list.len().to_numpy()
    words = sparse.csr_array(
        (np.ones(len(found), bool), places[found.indices], np.r_[0, sizes.cumsum()].astype(np.int32)),
        (len(sizes), max(len(distinct), 1)),
    )[pieces.indices.to_numpy()]  # taking rows is the fastest way to put each piece's words in its place
    return distinct.gather(order), words.indices, words.indptr[bounds]


def respelt(texts: pl.Series, spellings_of: Callable[[pl.Series], Sequence[pl.Series]]) -> Iterator[pl.Series]:
    """For each way that `spellings_of` gives, the texts with every piece spelt so. It reads each distinct one once."""
    split, bounds = _split_after_spaces(texts)
    pieces = split.dictionary_encode()
    for spelt in spellings_of(pl.Series(pieces.dictionary)):
        in_order = spelt.rechunk().to_arrow().take(pieces.indices)
        _, starts, content = in_order.buffers()
        text_starts = pa.py_buffer(np.frombuffer(starts, np.int64)[bounds])
        yield pl.Series(pa.LargeStringArray.from_buffers(len(texts), text_starts, content))


def _split_after_spaces(texts: pl.Series) -> tuple[pa.Array, np.ndarray]:
    """The pieces of all texts, and the bounds of each text's. Each keeps its space, so no byte has to be moved."""
    whole = texts.rechunk().to_arrow()
    _, offsets, content = whole.buffers()
    text_starts = np.frombuffer(offsets, np.int64)[whole.offset :][: len(whole) + 1]
    is_start = np.r_[False, np.frombuffer(content, np.uint8)[: text_starts[-1]] <= ord(" ")]
    is_start[text_starts] = True
    starts = np.flatnonzero(is_start)
    pieces = pa.LargeStringArray.from_buffers(len(starts) - 1, pa.py_buffer(starts), content)
    return pieces, np.searchsorted(starts, text_starts)


def folded(texts: pl.Series) -> pl.Series:
    """In lower case and Unicode's form NFKC, which is slow to reach and leaves ASCII as it is."""
    rows = (texts.str.len_bytes() > texts.str.len_chars()).arg_true()
    return texts.clone().scatter(rows, texts[rows].str.normalize("NFKC")).str.to_lowercase()


def _words_of(pieces: pl.Series) -> pl.Series:
    plain = folded(pieces).str.replace_all(_ADDRESS_OR_CONTRACTION, " ")
    words = plain.str.extract_all(_WORD)
    if not plain.str.contains(f"[{_UNSPACED}]").any():
        return words
    word, found = pl.col("word"), words.to_frame("word").with_row_index("piece").explode("word", empty_as_null=True)
    unspaced = word.str.contains(f"^[{_UNSPACED}]")
    starts = pl.int_ranges(pl.when(unspaced).then(word.str.len_chars() - 1).otherwise(1).clip(1))
    found = found.with_columns(start=starts).explode("start")
    found = found.select("piece", word=pl.when(unspaced).then(word.str.slice("start", 2)).otherwise(word))
    return found.group_by("piece", maintain_order=True).agg(word.drop_nulls())["word"]


def word_uses(parts: Sequence[Texts]) -> pl.DataFrame:
    """(word, uses): how often each occurs."""
    counts = (
        pl.DataFrame({"word": texts.words, "uses": np.bincount(texts.occurrences, minlength=len(texts.words))})
        for texts in parts
    )
    return pl.concat(counts).group_by("word").sum()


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
    """For each column, whether a label or a keyword holds it."""
    rarest: float
    """The IDF of a term that the fit never saw."""
    in_ads: np.ndarray | None = added(None)
    """For a column that only ads gave, the share of its weight that it keeps in an ad; 0 for the others.

    To a page such a term weighs what an unknown one does, so that no ad changes how a page meets another ad.
    """

    def tfidf(self, texts: Texts) -> sparse.csr_array:
        """Sublinear TF-IDF. A further column holds the length of all the terms that the vocabulary lacks."""
        known, *new = _term_counts(texts, self.language, self.stems, self.pairs)
        for counts in (known, *new):
            counts.data = (1 + np.log(counts.data)).astype(float)
        of_stems, of_pairs = (counts.power(2).sum(axis=1) for counts in new)
        unknown = self.rarest * np.sqrt(of_stems + PAIR_WEIGHT**2 * of_pairs)
        known.data *= self.weights[known.col]
        return sparse.hstack([known.tocsr(), sparse.csr_array(unknown[:, None])])

    def vectors(self, tfidf: sparse.csr_array) -> sparse.csr_array:
        """Unit vectors for the classifier, in which unknown terms, and those of ads, only add to the length."""
        vectors = self.page_vectors(tfidf, 0)
        if self.in_ads is not None:
            vectors.data[self.in_ads[vectors.indices] > 0] = 0
            vectors.eliminate_zeros()
        return vectors

    def page_vectors(self, tfidf: sparse.csr_array, least_words: int) -> sparse.csr_array:
        """Unit vectors, in which unknown terms add to the length. So do as many as fill a text to `least_words`."""
        return sparse_unit(tfidf, self.rarest * least_words**0.5)[:, : len(self.weights)]

    def ad_vectors(self, tfidf: sparse.csr_array) -> sparse.csr_array:
        """Their products with `page_vectors` are the cosines of words."""

        def discounted(rows: sparse.csr_array) -> sparse.csr_array:
            shares = np.zeros(rows.nnz)
            if self.in_ads is not None:
                is_known = rows.indices < len(self.in_ads)
                shares[is_known] = self.in_ads[rows.indices[is_known]]
            return sparse.csr_array(
                (rows.data * np.where(shares > 0, shares, 1), rows.indices, rows.indptr), rows.shape
            )

        return sparse_rounded(discounted(sparse_unit(discounted(tfidf))))[:, : len(self.weights)]


def fit_vocabulary(
    pages: Sequence[Texts], labels: Sequence[Texts], keywords: Sequence[Texts], ads: Sequence[Texts], language: str
) -> Vocabulary:
    """Only pages and labels count for the IDF: lists of keywords are no real text, and ads come and go.

    Pages add no pairs: most pairs occur once, and one that only pages hold can match nothing.
    """
    real = [*pages, *labels]
    learnt = _distinct_stems(real, keywords, language)
    of_ads = _distinct_stems(ads, [], language).with_columns(stop=False) if ads else learnt
    stems = pl.concat([learnt, of_ads.join(learnt, on="stem", how="anti")]).sort("stem")

    def pairs_in(parts: Sequence[Texts]) -> pl.Series:
        held = [_pair_counts(texts, _places(texts.stems(language), stems["stem"]))[0] for texts in parts]
        return pl.Series(np.concatenate([np.zeros(0, np.int64), *held])).unique()

    learnt_pairs = pairs_in([*labels, *keywords])
    pairs = pl.concat([learnt_pairs, pairs_in(ads)]).unique().sort()
    size, real_texts = len(stems) + len(pairs), sum(map(len, real))

    def texts_with_term(parts: Sequence[Texts]) -> np.ndarray:
        total = np.zeros(size, np.int64)
        for texts in parts:
            np.add.at(total, _term_counts(texts, language, stems["stem"], pairs.to_numpy()).known.col, 1)
        return total

    def idf(texts_with: np.ndarray | int) -> np.ndarray:
        return (1 + np.log((1 + real_texts) / (1 + np.maximum(texts_with, 1))).clip(0)) ** IDF_POWER

    in_labels = texts_with_term(labels)
    in_real = texts_with_term(pages) + in_labels
    is_matched = in_labels + texts_with_term(keywords) > 0
    stop_weights = np.where(1 + in_real[: len(stems)] > COMMON_STOP * real_texts, 0, STOP_WEIGHT)
    worth = np.concatenate([np.where(stems["stop"], stop_weights, 1), np.full(len(pairs), PAIR_WEIGHT)])
    is_learnt = np.r_[stems["stem"].is_in(learnt["stem"].implode()), pairs.is_in(learnt_pairs.implode())]
    rarest, rarity = float(idf(1)), idf(in_real)
    weights, in_ads = worth * np.where(is_learnt, rarity, rarest), np.where(is_learnt, 0, rarity / rarest)
    return Vocabulary(language, stems["stem"], stems["word"], pairs.to_numpy(), weights, is_matched, rarest, in_ads)


def _distinct_stems(real: Sequence[Texts], keywords: Sequence[Texts], language: str) -> pl.DataFrame:
    """Sorted (stem, word, stop): each stem's commonest word in the real texts, and whether that is a stop word."""
    every = (pl.DataFrame({"word": texts.words, "stop": texts.is_stop}) for texts in (*real, *keywords))
    words = pl.concat(every).unique().join(word_uses(real), on="word", how="left").fill_null(0)
    words = words.with_columns(stem=stems_of(words["word"], language)).sort("stem", -pl.col("uses"), "word")
    return words.unique("stem", keep="first", maintain_order=True).select("stem", "word", "stop")


class _TermCounts(NamedTuple):
    """Each is texts × terms."""

    known: sparse.coo_array
    """The columns are the vocabulary's."""
    new_stems: sparse.csc_array
    new_pairs: sparse.csc_array


def _term_counts(texts: Texts, language: str, stems: pl.Series, pairs: np.ndarray) -> _TermCounts:
    own = texts.stems(language)
    every_stem = pl.concat([stems, own.filter(~own.is_in(stems.implode())).unique().sort()])
    places = _places(own, every_stem).astype(np.int32)
    by_stem = counted(texts.bounds, places[texts.occurrences], len(every_stem))
    numbers, by_pair = _pair_counts(texts, places)
    found = np.searchsorted(pairs, numbers)
    is_known = np.searchsorted(pairs, numbers, "right") > found
    known = sparse.hstack([by_stem[:, : len(stems)], by_pair[:, is_known]]).tocoo()
    columns = np.r_[np.arange(len(stems)), len(stems) + found[is_known]].astype(np.int32)
    known = sparse.coo_array((known.data, (known.row, columns[known.col])), (len(texts), len(stems) + len(pairs)))
    return _TermCounts(known, by_stem[:, len(stems) :], by_pair[:, ~is_known])


def _pair_counts(texts: Texts, stem_places: np.ndarray) -> tuple[np.ndarray, sparse.csc_array]:
    """Of each two adjacent words that are not both stop words: the pairs' numbers in order, and texts × pairs."""
    stems, is_stop = stem_places.astype(np.int64)[texts.occurrences], texts.is_stop[texts.occurrences]
    rows, radix = texts.rows, int(stem_places.max(initial=0)) + 1
    kept = (rows[:-1] == rows[1:]) & ~(is_stop[:-1] & is_stop[1:])
    # One sort of plain numbers both finds the distinct pairs and counts them.
    cells, counts = np.unique(((stems[:-1] * radix + stems[1:]) * len(texts) + rows[1:])[kept], return_counts=True)
    pairs = cells // max(len(texts), 1)
    starts = np.flatnonzero(np.diff(pairs, prepend=-1, append=-1)) if len(pairs) else np.zeros(1, int)
    first, second = np.divmod(pairs[starts[:-1]], radix)
    parts = counts.astype(np.float32), (cells - pairs * len(texts)).astype(np.int32), starts.astype(np.int32)
    return first << 32 | second, sparse.csc_array(parts, (len(texts), len(first)))


def _places(values: pl.Series, among: pl.Series) -> np.ndarray:
    places = among.to_frame("value").with_row_index()
    return values.to_frame("value").join(places, on="value", how="left", maintain_order="left")["index"].to_numpy()


def counted(bounds: np.ndarray, columns: np.ndarray, width: int) -> sparse.csc_array:
    """How often each row names each column. `bounds` says where each row starts in `columns`."""
    counts = sparse.csr_array((np.ones(len(columns), np.float32), columns, bounds), (len(bounds) - 1, width)).tocsc()
    counts.sum_duplicates()  # cheap, since converting has sorted them
    return counts


# A script without spaces is matched character by character. `+` and `#` count, so that `C++` is not `C`.
MATCHED_ALONE = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}+#"
_TOKEN = rf"[{MATCHED_ALONE}]|[[\pL\pM\pN]--[{MATCHED_ALONE}]]+"


def spaced(texts: pl.Series) -> pl.Series:
    """Each word in lower case between spaces of its own, so that a phrase is a substring only as whole words."""
    plain = folded(texts).str.replace_many(["ß", "ς", "\xad"], ["ss", "σ", ""])
    return " " + plain.str.extract_all(_TOKEN).list.join("  ") + " "


def phrases_in(wording: pl.Series, phrases: pl.Series, longest_only: bool = False) -> pl.DataFrame:
    """(row, phrase) for each occurrence, or only for those that are not part of a longer one. Both are `spaced`."""
    longest_first = sorted(set(phrases), key=len, reverse=True)
    found = wording.str.extract_many(longest_first, overlapping=not longest_only, leftmost=longest_only)
    return found.to_frame("phrase").with_row_index("row").explode("phrase").drop_nulls()
