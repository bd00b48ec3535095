"""How good predicted click rates are, with bootstrap intervals."""

import numpy as np
import polars as pl

_RESAMPLES = 200
_CALIBRATION_BINS = 10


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
