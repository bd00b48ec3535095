"""What fits a model, and the early stopping of all that learn in stages."""

import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple, Protocol

import numpy as np

from matching.ctr.features import Rows
from matching.ctr.metrics import calibrated_loss
from matching.ctr.models.scorers import Scorer
from matching.errors import InputError

_MAX_ROWS = 50_000
_MAX_WEIGHTS = 100_000_000
_WORTHWHILE = 3e-4
"""The share of the loss that a stage must gain to earn more patience."""


class Learner(Protocol):
    def fit(self, rows: Rows, validation: Rows | None = None) -> Scorer:
        """With `validation`, chooses when to stop and how much to shrink. Without, repeats the last choice."""


class Stage(NamedTuple):
    number: int
    """From 1."""
    scorer: Scorer
    loss: float


class Staged:
    """A learner. `stages(rows, choice)` yields models that are trained longer and longer, and `choices` are the values
    of one setting, to be tried in order until the loss rises."""

    def __init__(
        self, stages: Callable[[Rows, float], Iterator[Scorer]], choices: Sequence[float], patience: int = 3
    ) -> None:
        self.stages, self.choices, self.patience = stages, choices, patience
        self.choice, self.last_stage = choices[0], 1

    def fit(self, rows: Rows, validation: Rows | None = None) -> Scorer:
        if validation is None:
            return deque(islice(self.stages(rows, self.choice), self.last_stage), maxlen=1)[0]
        least = np.inf
        for choice in self.choices:
            stage = best_stage(self.stages(rows, choice), validation, self.patience)
            if stage.loss < least:
                best, least, self.choice, self.last_stage = stage.scorer, stage.loss, choice, stage.number
            elif stage.loss > least * 1.002:  # under heavy penalties all vectors are zero, and losses tie
                break
        return best


def best_stage(stages: Iterable[Scorer], validation: Rows, patience: int) -> Stage:
    """The stage with the lowest log loss once it is calibrated, as the finished model will be."""
    validation = validation[:: math.ceil(len(validation) / _MAX_ROWS)]
    least, gained = np.inf, 0
    for number, scorer in enumerate(stages, 1):
        loss = calibrated_loss(validation.clicked, scorer.logits(validation))
        if loss < least * (1 - _WORTHWHILE):
            gained = number
        if loss < least:
            best, least = Stage(number, scorer, loss), loss
        if number - gained >= patience:
            break
    return best


def check_size(model: str, weights: int) -> None:
    if weights > _MAX_WEIGHTS:
        raise InputError(
            f"{model} would have {weights:,} weights, over the limit of {_MAX_WEIGHTS:,}. "
            "Lower --embedding-size or --max-rows, or --ignore some columns."
        )
