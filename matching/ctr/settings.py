"""Settings for training and comparing CTR models."""

from dataclasses import dataclass
from typing import Literal

from matching.errors import InputError

BASELINES = ("lr", "tree", "forest", "boosted", "fm")
NETWORKS = ("ffm", "dnn", "wide-deep", "deepfm", "nfm", "pnn", "can")
LOOKALIKES = ("lookalike", "lookalike-base", "lookalike-disjoint", "lookalike-disjoint-lr")
NEURAL = (*NETWORKS, "lstm-adaboost", *LOOKALIKES)
MODELS = ("auto", *BASELINES, *NEURAL)
USUAL_SIZE, LONG_SIZE = 8, 64
"""Of embeddings."""


def check_model_name(name: str) -> None:
    if name not in MODELS:
        raise InputError(f"There is no model {name!r}. Choose from {', '.join(MODELS)}.")


@dataclass(frozen=True)
class DataSettings:
    label: str
    """The column that says whether the ad was clicked: 1 or 0, true or false, yes or no. Or a count of clicks."""
    ignore: tuple[str, ...] = ()
    """Columns to leave out, such as those known only after the click."""
    categorical: tuple[str, ...] = ()
    """Columns that hold ids or names, whatever they look like."""
    time: str | None = None
    """The column that orders the rows in time; by default it is found."""
    split: Literal["auto", "random"] = "auto"
    """Which rows are held out. auto: the latest, if there is a time column."""
    max_rows: int = 500_000
    """Larger tables are sampled down to this, non-clicks first. Predictions are corrected for it."""
    seed: int = 0
    """Fixes all randomness."""
    impressions_column: str | None = None
    """Where rows are counts: the column of impressions. Beside --label clicks, one named impressions is found."""

    def __post_init__(self) -> None:
        if self.split not in ("auto", "random"):
            raise InputError(f"--split {self.split}: give auto or random.")
        if self.max_rows < 100:
            raise InputError(f"--max-rows {self.max_rows}: give 100 or more.")
        if not 0 <= self.seed < 2**32:
            raise InputError(f"--seed {self.seed}: give a number from 0 to {2**32 - 1}.")


@dataclass(frozen=True)
class NetworkSettings:
    embedding_size: int | None = None
    """How many numbers stand for each value of a column; by default 8, or 64 where held-out rows gain by it."""
    layers: tuple[int, ...] = (64, 32)
    """The width of each hidden layer."""
    batch_size: int | None = None
    """Rows to a step of a network; by default from 64 to 1,024, by the size of the table."""
    epochs: int = 30
    """The most passes over the rows. Training stops sooner, once held-out rows stop gaining."""
    alpha: float | None = None
    """lookalike: the weight of browsing against clicks, from 0 to 1; by default chosen on held-out rows."""

    def __post_init__(self) -> None:
        if self.embedding_size is not None and not 1 <= self.embedding_size <= 256:
            raise InputError(f"--embedding-size {self.embedding_size}: give a number from 1 to 256.")
        if not 1 <= len(self.layers) <= 10 or not all(1 <= width <= 4096 for width in self.layers):
            raise InputError("--layers: give up to 10 widths from 1 to 4096, such as --layers 64 32.")
        if self.batch_size is not None and not 1 <= self.batch_size <= 65536:
            raise InputError(f"--batch-size {self.batch_size}: give a number from 1 to 65536.")
        if self.epochs < 1:
            raise InputError(f"--epochs {self.epochs}: give 1 or more.")
        if self.alpha is not None and not 0 <= self.alpha <= 1:
            raise InputError(f"--alpha {self.alpha}: give a number from 0 to 1.")


@dataclass(frozen=True)
class ComparisonSettings:
    models: tuple[str, ...] = ()
    """The models to compare; by default all that are installed, and the lookalike ones if there is --browsing."""
    test_share: float = 0.2
    """The share of rows that no model sees before it is scored on them."""
    threshold: float | None = None
    """The pCTR above which a click is predicted; by default so that as many are predicted as the click rate implies."""

    def __post_init__(self) -> None:
        for name in self.models:
            check_model_name(name)
        if not 0 < self.test_share < 1:
            raise InputError(f"--test-share {self.test_share}: give a number between 0 and 1, such as 0.2.")
        if self.threshold is not None and not 0 < self.threshold < 1:
            raise InputError(f"--threshold {self.threshold}: give a number between 0 and 1.")
