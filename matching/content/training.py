"""Learns the user's categories from a corpus: their keywords, the labels, and the pages' own categories."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl
from scipy import sparse

from matching.content.builtin_classifier import BuiltinClassifier
from matching.content.classifier import Classifier, softened
from matching.content.naive_bayes import NaiveBayes, train
from matching.content.neighbours import Neighbourhood, fit_neighbourhood, reading_of
from matching.content.vectors import centred, top_places

CANDIDATE_NEIGHBOURS = 4_000  # of the pages, and of the labelled texts
FULL_SELF_TRAINING = 100  # texts; a category with far fewer would only learn each one's own words back
SHARPNESS = 1.6
RELATED = 0.09  # the mean cosine within a category, where any two pages have 0
DISTINCT = 0.15  # by how much the mean cosine within a section's built-in categories exceeds that within the section
SURE = 0.7  # the mean `softened` probability of the pages' likeliest built-in categories
LISTED_HEAD_START = 3.0  # in nats
REPLACED = 4.0  # in nats: the handicap of a category whose texts the labels cover
_LEAST_PAGES = 5
_NEGLIGIBLE = 0.01


@dataclass(frozen=True, eq=False)
class Corpus:
    rows: pl.DataFrame
    """(row, text, kind, place, weight, listed). The kinds are seed, label and page, each in random order. Seeds and
    labels have a place in the taxonomy and a weight. A label is `listed` if it is only a page's category column."""
    words: sparse.csr_array
    meaning: np.ndarray
    by_builtin: sparse.csr_array
    """The built-in classifier's probabilities."""


def unrelated_sections(corpus: Corpus) -> list[int]:
    """The categories of the pages whose texts are no more alike than any, such as "Blog".

    If it were learnt, one of these would swallow all the others.
    """
    members = corpus.rows.filter("listed").group_by("place").agg("row").filter(pl.col("row").list.len() > 2)
    usual = _usual(corpus)
    return sorted(place for place, rows in members.iter_rows() if _likeness(corpus.meaning[rows], usual) < RELATED)


def broad_sections(corpus: Corpus) -> list[int]:
    """The categories of the pages that say less than the built-in ones do.

    Their pages fall into built-in categories that are plainly distinct, or plainly right. If it were learnt, "Sport"
    would make a golf ad as good for a tennis page as a tennis ad, and "Health" would draw the ads for cakes.
    """
    usual, meaning, builtin = _usual(corpus), corpus.meaning, softened(corpus.by_builtin)
    pages = corpus.rows.with_columns(found=top_places(builtin), sure=builtin.max(axis=1).toarray())
    pages, places = pages.filter("listed").drop_nulls("place"), []
    for (place,), members in pages.group_by("place"):
        found = members.group_by("found").agg("row").sort("found")["row"]
        if groups := [rows for rows in found if len(rows) >= _LEAST_PAGES]:
            within = np.average([_likeness(meaning[rows], usual) for rows in groups], weights=list(map(len, groups)))
            is_mixed = within - _likeness(meaning[members["row"]], usual) > DISTINCT
            if is_mixed or members["sure"].to_numpy().mean() > SURE:
                places.append(place)
    # Where most are such sections, the few that were left to learn would draw the texts of all the others.
    return sorted(set(pages["place"]) if 2 * pages["place"].is_in(places).sum() > len(pages) else places)


def _usual(corpus: Corpus) -> np.ndarray:
    pages = corpus.meaning[(corpus.rows["kind"] == "page").to_numpy()]
    return pages.sum(axis=0) / max(len(pages), 1)


def _likeness(meaning: np.ndarray, usual: np.ndarray) -> float:
    """The mean cosine of two of these texts."""
    vectors = centred(meaning, usual)
    return float((vectors.sum(axis=0) ** 2).sum() - (vectors**2).sum()) / (len(vectors) * (len(vectors) - 1))


def learn(
    corpus: Corpus, builtin: BuiltinClassifier, categories: int, keeps_builtin: bool
) -> tuple[Classifier, Neighbourhood]:
    """With `keeps_builtin` the first categories are the built-in ones, and those that no label names stay its own."""
    taught = corpus.rows.drop_nulls("place")
    labelled = taught.filter(kind="label")
    pages = _first_rows(corpus.rows.filter(kind="page").join(taught, on="text", how="anti", maintain_order="left"))
    is_taught = np.ones(categories, bool)
    if keeps_builtin:
        own = taught.filter((pl.col("kind") == "label") | (pl.col("place") >= len(builtin.paths)))
        is_taught = np.isin(np.arange(categories), own["place"])
    learnt = replace(_self_trained(corpus, pages, categories), sharpness=SHARPNESS) if is_taught.any() else None
    classifier = Classifier(builtin, learnt, is_taught)
    # Labelled texts are the best neighbours that a page can have.
    rows = np.concatenate([pages, _first_rows(labelled)])
    words, meaning = corpus.words[rows], corpus.meaning[rows]
    probabilities = softened(classifier.probabilities(words, meaning, corpus.by_builtin[rows]))
    return classifier, fit_neighbourhood(reading_of(words, meaning, probabilities, classifier.centres))


def _self_trained(corpus: Corpus, pages: np.ndarray, categories: int) -> NaiveBayes:
    """Trains on the rows that have a place, then once more with the pages as it classified them (Nigam et al., "Text
    Classification from Labeled and Unlabeled Documents using EM", 2000)."""
    taught, words, meaning = corpus.rows.drop_nulls("place"), corpus.words, corpus.meaning
    weights = sparse.csr_array((taught["weight"], (taught["row"], taught["place"])), shape=(len(meaning), categories))
    # The pages' own categories have no ad to learn from: a head start lets the ads meet them there.
    listed = weights[taught.filter("listed")["row"].to_numpy()].sum(axis=0)
    head_start = LISTED_HEAD_START * listed / (listed + 10)
    head_start -= REPLACED * _replaced(corpus, weights, taught.filter(~pl.col("listed"), kind="label"), pages)
    first = train(words, meaning, weights, head_start)

    reading = reading_of(words[pages], meaning[pages], first.probabilities(words[pages], meaning[pages]), first.centres)
    found = fit_neighbourhood(reading).averaged(reading).probabilities.power(2).tocoo()
    trust = (found.sum(axis=0) / FULL_SELF_TRAINING).clip(max=1) ** 2
    guesses = found.data * trust[found.col]
    kept = guesses > _NEGLIGIBLE
    guessed = sparse.csr_array((guesses[kept], (pages[found.row[kept]], found.col[kept])), weights.shape)
    return train(words, meaning, weights + guessed, head_start)


def _first_rows(texts: pl.DataFrame) -> np.ndarray:
    return texts["row"].to_numpy()[:CANDIDATE_NEIGHBOURS]


def _replaced(corpus: Corpus, weights: sparse.csr_array, labels: pl.DataFrame, pages: np.ndarray) -> np.ndarray:
    """For each category without labels, from 0 to 1, how far labelled ones stand in for it.

    A label "cars" replaces Auto Repair if, without it, the labels' texts would fall there as often as the pages do.
    Left alone, the two would split the same pages between them.
    """
    unlabelled = ~np.isin(np.arange(weights.shape[1]), labels["place"])
    others = weights @ sparse.diags_array(unlabelled.astype(float))
    if labels.is_empty() or not others.sum() or not len(pages):
        return np.zeros(len(unlabelled))
    without = train(corpus.words, corpus.meaning, others, np.zeros(len(unlabelled)))
    of_labels, of_pages = (
        without.probabilities(corpus.words[rows], corpus.meaning[rows]).sum(axis=0) / max(len(rows), len(pages) / 10)
        for rows in (_first_rows(labels), pages)
    )
    return (of_labels / (of_pages + 1e-9)).clip(max=1) ** 2
