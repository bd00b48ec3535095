"""How many segments there are: the fewest that tell best which pages a user reads, judged on users held out."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from matching.segments.kmeans import Clustering, cluster, cluster_sums, embed, refine, without_small
from matching.segments.settings import MIN_SEGMENT_USERS

MAX_CHOSEN = 20
_TRIAL_USERS = 30_000
_TRAINING_SHARE = 0.75
_PATIENCE = 3
_CLOSE_ENOUGH = 0.02
"""More segments must add this share to the gain."""
_PRIOR_USERS = 5
_DOUBT = 0.1


class Choice(NamedTuple):
    clustering: Clustering
    held_back: bool
    """There might have been more segments, but for the floor on their size."""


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
    starts = [count, count + 1, count + 2, count + 3 + count // 2]
    embedded = embed(rows, starts[-1], random)
    attempts = []
    for start in starts:
        attempts.append(without_small(rows, cluster(rows, embedded, start, random), MIN_SEGMENT_USERS, count))
        if len(attempts[-1].sizes) == count:
            break
    return max(attempts, key=lambda found: len(found.sizes))


def _best_number(rows: csr_array, most: int, random: np.random.Generator) -> Choice:
    trial = rows[:_TRIAL_USERS]
    cut = int(_TRAINING_SHARE * trial.shape[0])
    training, held_out = trial[:cut], trial[cut:]
    embedded = embed(training, most, random)
    best, best_gains, best_count = _as_one(training), np.zeros(held_out.shape[0]), 1
    for count in range(2, most + 1):
        found = cluster(training, embedded, count, random)
        gains = _gains(training, found, held_out)
        step = gains - best_gains
        errors = 3 if best_count == 1 else 1  # that there are segments at all needs firm evidence
        if step.mean() > max(errors * step.std() / np.sqrt(len(step)), _CLOSE_ENOUGH * best_gains.mean()):
            best, best_gains, best_count = found, gains, count
        elif count - best_count >= _PATIENCE:
            break
    final = without_small(rows, refine(rows, best.centroids), MIN_SEGMENT_USERS, most)
    return Choice(final, held_back=len(final.sizes) < best_count or best_count == most < MAX_CHOSEN)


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
