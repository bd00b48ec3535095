"""Trains the classifier on a corpus: a row for each text, with its kind (seed, label or page).

Seeds and labels also have a place in the taxonomy and a weight. A label that is only a category column of the pages
has `listed_in`: page.
"""

from typing import NamedTuple

import numpy as np
import polars as pl
from scipy import sparse

from matching.content.meaning import Neighbourhood, Reading, fit_neighbourhood, reading_of
from matching.content.naive_bayes import NaiveBayes, train
from matching.content.vectors import centred

CANDIDATE_NEIGHBOURS = 4_000  # of each kind
FULL_SELF_TRAINING = 100  # texts; a category with far fewer would only learn each one's own words back
TOPICAL = 0.09  # the mean cosine within a category, where any two texts of the file have 0
DISTINCT = 0.15  # by how much the mean cosine within a section's topics exceeds that within the whole section
SURE = 0.7  # the mean probability of the pages' likeliest built-in categories
LISTED_HEAD_START = 3.0  # in nats
REPLACED = 4.0  # in nats: the handicap of a category whose texts the labels cover
_TOPIC_PAGES = 5
_NEGLIGIBLE = 0.01


class Trained(NamedTuple):
    classifier: NaiveBayes
    pages: Neighbourhood


def no_topics(corpus: pl.DataFrame, meaning: np.ndarray, kind: str) -> list[int]:
    """The categories of the pages or ads whose texts are no more alike than any, such as "Blog" or "Spring sale".

    Learnt as a topic, one of these would swallow all the others.
    """
    usual = _usual(corpus, meaning, kind)
    members = corpus.with_row_index("row").filter(listed_in=kind).group_by("place").agg("row")
    members = members.filter(pl.col("row").list.len() > 2)
    return sorted(place for place, rows in members.iter_rows() if _likeness(meaning[rows], usual) < TOPICAL)


def broad(corpus: pl.DataFrame, meaning: np.ndarray, builtin: sparse.csr_array) -> list[int]:
    """The categories of the pages that say less than the built-in ones do, whose probabilities are `builtin`.

    Their pages fall into topics that are plainly distinct, or are plainly on built-in topics. Learnt as one topic,
    "Sport" would make a golf ad as good for a tennis page as a tennis ad, and "Health" would draw the ads for cakes.
    """
    usual = _usual(corpus, meaning, "page")
    pages = corpus.with_row_index("row").with_columns(topic=builtin.argmax(axis=1), sure=builtin.max(axis=1).toarray())
    pages, places = pages.filter(listed_in="page").drop_nulls("place"), []
    for (place,), members in pages.group_by("place"):
        groups = members.group_by("topic").agg("row").sort("topic")["row"]
        if topics := [rows for rows in groups if len(rows) >= _TOPIC_PAGES]:
            within = np.average([_likeness(meaning[rows], usual) for rows in topics], weights=list(map(len, topics)))
            is_mixed = within - _likeness(meaning[members["row"]], usual) > DISTINCT
            if is_mixed or members["sure"].to_numpy().mean() > SURE:
                places.append(place)
    # Where most are such sections, the few that were left to learn would draw the texts of all the others.
    return sorted(set(pages["place"]) if 2 * pages["place"].is_in(places).sum() > len(pages) else places)


def _usual(corpus: pl.DataFrame, meaning: np.ndarray, kind: str) -> np.ndarray:
    of_kind = meaning[(corpus["kind"] == kind).to_numpy()]
    return of_kind.sum(axis=0) / max(len(of_kind), 1)


def _likeness(meaning: np.ndarray, usual: np.ndarray) -> float:
    """The mean cosine of two of these texts."""
    vectors = centred(meaning, usual)
    return float((vectors.sum(axis=0) ** 2).sum() - (vectors**2).sum()) / (len(vectors) * (len(vectors) - 1))


def learn(corpus: pl.DataFrame, words: sparse.csr_array, meaning: np.ndarray, categories: int) -> Trained:
    """Trains on the rows that have a place, then once more with the pages as it classified them (Nigam et
    al., "Text Classification from Labeled and Unlabeled Documents using EM", 2000)."""

    def read(classifier: NaiveBayes, rows: np.ndarray) -> Reading:
        return reading_of(classifier, words[rows], meaning[rows])

    corpus = corpus.with_row_index("row")
    taught = corpus.drop_nulls("place")
    weights = sparse.csr_array((taught["weight"], (taught["row"], taught["place"])), shape=(len(corpus), categories))
    labelled = taught.filter(kind="label")
    given = labelled.filter(pl.col("listed_in").is_null())
    unlabelled = corpus.join(taught, on="text", how="anti", maintain_order="left")
    samples = {kind: _first_rows(unlabelled.filter(kind=kind)) for kind in ("page",)}
    sampled = np.concatenate(list(samples.values()))

    # The pages' own categories have no ad to learn from, nor the ads' a page: a head start lets the two sides meet.
    listed = weights[labelled.drop_nulls("listed_in")["row"].to_numpy()].sum(axis=0)
    head_start = LISTED_HEAD_START * listed / (listed + 10)
    head_start -= REPLACED * _replaced(words, meaning, weights, given, sampled)
    first = train(words, meaning, weights, head_start)
    guesses = _guesses([read(first, rows) for rows in samples.values()], sampled, weights.shape)
    second = train(words, meaning, weights + guesses, head_start)

    def neighbourhood(kind: str) -> Neighbourhood:
        """Labelled texts are the best neighbours that a page or an ad can have."""
        examples = _first_rows(labelled.filter(pl.col("listed_in").fill_null(kind) == kind))
        return fit_neighbourhood(read(second, np.concatenate([samples[kind], examples])))

    return Trained(second, neighbourhood("page"))


def _first_rows(texts: pl.DataFrame) -> np.ndarray:
    """The corpus is in random order within each kind, so these are a sample."""
    return texts["row"].to_numpy()[:CANDIDATE_NEIGHBOURS]


def _guesses(readings: list[Reading], rows: np.ndarray, shape: tuple[int, int]) -> sparse.csr_array:
    """Corpus × categories: how much the classified texts, which are these rows, count as examples."""
    found = sparse.vstack([fit_neighbourhood(reading).averaged(reading)[1] for reading in readings]).power(2).tocoo()
    trust = (found.sum(axis=0) / FULL_SELF_TRAINING).clip(max=1) ** 2
    guesses = found.data * trust[found.col]
    kept = guesses > _NEGLIGIBLE
    return sparse.csr_array((guesses[kept], (rows[found.row[kept]], found.col[kept])), shape)


def _replaced(
    words: sparse.csr_array, meaning: np.ndarray, weights: sparse.csr_array, labels: pl.DataFrame, run: np.ndarray
) -> np.ndarray:
    """For each category without labels, from 0 to 1, how far labelled ones stand in for it.

    A label "cars" replaces Auto Repair if, without it, the labels' texts would fall there as often as the run's do.
    Left alone, the two would split one topic between them.
    """
    unlabelled = ~np.isin(np.arange(weights.shape[1]), labels["place"])
    others = weights @ sparse.diags_array(unlabelled.astype(float))
    if labels.is_empty() or not others.sum() or not len(run):
        return np.zeros(len(unlabelled))
    without = train(words, meaning, others, np.zeros(len(unlabelled)))
    of_labels, of_run = (
        without.probabilities(words[rows], meaning[rows]).sum(axis=0) / max(len(rows), len(run) / 10)
        for rows in (_first_rows(labels), run)
    )
    return (of_labels / (of_run + 1e-9)).clip(max=1) ** 2
