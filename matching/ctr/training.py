"""From a labelled table to a calibrated model: tune on held-out rows, weigh and calibrate there, refit on all."""

import math
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from importlib.util import find_spec
from typing import TYPE_CHECKING, Literal, TypeVar

import numpy as np
import polars as pl
from scipy.special import expit
from threadpoolctl import threadpool_limits

from matching.ctr.features import Field, Rows, SlotMix, encode, find_fields
from matching.ctr.metrics import Scored, calibrate, chance_shift
from matching.ctr.model import CtrModel, Member, Training
from matching.ctr.models.factorization import factorization_machine
from matching.ctr.models.learner import Learner
from matching.ctr.models.linear import Linear
from matching.ctr.models.trees import Boosted, Forest
from matching.ctr.sampling import Sample, Table, as_table, draw_sample, sample_table
from matching.ctr.saving import save_model
from matching.ctr.settings import LOOKALIKES, NEURAL, DataSettings, NetworkSettings, check_model_name
from matching.errors import InputError
from matching.kernels.hashing import combine_hashes
from matching.storage.files import LOCAL
from matching.tables.cells import Cells, as_number
from matching.tables.times import as_time, event_time, holds_times

if TYPE_CHECKING:
    import pandas as pd

_SMALL_TABLE = 20_000
_LEAK_AUC = 0.995
_T = TypeVar("_T")
MIN_EACH = 10
FOLDS = 5
_ENOUGH_HELD_OUT = 3_000
"""Of the rarer outcome, to weigh a blend and calibrate it."""


@dataclass(frozen=True)
class Arranged:
    """Rows by time, or else shuffled with the clicks spread evenly. The order that they came in plays no part."""

    rows: Rows
    order: np.ndarray
    """Where each row stands in the sample."""
    source: str
    time_column: str | None

    def cut(self, held_share: float) -> int:
        """Where the last rows start. Rows of one time stay together, if that comes near the share."""
        count, times = len(self.rows), self.rows.times
        cut = round(count * (1 - held_share))
        if times is not None and len(changes := np.flatnonzero(times[1:] != times[:-1]) + 1):
            nearest = int(changes[np.abs(changes - cut).argmin()])
            cut = nearest if abs(nearest - cut) <= count * min(held_share, 1 - held_share) * 0.75 else cut
        for side, clicked in (("earlier", self.rows.clicked[:cut]), ("latest", self.rows.clicked[cut:])):
            if clicked.all() or not clicked.any():
                cause = (
                    f"by {self.time_column!r}, the {side} rows all have one label. Give more rows, or --split random"
                    if self.time_column
                    else f"holding out {held_share:.1%} leaves one side with a single label. Give more rows"
                )
                raise InputError(f"{self.source}: {cause}.")
        return cut

    def held_out(self, most: int) -> list[slice]:
        """The latest fifth; or as many fifths as it takes to hold enough clicks."""
        count, clicks = len(self.rows), int(self.rows.clicked.sum())
        if self.rows.times is not None:
            return [slice(self.cut(1 / FOLDS), count)]
        wanted = min(most, math.ceil(_ENOUGH_HELD_OUT * FOLDS / min(clicks, count - clicks)))
        return [slice(count * fold // FOLDS, count * (fold + 1) // FOLDS) for fold in range(wanted)]


def train_ctr(
    impressions: "pd.DataFrame | pl.DataFrame | str | os.PathLike[str]",
    label: str = "clicked",
    *,
    model: str = "auto",
    out: str | os.PathLike[str] | None = None,
    impressions_column: str | None = None,
    ignore: Sequence[str] = (),
    categorical: Sequence[str] = (),
    time: str | None = DataSettings.time,
    split: Literal["auto", "random"] = DataSettings.split,
    max_rows: int = DataSettings.max_rows,
    seed: int = DataSettings.seed,
    browsing: "pd.DataFrame | pl.DataFrame | str | os.PathLike[str] | None" = None,
    embedding_size: int | None = NetworkSettings.embedding_size,
    layers: Sequence[int] = NetworkSettings.layers,
    batch_size: int | None = NetworkSettings.batch_size,
    epochs: int = NetworkSettings.epochs,
    alpha: float | None = NetworkSettings.alpha,
) -> CtrModel:
    """Train a calibrated model of click-through rates, as `admatch ctr train` does.

    Parameters
    ----------
    impressions
        A row for each impression, or counts: a frame, or the path of a file, folder or glob on this machine.
    label, impressions_column
        The column that says whether the ad was clicked. Or the counts of clicks and of impressions; beside
        `label="clicks"`, a column named impressions is found.
    model
        auto, lr, tree, forest, boosted or fm. With the extra [neural]: ffm, dnn, wide-deep, deepfm, nfm, pnn, can,
        lstm-adaboost or lookalike.
    out
        A folder to save the model in, for `--ctr-model` and `admatch ctr predict`.
    ignore, categorical
        Columns to leave out, and columns that hold ids or names whatever they look like.
    time, split
        The latest rows by the column `time`, which by default is found, are held out; or random ones.
    max_rows, seed
        A larger table is sampled down to so many rows. The seed fixes all randomness.
    browsing, alpha
        For lookalike: a table of user and page, and its weight against the clicks, from 0 to 1.
    embedding_size, layers, batch_size, epochs
        Of the networks; the first and the last also of fm.

    Returns
    -------
    CtrModel
        Its `predict(frame)` gives each row's pCTR, and `training` says how it did. `match` takes it as `ctr_model`.

    Raises
    ------
    InputError
        For a table or a setting that cannot be used, with the cause.
    """
    data = DataSettings(label, _columns(ignore), _columns(categorical), time, split, max_rows, seed, impressions_column)
    network = NetworkSettings(embedding_size, tuple(layers), batch_size, epochs, alpha)
    check_available(model, browsing is not None)
    if out is not None and "://" in os.fspath(out):
        raise InputError(f"out {out}: name a folder on this machine, or use `admatch ctr train`.")
    visits = None
    if browsing is not None:
        check_reads_browsing([model])
        from matching.ctr.models.lookalike import read_browsing, sample_browsing

        if isinstance(browsing, str | os.PathLike):
            visits = read_browsing(LOCAL, os.fspath(browsing), data)
        else:
            visits = sample_browsing([as_table(browsing, "browsing")], data, "browsing")
    if isinstance(impressions, str | os.PathLike):
        sample = sample_table(LOCAL, os.fspath(impressions), data)
    else:
        sample = draw_sample([as_table(impressions, "impressions")], data, "impressions")
    trained = train(sample, data, model, network, visits)
    if out is not None:
        save_model(LOCAL, os.fspath(out), trained)
    return trained


def _columns(names: Sequence[str]) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(names)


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
        from matching.ctr.models.lookalike import lookalike, shared_fields

        fields, visits = shared_fields(sample.table, browsing, settings.seed)
        arranged = arrange(sample, settings, fields)
        learners: dict[str, Learner] = {model: lookalike(model, visits, network, settings.seed)}
    else:
        arranged = arrange(sample, settings)
        learners = _learners(model, arranged.rows, network, settings.seed)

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
    slots = SlotMix.of(rows, np.take(sample.weights, rows.clicked))
    return CtrModel(model, rows.fields, members, intercept, _describe(sample, arranged, held_out, settings), slots)


def has_jax() -> bool:
    return find_spec("jax") is not None


def check_available(model: str, has_browsing: bool) -> None:
    check_model_name(model)
    if model in NEURAL and not has_jax():
        raise InputError(f"Training {model} needs admatch's extra [neural]. In the checkout: pip install '.[neural]'")
    if model in LOOKALIKES and not has_browsing:
        raise InputError(f"{model} needs --browsing: a table of user and page.")


def check_reads_browsing(models: Sequence[str]) -> None:
    if not set(models) & set(LOOKALIKES):
        raise InputError("Only the lookalike models read --browsing. Choose one, or leave it out.")


def _learners(model: str, rows: Rows, network: NetworkSettings, seed: int) -> dict[str, Learner]:
    if model in NEURAL:
        from matching.ctr.models.neural import lstm_adaboost, neural

        if model == "lstm-adaboost":
            return {model: lstm_adaboost(network, seed)}
        return {model: neural(model, rows, network, seed)}
    if model == "auto":
        return {
            "boosted crosses": Boosted(seed, crosses=True),
            "boosted": Boosted(seed),
            "fm": factorization_machine(NetworkSettings(), rows.starts[-1], seed),
            "lr": Linear(),
        }
    baselines: dict[str, Learner] = {
        "lr": Linear(),
        "tree": Forest(1, seed),
        "forest": Forest(100, seed),
        "boosted": Boosted(seed),
        "fm": factorization_machine(network, rows.starts[-1], seed),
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
        overclicked_rows=sample.overclicked,
        result_columns=sample.results,
    )


def _leaking_columns(rows: Rows) -> list[str]:
    """Those whose click rates on half of the rows rank the other half all but perfectly."""
    rows = rows[np.random.default_rng(0).permutation(len(rows))[:40_000]]
    known, other, size = rows[::2], rows[1::2], rows.starts[-1]
    clicks = np.bincount(known.codes[known.clicked].ravel(), minlength=size)
    rates = (clicks + rows.clicked.mean()) / (np.bincount(known.codes.ravel(), minlength=size) + 1)
    aucs = [Scored(other.clicked, rates[codes]).figures()["auc"] for codes in other.codes.T]
    return sorted({field.column for field, auc in zip(rows.fields, aucs, strict=True) if auc > _LEAK_AUC})


def arrange(sample: Sample, settings: DataSettings, given: tuple[Field, ...] = ()) -> Arranged:
    """`given` are fields that take the place of those that their columns would get."""
    table, clicks = sample.table, int(sample.clicked.sum())
    if min(clicks, len(sample.clicked) - clicks) < MIN_EACH:
        raise InputError(
            f"{table.source}: {settings.label!r} has {clicks:,} clicks in {len(sample.clicked):,} rows. "
            f"A model needs at least {MIN_EACH} rows with a click and {MIN_EACH} without."
        )
    categorical = table.require(settings.categorical, "--categorical names")
    if settings.time:
        time_column: str | None = table.require([settings.time], "--time names")[0]
    else:
        time_column = event_time(
            [c for c in sorted(table.columns) if c not in categorical and holds_times(table.cells(c))]
        )
    replaced = {field.column for field in given}
    fields = (
        *given,
        *(field for field in find_fields(table, categorical, time_column) if field.column not in replaced),
    )
    if not fields:
        raise InputError(
            f"{table.source}: there is nothing to learn from. Beside {settings.label!r}, "
            "add a column of numbers that vary or of names that repeat."
        )
    rows = encode(table, fields, sample.clicked)
    times = _times(table.cells(time_column)) if time_column and settings.split == "auto" else None
    order = _shuffled(rows, times, settings.seed)
    if times is None:
        return Arranged(rows[order], order, table.source, None)
    order = order[np.argsort(times[order], kind="stable")]
    return Arranged(replace(rows, times=times)[order], order, table.source, time_column)


def _times(cells: Cells) -> np.ndarray | None:
    """None if they put the rows in no order. A row with no time counts among the earliest."""
    read = as_time(cells).dt.epoch("s") if holds_times(cells) else as_number(cells)
    return read.fill_null(strategy="min").to_numpy() if read.drop_nulls().n_unique() > 1 else None


def _shuffled(rows: Rows, times: np.ndarray | None, seed: int) -> np.ndarray:
    """The rows are sorted by what they hold before they are shuffled, which undoes the order that they came in."""
    content = rows.clicked.astype(np.uint64)
    for column in (*rows.codes.T, *np.nan_to_num(rows.numbers).view(np.uint32).T):
        content = combine_hashes(content, column.astype(np.uint64))
    by_content = np.argsort(content) if times is None else np.lexsort((times, content))
    order = np.random.default_rng(seed).permutation(by_content)
    clicked = rows.clicked[order]
    place = np.where(clicked, (clicked.cumsum() - 0.5) / clicked.sum(), ((~clicked).cumsum() - 0.5) / (~clicked).sum())
    return order[np.argsort(place, kind="stable")]
