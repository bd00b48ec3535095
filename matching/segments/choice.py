"""How many segments there are: the fewest that tell best which pages a user reads, judged on users held out."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from matching.segments.kmeans import Clustering, cluster, cluster_sums, embed, refine, without_small
from matching.segments.settings import MIN_SEGMENT_USERS

MAX_CHOSEN = 20
_TRIAL_USERS = 30_000
_TRAINING_SHARE = 0.75
_PATIENCE = 6
_CLOSE_ENOUGH = 0.02
"""More segments must add this share to the gain."""
_PRIOR_USERS = 5
_DOUBT = 0.1


class Choice(NamedTuple):
    clustering: Clustering
    held_back: bool
    """There might have been more segments, but for the floor on their size."""


@dataclass(frozen=True)
class _Trial:
    centroids: np.ndarray
    gains: np.ndarray

    @property
    def count(self) -> int:
        return self.centroids.shape[1]

    def rivals(self, best: "_Trial") -> bool:
        """Within a standard error of the best, or three for one segment: that there are groups at all needs proof."""
        behind = best.gains - self.gains
        noise = (3 if self.count == 1 else 1) * behind.std() / np.sqrt(len(behind))
        return bool(behind.mean() <= max(noise, _CLOSE_ENOUGH * best.gains.mean()))


def cluster_users(rows: csr_array, wanted: int | None, random: np.random.Generator) -> Choice:
    """Clusters of at least `MIN_SEGMENT_USERS` rows, or one. The rows are in random order."""
    room = rows.shape[0] // MIN_SEGMENT_USERS
    if wanted == 1 or room < 2:
        return Choice(_as_one(rows), held_back=wanted != 1)
    if wanted is None:
        return _best_number(rows, min(MAX_CHOSEN, room), random)
    found = _given_number(rows, min(wanted, room), random)
    return Choice(found, held_back=len(found.sizes) < wanted)


def _as_one(rows: csr_array) -> Clustering:
    return Clustering(np.zeros((rows.shape[1], 1)), np.zeros(rows.shape[0], np.int64))


def _given_number(rows: csr_array, count: int, random: np.random.Generator) -> Clustering:
    """Clusters that come out too small are dissolved, so it can take a start with more to end with `count`."""
    attempts = []
    for start in (count, count + 1, count + 2, count + 3 + count // 2):
        found = cluster(rows, embed(rows, start, random), start, random)
        attempts.append(without_small(rows, found, MIN_SEGMENT_USERS, count))
        if len(attempts[-1].sizes) == count:
            break
    return max(attempts, key=lambda found: len(found.sizes))


def _best_number(rows: csr_array, most: int, random: np.random.Generator) -> Choice:
    trial = rows[:_TRIAL_USERS]
    cut = int(_TRAINING_SHARE * trial.shape[0])
    training, held_out = trial[:cut], trial[cut:]
    embedded = embed(training, most, random)
    trials = [_Trial(_as_one(training).centroids, np.zeros(held_out.shape[0]))]
    best = trials[0]
    while len(trials) < min(most, best.count + _PATIENCE):
        found = cluster(training, embedded, len(trials) + 1, random)
        trials.append(_Trial(found.centroids, _gains(training, found, held_out)))
        best = max(best, trials[-1], key=lambda trial: trial.gains.mean())
    chosen = next(trial for trial in trials if trial.rivals(best))
    final = without_small(rows, refine(rows, chosen.centroids), MIN_SEGMENT_USERS, most)
    return Choice(final, held_back=len(final.sizes) < chosen.count or chosen.count == most < MAX_CHOSEN)


def _gains(training: csr_array, found: Clustering, held_out: csr_array) -> np.ndarray:
    """For each held-out user: how much likelier a page of theirs is in the segment that their other pages point to
    than on the whole site, as a mean log ratio. It is below 0 where the segments are noise.
    """
    readers = cluster_sums(training.sign(), found.labels, len(found.sizes))
    shares = (readers.sum(axis=0) + 1) / (readers.sum() + len(found.sizes))
    lift = (readers / shares + _PRIOR_USERS) / (readers.sum(axis=1, keepdims=True) + _PRIOR_USERS)
    pages_read = np.diff(held_out.indptr)
    user = np.repeat(np.arange(len(pages_read)), pages_read)
    by_the_others = (held_out @ found.centroids)[user] - held_out.data[:, None] * found.centroids[held_out.indices]
    gain = np.log(_DOUBT + (1 - _DOUBT) * lift[held_out.indices, by_the_others.argmax(axis=1)])
    return np.bincount(user, gain * (by_the_others.max(axis=1) > 1e-12), len(pages_read)) / np.maximum(pages_read, 1)
