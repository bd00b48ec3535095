"""How good predicted click rates are, and their calibration on rows that the model has not seen."""

import numpy as np
import polars as pl
from scipy.optimize import minimize
from scipy.special import expit, logit

_RESAMPLES = 200
_CALIBRATION_BINS = 10
_PRIOR = 5.0
"""How firmly the weights are held to an even blend, where few rows are held out."""
_NEGLIGIBLE = 0.04


class Scored:
    """Predictions beside what happened. `weights` is how many rows a non-click, and a click, stands for."""

    def __init__(
        self, clicked: np.ndarray, pctr: np.ndarray, weights: tuple[float, float] = (1, 1), threshold: float = 0.5
    ) -> None:
        self.clicked, self.pctr = clicked, pctr
        self._weights = np.where(clicked, weights[1], weights[0]).astype(float)
        self._rank = np.unique(pctr, return_inverse=True)[1]
        self._losses = -np.log(np.where(clicked, pctr, 1 - pctr).clip(1e-15))
        self._squares = (pctr - clicked) ** 2
        self._outcome = 2 * clicked + (pctr > threshold)
        self._bin = np.searchsorted(self.quantile(np.arange(1, _CALIBRATION_BINS) / _CALIBRATION_BINS), pctr)

    def quantile(self, shares: np.ndarray | float) -> np.ndarray:
        return np.quantile(self.pctr, shares, weights=self._weights, method="inverted_cdf")

    def figures(self, repeats: np.ndarray | int = 1) -> dict[str, float]:
        """`repeats` is how often each row counts. A figure with nothing to divide by is 0."""
        weights = self._weights * repeats
        clicks = weights * self.clicked
        total = weights.sum()
        ups, downs = np.bincount(self._rank, clicks), np.bincount(self._rank, weights - clicks)
        passed, false_alarms, missed, caught = np.bincount(self._outcome, weights, 4)
        ratios = {
            "auc": (ups @ (downs.cumsum() - downs / 2), ups.sum() * downs.sum()),
            "log_loss": (weights @ self._losses, total),
            "rmse": ((weights @ self._squares) ** 0.5, total**0.5),
            "accuracy": (passed + caught, total),
            "precision": (caught, caught + false_alarms),
            "recall": (caught, caught + missed),
            "f1": (2 * caught, 2 * caught + false_alarms + missed),
            "calibration": (weights @ self.pctr, clicks.sum()),
            "calibration_error": (np.abs(np.bincount(self._bin, weights * self.pctr - clicks)).sum(), total),
        }
        return {name: float(part / whole) if whole else 0.0 for name, (part, whole) in ratios.items()}

    def resampled(self, seed: int) -> pl.DataFrame:
        """The figures of each Poisson bootstrap. One seed draws the same rows for every model, so they pair up."""
        random = np.random.default_rng(seed)
        return pl.DataFrame([self.figures(random.poisson(1, len(self.pctr))) for _ in range(_RESAMPLES)])

    def confusion(self) -> dict[str, int]:
        names = ("true_negatives", "false_positives", "false_negatives", "true_positives")
        return dict(zip(names, map(round, np.bincount(self._outcome, self._weights, 4)), strict=True))

    def reliability(self) -> list[tuple[float, float]]:
        """The predicted and the observed click rate in each tenth of the rows, by prediction."""
        sums = (np.bincount(self._bin, self._weights * values) for values in (1, self.pctr, self.clicked))
        return [(predicted / rows, observed / rows) for rows, predicted, observed in zip(*sums, strict=True) if rows]


def log_loss(clicked: np.ndarray, logits: np.ndarray) -> float:
    return float(np.mean(np.logaddexp(0, logits) - clicked * logits))


def base_logit(clicked: np.ndarray) -> float:
    return float(logit((clicked.sum() + 0.5) / (len(clicked) + 1)))


def calibrate(logits: np.ndarray, clicked: np.ndarray) -> tuple[np.ndarray, float]:
    """A weight from 0 up for each column of log-odds, and an intercept. For one column, this is Platt's scaling.

    A model that adds next to nothing gets exactly 0, so that it need not be refitted, saved or run.
    """
    weights, intercept = _regress(logits, clicked)
    kept = weights >= _NEGLIGIBLE * weights.sum()
    if not kept.all():
        weights[~kept] = 0
        weights[kept], intercept = _regress(logits[:, kept], clicked)
    return weights, intercept


def chance_shift(held_out: np.ndarray, clicked: np.ndarray) -> float:
    """How far, in log-odds, the held-out rows' rate lies from all rows' by chance alone.

    A gap within two standard errors is all chance. A wider one is mostly real drift, which the model should follow.
    """
    gap = base_logit(held_out) - base_logit(clicked)
    variance = 1 / (held_out.sum() + 0.5) + 1 / ((~held_out).sum() + 0.5)
    return gap if gap**2 <= 4 * variance else float(4 * variance / gap)


def calibrated_loss(clicked: np.ndarray, scores: np.ndarray) -> float:
    [slope], intercept = _regress(scores[:, None], clicked)
    return log_loss(clicked, slope * scores + intercept)


def _regress(logits: np.ndarray, clicked: np.ndarray) -> tuple[np.ndarray, float]:
    means, count = logits.mean(0), logits.shape[1]
    design = np.column_stack([logits - means, np.ones(len(logits))])
    start = np.append(np.full(count, 1 / count), base_logit(clicked))
    firmness = np.append(np.full(count, _PRIOR), 0) / len(logits)

    def loss_and_slope(weights: np.ndarray) -> tuple[float, np.ndarray]:
        blended, pull = design @ weights, firmness * (weights - start)
        loss = log_loss(clicked, blended) + pull @ (weights - start) / 2
        return loss, (expit(blended) - clicked) @ design / len(design) + pull

    bounds = [(0, None)] * count + [(None, None)]
    best = minimize(loss_and_slope, start, jac=True, bounds=bounds, method="L-BFGS-B", tol=1e-10).x
    return best[:-1], float(best[-1] - means @ best[:-1])
