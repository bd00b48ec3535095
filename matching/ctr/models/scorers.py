"""A fitted model as plain arrays, and its log-odds for encoded rows. Nothing here needs scikit-learn or JAX."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from matching.ctr.features import Rows
from matching.ctr.models.crosses import cross_places
from matching.ctr.models.history import with_history
from matching.ctr.models.networks import NETWORKS
from matching.ctr.models.target_encoding import tree_inputs
from matching.kernels.intrinsics import compiled_with

Arrays = Mapping[str, np.ndarray]
KINDS = {*NETWORKS, "boosted", "forest", "vote"}
_CHUNK_VALUES = 1 << 19  # embedded at once, to stay in the cache


@dataclass(frozen=True)
class Scorer:
    kind: str
    arrays: Arrays

    def logits(self, rows: Rows) -> np.ndarray:
        if self.kind in NETWORKS:
            logits = network_logits(self.kind, self.arrays, rows.codes)
            if "crosses" in self.arrays:
                logits += self.arrays["cross_weights"][cross_places(self.arrays, rows)].sum(1)
            return logits
        if self.kind == "vote":
            return self._votes(with_history(self.arrays, rows.codes))
        nodes = (self.arrays[name] for name in ("roots", "feature", "threshold", "children", "value"))
        total = _sum_of_leaves(tree_inputs(self.arrays, rows), *nodes)
        if self.kind == "boosted":
            return total + self.arrays["bias"]
        share = total / len(self.arrays["roots"])
        return np.log(share / (1 - share))

    def _votes(self, codes: np.ndarray) -> np.ndarray:
        """But for the histories, every array has one entry for each voter."""
        stacked = {name: values for name, values in self.arrays.items() if not name.startswith("history")}
        total = np.zeros(len(codes))
        for voter, say in enumerate(self.arrays["say"]):
            total += say * vote_of({name: values[voter] for name, values in stacked.items()}, codes)
        return total


def network_logits(network: str, arrays: Arrays, codes: np.ndarray) -> np.ndarray:
    table, logits = arrays["table"], np.empty(len(codes))
    step = max(_CHUNK_VALUES // (codes.shape[1] * max(table.shape[1], 8)), 1)
    for start in range(0, len(codes), step):
        logits[start : start + step] = NETWORKS[network].logits(arrays, table.take(codes[start : start + step], axis=0))
    return logits + arrays["bias"]


def vote_of(arrays: Arrays, codes: np.ndarray) -> np.ndarray:
    """An LSTM's vote, from -1 for surely no click to 1."""
    return np.tanh(network_logits("lstm", arrays, codes) / 2)


@compiled_with(boundscheck=True)
def _sum_of_leaves(
    inputs: np.ndarray,
    roots: np.ndarray,
    feature: np.ndarray,
    threshold: np.ndarray,
    children: np.ndarray,
    value: np.ndarray,
) -> np.ndarray:
    """A node's three children are for up to the threshold, over it, and NaN. They come after it; a leaf has none."""
    total = np.zeros(len(inputs))
    for start in range(0, len(inputs), 512):
        for root in roots:
            for row in range(start, min(start + 512, len(inputs))):
                node = root
                while True:
                    number = inputs[row, feature[node]]
                    child = children[node, (number > threshold[node]) + 2 * np.isnan(number)]
                    if child <= node:
                        break
                    node = child
                total[row] += value[node]
    return total
