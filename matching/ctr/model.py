"""A trained CTR model."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import polars as pl
from scipy.special import expit

from matching.ctr.features import Field, Rows, encode
from matching.ctr.sampling import Table, as_table
from matching.ctr.scorers import Scorer

if TYPE_CHECKING:
    import pandas as pd

_BATCH = 1 << 16
_SUREST = 16.0  # log-odds; no click is ever called certain or impossible


class Member(NamedTuple):
    name: str
    weight: float
    scorer: Scorer


@dataclass(frozen=True)
class Training:
    """What a model was trained on, and how it did on the held-out rows that also tuned it."""

    label: str
    rows: int
    clicks: int
    sampled_rows: int
    unlabelled_rows: int
    time_column: str | None
    """Where there is one, the latest rows were held out."""
    unused_columns: list[str]
    leaking_columns: list[str]
    """Each of these alone all but gives the label away."""
    held_out_rows: int
    auc: float
    log_loss: float
    constant_log_loss: float
    """Of giving every row the overall click rate."""
    seed: int


@dataclass(frozen=True)
class CtrModel:
    """Arrays that never change, so it can be pickled to workers and used from many threads."""

    name: str
    fields: tuple[Field, ...]
    members: tuple[Member, ...]
    intercept: float
    training: Training

    @property
    def columns(self) -> list[str]:
        """The columns that `predict` needs. Their case and spacing do not matter."""
        return list(dict.fromkeys(field.column for field in self.fields))

    def predict(self, frame: "pl.DataFrame | pd.DataFrame", source: str = "the table") -> np.ndarray:
        """Each row's chance of a click. Unseen values and empty cells are ordinary; `source` is for messages."""
        return self.predict_encoded(self.encode(as_table(frame, source)))

    def encode(self, table: Table) -> Rows:
        table.require(self.columns, "the model needs")
        return encode(table, self.fields)

    def predict_encoded(self, rows: Rows) -> np.ndarray:
        logits = np.full(len(rows), self.intercept)
        for start in range(0, len(rows), _BATCH):
            for member in self.members:
                logits[start : start + _BATCH] += member.weight * member.scorer.logits(rows[start : start + _BATCH])
        return expit(logits.clip(-_SUREST, _SUREST))
