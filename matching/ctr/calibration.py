"""From scores to probabilities that hold on rows that the model has not seen."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, logit

_PRIOR = 5.0
"""How firmly the weights are held to an even blend, where few rows are held out."""
_NEGLIGIBLE = 0.04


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
