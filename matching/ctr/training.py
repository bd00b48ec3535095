"""From a labelled table to a calibrated model: tune on held-out rows, weigh and calibrate there, refit on all."""

import math
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from typing import TYPE_CHECKING, TypeVar

import numpy as np
import polars as pl
from scipy.special import expit
from threadpoolctl import threadpool_limits

from matching.ctr.calibration import calibrate, chance_shift
from matching.ctr.factorization import small_machine
from matching.ctr.features import Rows
from matching.ctr.linear import Linear
from matching.ctr.metrics import Scored
from matching.ctr.model import CtrModel, Member, Training
from matching.ctr.sampling import Sample, Table, as_table, draw_sample
from matching.ctr.scorers import Learner
from matching.ctr.settings import LOOKALIKES, NEURAL, DataSettings, NetworkSettings, check_model_name
from matching.ctr.splits import FOLDS, Arranged, arrange
from matching.ctr.trees import Boosted, Forest
from matching.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

_SMALL_TABLE = 20_000
_LEAK_AUC = 0.995
_T = TypeVar("_T")


def train(
    data: "pl.DataFrame | pd.DataFrame | Sample",
    settings: DataSettings,
    model: str = "auto",
    network: NetworkSettings = NetworkSettings(),
    browsing: Table | None = None,
) -> CtrModel:
    """`data` is a frame with the label, or what `draw_sample` kept of a longer table."""
    check_available(model, browsing is not None)
    sample = data if isinstance(data, Sample) else draw_sample([as_table(data)], settings)
    if browsing is not None and model in LOOKALIKES:
        from matching.ctr.browsing import shared_fields
        from matching.ctr.lookalike import lookalike

        fields, visits = shared_fields(sample.table, browsing, settings.seed)
        arranged = arrange(sample, settings, fields)
        learners: dict[str, Learner] = {model: lookalike(model, visits, network, settings.seed)}
    else:
        arranged = arrange(sample, settings)
        learners = _learners(model, len(arranged.rows), network, settings.seed)

    rows = arranged.rows
    # A further fold costs a whole training, which only small tables, and a blend's weights, repay.
    folds = arranged.held_out(FOLDS if model == "auto" else min(math.ceil(_SMALL_TABLE / len(rows)), FOLDS))
    clicked = np.concatenate([rows.clicked[fold] for fold in folds])
    logits = np.column_stack(_each(learners, lambda learner: _held_out_logits(learner, rows, folds)))
    weights, intercept = calibrate(logits, clicked)
    intercept += float(np.log(sample.weights[1] / sample.weights[0]))
    weight_of = {name: float(weight) for name, weight in zip(learners, weights, strict=True) if weight > 0}
    scorers = _each({name: learners[name] for name in weight_of}, lambda learner: learner.fit(rows))
    members = tuple(map(Member, weight_of, weight_of.values(), scorers))
    held_out = Scored(clicked, expit(logits @ weights + intercept), sample.weights)
    intercept -= chance_shift(clicked, rows.clicked)
    return CtrModel(model, rows.fields, members, intercept, _describe(sample, arranged, held_out, settings))


def has_jax() -> bool:
    return find_spec("jax") is not None


def check_available(model: str, has_browsing: bool) -> None:
    check_model_name(model)
    if model in NEURAL and not has_jax():
        raise InputError(f"Training {model} needs admatch's extra [neural]. In the checkout: pip install '.[neural]'")
    if model in LOOKALIKES and not has_browsing:
        raise InputError(f"{model} needs --browsing: a table of user and page.")


def _learners(model: str, row_count: int, network: NetworkSettings, seed: int) -> dict[str, Learner]:
    if model in NEURAL:
        from matching.ctr.adaboost import lstm_adaboost
        from matching.ctr.neural import neural

        if model == "lstm-adaboost":
            return {model: lstm_adaboost(network, seed)}
        return {model: neural(model, row_count, network, seed)}
    if model == "auto":
        return {
            "boosted crosses": Boosted(seed, crosses=True),
            "boosted": Boosted(seed),
            "fm": small_machine(seed),
            "lr": Linear(),
        }
    baselines: dict[str, Learner] = {
        "lr": Linear(),
        "tree": Forest(1, seed),
        "forest": Forest(100, seed),
        "boosted": Boosted(seed),
    }
    return {model: baselines[model]}


def _each(learners: dict[str, Learner], work: Callable[[Learner], _T]) -> list[_T]:
    """Side by side, each on one thread, so that the number of cores changes no sum."""

    def alone(learner: Learner) -> _T:
        with threadpool_limits(1, "openmp"):
            return work(learner)

    with threadpool_limits(1, "blas"):
        if len(learners) < 2:
            return [alone(learner) for learner in learners.values()]
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            return list(pool.map(alone, learners.values()))


def _held_out_logits(learner: Learner, rows: Rows, folds: list[slice]) -> np.ndarray:
    """The first fold tunes the learner."""
    logits = []
    for fold in folds:
        others = rows[np.r_[: fold.start, fold.stop : len(rows)]]
        logits.append(learner.fit(others, rows[fold] if fold is folds[0] else None).logits(rows[fold]))
    return np.concatenate(logits)


def _describe(sample: Sample, arranged: Arranged, held_out: Scored, settings: DataSettings) -> Training:
    counts = np.bincount(sample.clicked) * sample.weights
    used = {field.column for field in arranged.rows.fields}
    constant = Scored(held_out.clicked, np.full(len(held_out.clicked), counts[1] / counts.sum()), sample.weights)
    figures = held_out.figures()
    return Training(
        label=settings.label,
        rows=round(counts.sum()),
        clicks=round(counts[1]),
        sampled_rows=len(sample.clicked),
        unlabelled_rows=sample.unlabelled,
        time_column=arranged.time_column,
        unused_columns=[name for name in sample.table.columns if name not in used],
        leaking_columns=_leaking_columns(arranged.rows),
        held_out_rows=len(held_out.clicked),
        auc=figures["auc"],
        log_loss=figures["log_loss"],
        constant_log_loss=constant.figures()["log_loss"],
        seed=settings.seed,
    )


def _leaking_columns(rows: Rows) -> list[str]:
    """Those whose click rates on half of the rows rank the other half all but perfectly."""
    rows = rows[np.random.default_rng(0).permutation(len(rows))[:40_000]]
    known, other, size = rows[::2], rows[1::2], rows.starts[-1]
    clicks = np.bincount(known.codes[known.clicked].ravel(), minlength=size)
    rates = (clicks + rows.clicked.mean()) / (np.bincount(known.codes.ravel(), minlength=size) + 1)
    aucs = [Scored(other.clicked, rates[codes]).figures()["auc"] for codes in other.codes.T]
    return sorted({field.column for field, auc in zip(rows.fields, aucs, strict=True) if auc > _LEAK_AUC})
