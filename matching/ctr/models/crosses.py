"""The wide part's crosses (Cheng et al. 2016): a weight for each pair of values, in the pairs of fields that tell."""

from collections.abc import Mapping

import numpy as np

from matching.ctr.features import Rows
from matching.ctr.models.target_encoding import pair_keys


def find_crosses(rows: Rows, pairs: list[tuple[int, int]]) -> dict[str, np.ndarray]:
    """Codes differ from field to field, so one sorted list holds the keys of all pairs."""
    keys = np.unique([pair_keys(rows, *pair) for pair in pairs])
    return {"crosses": np.array(pairs, np.int32), "cross_keys": keys}


def cross_places(arrays: Mapping[str, np.ndarray], rows: Rows) -> np.ndarray:
    """Rows × pairs: each cross's place among the keys, or one past the last if training never saw it."""
    known = arrays["cross_keys"]
    keys = np.column_stack([pair_keys(rows, *pair) for pair in arrays["crosses"]])
    places = np.searchsorted(known, keys)
    return np.where(known.take(places, mode="clip") == keys, places, len(known))
