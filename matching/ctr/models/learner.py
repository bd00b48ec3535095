"""What fits a model, and the early stopping of all that learn in stages."""

import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from typing import Generic, NamedTuple, Protocol, TypeVar

import numpy as np

from matching.ctr.features import Rows
from matching.ctr.metrics import base_logit, calibrated_loss, log_loss
from matching.ctr.models.scorers import Scorer
from matching.ctr.settings import LONG_SIZE, USUAL_SIZE, NetworkSettings
from matching.errors import InputError

_MAX_ROWS = 50_000
_MAX_WEIGHTS = 100_000_000
_WORTHWHILE = 3e-4
"""The share of the loss that a stage must gain to earn more patience."""
_LITTLE_NOISE = 3 / 4
"""The share of the loss that a model leaves."""
_MAX_LONG_WEIGHTS = 10_000_000
_Choice = TypeVar("_Choice")


class Learner(Protocol):
    def fit(self, rows: Rows, validation: Rows | None = None) -> Scorer:
        """With `validation`, chooses when to stop and how much to shrink. Without, repeats the last choice."""


class Stage(NamedTuple):
    number: int
    """From 1."""
    scorer: Scorer
    loss: float


class Capacity(NamedTuple):
    """How long each value's vector is, and how hard it is shrunk."""

    size: int
    penalty: float
    row_penalty: float = 0.0
    """Added for each of the value's rows."""

    def penalties(self, codes: np.ndarray, code_count: int) -> np.ndarray:
        return self.penalty + self.row_penalty * np.bincount(codes.ravel(), minlength=code_count)


def capacities(settings: NetworkSettings, penalties: Sequence[float]) -> list[Capacity]:
    return [Capacity(settings.embedding_size or USUAL_SIZE, penalty) for penalty in penalties]


def for_memorising(settings: NetworkSettings, code_count: int) -> Capacity | None:
    """For tables in which single pairs of rare ids decide. Those need long vectors that are hardly shrunk, and common
    values must then be held back, or their products with every id would drown those pairs."""
    size = settings.embedding_size or LONG_SIZE
    return Capacity(size, 0.1, 0.005) if size * code_count <= _MAX_LONG_WEIGHTS else None


class Staged(Generic[_Choice]):
    """A learner. `stages(rows, choice)` yields models that are trained longer and longer, and `choices` are the values
    of one setting, to be tried in order until the loss rises. `further` is tried too where noise is slight."""

    def __init__(
        self,
        stages: Callable[[Rows, _Choice], Iterator[Scorer]],
        choices: Sequence[_Choice],
        patience: int = 3,
        further: _Choice | None = None,
    ) -> None:
        self.stages, self.choices, self.patience, self.further = stages, choices, patience, further
        self.choice, self.last_stage = choices[0], 1

    def fit(self, rows: Rows, validation: Rows | None = None) -> Scorer:
        if validation is None:
            return deque(islice(self.stages(rows, self.choice), self.last_stage), maxlen=1)[0]
        tried: dict[_Choice, Stage] = {}

        def attempt(choice: _Choice) -> Stage:
            """Gives the best so far."""
            tried[choice] = best_stage(self.stages(rows, choice), validation, self.patience)
            self.choice = min(tried, key=lambda choice: tried[choice].loss)
            return tried[self.choice]

        for choice in self.choices:
            best = attempt(choice)
            if tried[choice].loss > best.loss * 1.002:  # under heavy penalties all vectors are zero, and losses tie
                break
        with_no_model = log_loss(validation.clicked, np.array(base_logit(validation.clicked)))
        if self.further is not None and best.loss < with_no_model * _LITTLE_NOISE:
            best = attempt(self.further)
        self.last_stage = best.number
        return best.scorer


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
