"""Trains the classifier on a corpus: a row for each text, with its kind (seed, label, page or ad).

Seeds and labels also have a place in the taxonomy and a weight. A label that is only a category column of the pages or
the ads has `listed_in`: page or ad.
"""

import math
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy import sparse

from matching.content.bayes import NaiveBayes, train
from matching.content.meaning import Neighbourhood, fit_neighbourhood, reading_of
from matching.content.vectors import centred

CANDIDATE_NEIGHBOURS = 4_000  # of each kind
FULL_SELF_TRAINING = 100  # texts; a category with far fewer would only learn each one's own words back
TOPICAL = 0.09  # the mean cosine within a category, where any two texts of the file have 0
LISTED_HEAD_START = 3.0  # in nats
REPLACED = 4.0  # in nats: the handicap of a category whose texts the labels cover
_NEGLIGIBLE = 0.01


class Trained(NamedTuple):
    classifier: NaiveBayes
    pages: Neighbourhood
    ads: Neighbourhood
    chance: float


def no_topics(corpus: pl.DataFrame, meaning: np.ndarray, kind: str) -> list[int]:
    """The categories of the pages or ads whose texts are no more alike than any, such as "Blog" or "Spring sale".

    Learnt as a topic, one of these would swallow all the others.
    """
    of_kind = meaning[(corpus["kind"] == kind).to_numpy()]
    usual = of_kind.sum(axis=0) / max(len(of_kind), 1)
    members = corpus.with_row_index("row").filter(listed_in=kind).group_by("place").agg("row")
    places = []
    for place, rows in members.filter(pl.col("row").list.len() > 2).iter_rows():
        vectors = centred(meaning[rows], usual)
        pairs = (vectors.sum(axis=0) ** 2).sum() - (vectors**2).sum()
        if pairs < TOPICAL * len(rows) * (len(rows) - 1):
            places.append(place)
    return sorted(places)


def learn(corpus: pl.DataFrame, words: sparse.csr_array, meaning: np.ndarray, categories: int) -> Trained:
    """Trains on the rows that have a place, then once more with the pages and ads as it classified them (Nigam et
    al., "Text Classification from Labeled and Unlabeled Documents using EM", 2000)."""
    corpus = corpus.with_row_index("row")
    taught = corpus.drop_nulls("place")
    weights = sparse.csr_array((taught["weight"], (taught["row"], taught["place"])), shape=(len(corpus), categories))
    labelled = taught.filter(kind="label")
    listed = weights[labelled.drop_nulls("listed_in")["row"].to_numpy()].sum(axis=0)
    # The pages' own categories have no ad to learn from, nor the ads' a page: a head start lets the two sides meet.
    head_start = LISTED_HEAD_START * listed / (listed + 10)
    unlabelled = corpus.join(taught, on="text", how="anti", maintain_order="left")
    sides = [unlabelled.filter(kind=kind)["row"].to_numpy()[:CANDIDATE_NEIGHBOURS] for kind in ("page", "ad")]

    given = labelled.filter(pl.col("listed_in").is_null())
    head_start -= REPLACED * _replaced(words, meaning, weights, given, np.concatenate(sides))
    first = train(words, meaning, weights, head_start)
    readings = [reading_of(first, words[rows], meaning[rows]) for rows in sides]
    found = sparse.vstack([fit_neighbourhood(reading).averaged(reading)[1] for reading in readings]).power(2).tocoo()
    trust = (found.sum(axis=0) / FULL_SELF_TRAINING).clip(max=1) ** 2
    guesses = found.data * trust[found.col]
    sure = guesses > _NEGLIGIBLE
    cells = np.concatenate(sides)[found.row[sure]], found.col[sure]
    second = train(words, meaning, weights + sparse.csr_array((guesses[sure], cells), weights.shape), head_start)

    # Labelled texts are the best neighbours that a page or an ad can have.
    for side, kind in enumerate(("page", "ad")):
        rows = labelled.filter(pl.col("listed_in").fill_null(kind) == kind)["row"].to_numpy()
        sides[side] = np.concatenate([sides[side], rows[:CANDIDATE_NEIGHBOURS]])
    pages, ads = (fit_neighbourhood(reading_of(second, words[rows], meaning[rows])) for rows in sides)
    places = given["place"].unique().to_numpy()
    rows = np.flatnonzero(corpus["kind"] == "ad")[:CANDIDATE_NEIGHBOURS] if len(given) else places
    in_labelled = ads.averaged(reading_of(second, words[rows], meaning[rows]))[1][:, places].sum() / max(len(rows), 1)
    return Trained(second, pages, ads, _chance(corpus.filter(kind="ad").height, in_labelled))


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
        for rows in (labels["row"].to_numpy()[:CANDIDATE_NEIGHBOURS], run)
    )
    return (of_labels / (of_run + 1e-9)).clip(max=1) ** 2


def _chance(catalogue_size: int, in_labelled: float) -> float:
    """The more ads there are, the luckier the best of them. And labels draw whatever they cover closer together."""
    lucky = min(0.3 + 0.11 * math.log(max(catalogue_size / 20, 1)), 0.7)
    return lucky + 0.55 * float(in_labelled) * (1 - lucky)
