"""A decision tree, a random forest and boosted trees: grown by scikit-learn, and kept as plain arrays."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.special import logit
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier

from matching.ctr.features import Rows
from matching.ctr.metrics import calibrated_loss
from matching.ctr.models.linear import beyond_linear
from matching.ctr.models.scorers import Scorer
from matching.ctr.models.target_encoding import fit_rates, tree_inputs

_LEAF_SIZES = (1000, 300, 100, 30, 10, 3)
_ROWS_TO_A_TREE = 50_000


class _Nodes(NamedTuple):
    feature: np.ndarray
    threshold: np.ndarray
    left: np.ndarray
    right: np.ndarray
    missing_goes_left: np.ndarray
    is_leaf: np.ndarray
    value: np.ndarray


class Forest:
    """With one tree, that tree sees every row and feature. The size of the leaves is chosen on held-out rows."""

    def __init__(self, trees: int, seed: int) -> None:
        self.trees, self.seed, self.leaf_size = trees, seed, 30

    def fit(self, rows: Rows, validation: Rows | None = None) -> Scorer:
        rates, inputs = fit_rates(rows, [])

        def grown(trees: int, leaf_size: int) -> Scorer:
            forest = RandomForestClassifier(trees, min_samples_leaf=leaf_size, random_state=self.seed)
            if self.trees == 1:
                forest.set_params(bootstrap=False, max_features=None)
            else:
                forest.set_params(max_samples=min(len(rows), _ROWS_TO_A_TREE))
            forest.fit(inputs, rows.clicked)
            return Scorer("forest", rates | _packed([_smoothed(tree.tree_, rows.clicked.mean()) for tree in forest]))

        if validation is not None:
            least = np.inf
            for leaf_size in (size for size in _LEAF_SIZES if size <= max(len(rows) / 30, 3)):
                loss = calibrated_loss(validation.clicked, grown(min(self.trees, 20), leaf_size).logits(validation))
                if loss > least:
                    break
                least, self.leaf_size = loss, leaf_size
        return grown(self.trees, self.leaf_size)


class Boosted:
    """With `crosses`, the trees also see how each telling pair of values was clicked."""

    def __init__(self, seed: int, crosses: bool = False) -> None:
        self.seed, self.crosses, self.rounds = seed, crosses, 100

    def fit(self, rows: Rows, validation: Rows | None = None) -> Scorer:
        rates, inputs = fit_rates(rows, beyond_linear(rows) if self.crosses else [])
        inputs[:, np.isnan(inputs).all(0)] = 0  # scikit-learn cannot bin a column with no number in it
        booster = HistGradientBoostingClassifier(
            learning_rate=0.06 if len(rows) < 100_000 else 0.1,
            max_iter=self.rounds if validation is None else 1000,
            max_leaf_nodes=24,
            min_samples_leaf=int(np.clip(len(rows) / 50, 2, 20)),
            l2_regularization=5.0,
            max_features=0.4,
            early_stopping=validation is not None,
            n_iter_no_change=25,
            tol=1e-5,
            random_state=self.seed,
        )
        if validation is None:
            booster.fit(inputs, rows.clicked)
        else:
            booster.fit(inputs, rows.clicked, X_val=tree_inputs(rates, validation), y_val=validation.clicked)
            self.rounds = max(int(booster.validation_score_.argmax()), 1)
        return Scorer("boosted", rates | boosted_arrays(booster, self.rounds, rows.clicked.mean()))


def boosted_arrays(booster: HistGradientBoostingClassifier, rounds: int, click_rate: float) -> dict[str, np.ndarray]:
    """scikit-learn has no public view of these trees, so its version is capped. A test holds them to its answers."""
    names = ("feature_idx", "num_threshold", "left", "right", "missing_go_to_left", "is_leaf", "value")
    trees = [_Nodes(*(tree.nodes[name] for name in names)) for [tree] in booster._predictors[:rounds]]
    return _packed(trees) | {"bias": np.array([logit(click_rate)])}


def _smoothed(tree: Any, click_rate: float) -> _Nodes:
    """Each leaf also holds one average row, so that none is certain."""
    count = tree.weighted_n_node_samples
    share = (tree.value[:, 0, 1] * count + click_rate) / (count + 1)
    left, right = tree.children_left, tree.children_right
    return _Nodes(tree.feature, tree.threshold, left, right, tree.missing_go_to_left, left < 0, share)


def _packed(trees: Sequence[_Nodes]) -> dict[str, np.ndarray]:
    sizes = [len(tree.value) for tree in trees]
    roots = np.cumsum([0, *sizes[:-1]])
    nodes = _Nodes(*map(np.concatenate, zip(*trees, strict=True)))
    children = np.column_stack([nodes.left, nodes.right, np.where(nodes.missing_goes_left, nodes.left, nodes.right)])
    return {
        "roots": roots.astype(np.int32),
        "feature": np.where(nodes.is_leaf, 0, nodes.feature).astype(np.int32),
        "threshold": nodes.threshold,
        "children": np.where(nodes.is_leaf[:, None], 0, children + np.repeat(roots, sizes)[:, None]).astype(np.int32),
        "value": nodes.value,
    }
