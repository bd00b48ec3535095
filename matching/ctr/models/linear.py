"""Logistic regression on one weight for each value or bin."""

import numpy as np
from scipy import sparse
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from matching.ctr.features import FIRST_VALUE, Field, Rows
from matching.ctr.metrics import log_loss
from matching.ctr.models.scorers import Scorer
from matching.ctr.models.target_encoding import telling_pairs

_VALUES_OF_C = (0.003, 0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0)


class Linear:
    def __init__(self) -> None:
        self.C = 0.1
        """As in scikit-learn: the inverse of the penalty on the weights."""

    def fit(self, rows: Rows, validation: Rows | None = None) -> Scorer:
        basis = sparse.block_diag([_basis(field) for field in rows.fields], format="csr")
        bounds = np.arange(0, rows.codes.size + 1, len(rows.fields), dtype=np.int32)
        one_hot = sparse.csr_array(
            (np.ones(rows.codes.size), rows.codes.ravel(), bounds), shape=(len(rows), basis.shape[0])
        )
        design = one_hot @ basis
        # The tolerance is on a mean over all rows, in which a rare value's few rows would be lost.
        regression = LogisticRegression(solver="newton-cg", tol=0.3 / len(rows), warm_start=True)

        def fitted(c: float) -> Scorer:
            regression.set_params(C=c).fit(design, rows.clicked)
            table = (basis @ regression.coef_.T).astype(np.float32)
            return Scorer("linear", {"table": table, "bias": regression.intercept_.copy()})

        if validation is None:
            return fitted(self.C)
        least = np.inf
        for c in _VALUES_OF_C:
            scorer = fitted(c)
            if (loss := log_loss(validation.clicked, scorer.logits(validation))) >= least:
                break
            best, least, self.C = scorer, loss, c
        return best


def beyond_linear(rows: Rows) -> list[tuple[int, int]]:
    """The pairs of fields that tell of clicks which a logistic regression leaves unexplained."""
    return telling_pairs(rows, expit(Linear().fit(rows).logits(rows)))


def _basis(field: Field) -> sparse.sparray:
    """Codes × weights. Bins also share a slope and overlapping bumps, so that neighbours learn from each other."""
    own = sparse.eye_array(field.size)
    bins = field.size - FIRST_VALUE
    if field.kind == "category" or bins < 4:
        return own
    place = np.linspace(0, 1, bins)[:, None]
    bumps = np.maximum(1 - np.abs(place - np.linspace(0, 1, 7)) * 6, 0)
    shared = np.pad(np.hstack([6 * place - 3, 2 * bumps]), ((FIRST_VALUE, 0), (0, 0)))
    return sparse.hstack([own / 2, sparse.csr_array(shared)])
