"""A random number for each row of a stream, which depends on what the row holds and not on where it stands."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from matching.kernels.hashing import combine_hashes, hash_text, reseeded
from matching.tables.columns import plain_name

_LONGEST_RUN = 1 << 22  # merging takes twice the memory of what is merged


class Draws:
    """Equal rows must not share a number, or all would be sampled or none. So each copy draws by its count.

    Counting them takes 8 bytes for each row of the stream.
    """

    def __init__(self, seed: int) -> None:
        self._seed = seed
        self._runs: list[np.ndarray] = []
        """The hashes of all rows so far, in a few sorted arrays."""

    def next(self, texts: Sequence[pl.Series]) -> np.ndarray:
        """From 0 to 1, for the rows of these columns. An empty cell is the same as an absent column."""
        hashes = np.zeros(len(texts[0]), np.uint64)
        for text in texts:
            [name] = hash_text(pl.Series([plain_name(text.name)]))
            hashes += reseeded(hash_text(text), int(name)) * text.is_not_null().to_numpy()
        return reseeded(combine_hashes(hashes, self._earlier_copies(hashes)), self._seed) / 2.0**64

    def _earlier_copies(self, hashes: np.ndarray) -> np.ndarray:
        order = np.argsort(hashes)
        run = hashes[order]
        counts = np.arange(len(run)) - np.searchsorted(run, run)
        for earlier in self._runs:
            firsts = np.searchsorted(earlier, run)
            met = np.flatnonzero(earlier.take(firsts, mode="clip") == run)
            counts[met] += np.searchsorted(earlier, run[met], "right") - firsts[met]
        self._remember(run)
        copies = np.empty_like(hashes)
        copies[order] = counts
        return copies

    def _remember(self, run: np.ndarray) -> None:
        while self._runs and len(self._runs[-1]) <= min(2 * len(run), _LONGEST_RUN):
            run = np.concatenate([self._runs.pop(), run])
            run.sort()
        if len(run):
            self._runs.append(run)
