"""Several models, trained on the same rows and scored on rows that none has seen: as figures, text and a chart."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from importlib.resources import files

import numpy as np
import polars as pl
from jinja2 import Environment

from matching.ctr.metrics import Scored
from matching.ctr.model import held_out_words
from matching.ctr.sampling import Sample, Table
from matching.ctr.settings import LOOKALIKES, MODELS, NEURAL, ComparisonSettings, DataSettings, NetworkSettings
from matching.ctr.training import arrange, check_available, has_jax, train

_INTERVAL = (0.025, 0.975)
_BAR = 24
FIGURES = {
    "auc": "AUC",
    "log_loss": "Log loss",
    "rmse": "RMSE",
    "accuracy": "Accuracy",
    "precision": "Precision",
    "recall": "Recall",
    "f1": "F1",
    "calibration": "Predicted ÷ real clicks",
}


@dataclass(frozen=True)
class Result:
    model: str
    scored: Scored
    resampled: pl.DataFrame
    threshold: float
    train_seconds: float
    predict_seconds: float


def chosen_models(settings: ComparisonSettings, has_browsing: bool) -> list[str]:
    usable = (name for name in MODELS if (has_jax() or name not in NEURAL) and (has_browsing or name not in LOOKALIKES))
    names = list(dict.fromkeys(settings.models or usable))
    for name in names:
        check_available(name, has_browsing)
    return names


class Comparison:
    def __init__(self, sample: Sample, data: DataSettings, settings: ComparisonSettings) -> None:
        arranged = arrange(sample, data)
        cut = arranged.cut(settings.test_share)
        self.known = sample.take(arranged.order[:cut], f"{arranged.source}, without its test rows")
        self.test = sample.take(arranged.order[cut:], arranged.source)
        self.time_column = arranged.time_column
        self.data, self._settings = data, settings

    def run(self, name: str, network: NetworkSettings = NetworkSettings(), browsing: Table | None = None) -> Result:
        started = time.perf_counter()
        model = train(self.known, self.data, name, network, browsing)
        trained = time.perf_counter()
        pctr = model.predict(self.test.table.frame, self.test.table.source)
        return self.judge(name, pctr, trained - started, time.perf_counter() - trained)

    def judge(self, name: str, pctr: np.ndarray, train_seconds: float, predict_seconds: float) -> Result:
        counts = np.bincount(self.known.clicked) * self.known.weights
        # At 0.5, a model of rare clicks would predict none.
        threshold = self._settings.threshold or float(
            Scored(self.test.clicked, pctr, self.test.weights).quantile(counts[0] / counts.sum())
        )
        scored = Scored(self.test.clicked, pctr, self.test.weights, threshold)
        return Result(name, scored, scored.resampled(self.data.seed), threshold, train_seconds, predict_seconds)


def ranked(results: Sequence[Result]) -> list[Result]:
    return sorted(results, key=lambda result: result.scored.figures()["log_loss"])


def result_table(results: Sequence[Result]) -> pl.DataFrame:
    """Best first. Each figure has its 95% interval in `_low` and `_high`; `behind` is log loss over the best's."""
    return pl.DataFrame(_rows(ranked(results)))


def _rows(results: Sequence[Result]) -> Iterator[dict[str, object]]:
    best = results[0]
    for result in results:
        figures = result.scored.figures()
        figures["behind"] = figures["log_loss"] - best.scored.figures()["log_loss"]
        resampled = result.resampled.with_columns(behind=pl.col("log_loss") - best.resampled["log_loss"])
        row: dict[str, object] = {"model": result.model}
        for name, value in figures.items():
            low, high = np.quantile(resampled[name].to_numpy(), _INTERVAL)
            row |= {name: value, f"{name}_low": float(low), f"{name}_high": float(high)}
        yield {
            **row,
            "threshold": result.threshold,
            **result.scored.confusion(),
            "train_seconds": result.train_seconds,
            "predict_seconds": result.predict_seconds,
        }


def comparison_heading(comparison: Comparison) -> str:
    known, test = len(comparison.known.clicked), len(comparison.test.clicked)
    return (
        f"Trained on {known:,} rows and scored on {test:,} others, {held_out_words(comparison.time_column)}. "
        "Intervals are 95%."
    )


def comparison_tables(results: pl.DataFrame) -> Iterator[tuple[list[str], list[list[str]]]]:
    """The heading and rows of each table. Each fits 100 columns."""
    rows = results.to_dicts()
    least, most = min(results["auc_low"]), max(results["auc_high"])

    def figure(row: dict, name: str, digits: int = 4) -> str:
        return f"{row[name]:.{digits}f} ±{(row[name + '_high'] - row[name + '_low']) / 2:.{digits}f}"

    def bar(row: dict) -> str:
        low, value, high = (
            round((_BAR - 1) * (row[name] - least) / (most - least or 1)) for name in ("auc_low", "auc", "auc_high")
        )
        return "".join("o" if place == value else "-" if low <= place <= high else " " for place in range(_BAR))

    yield (
        ["Model", "AUC", "", "Log loss", "Behind the best"],
        [[row["model"], figure(row, "auc"), bar(row), figure(row, "log_loss"), figure(row, "behind")] for row in rows],
    )
    yield (
        ["Model", "RMSE", FIGURES["calibration"], "Calibration error", "Train", "Predict"],
        [
            [
                row["model"],
                *(figure(row, name) for name in ("rmse", "calibration", "calibration_error")),
                *(f"{row[name]:.2f} s" for name in ("train_seconds", "predict_seconds")),
            ]
            for row in rows
        ],
    )
    decisions = ("accuracy", "precision", "recall", "f1")
    yield (
        ["Model", *(FIGURES[name] for name in decisions)],
        [[row["model"], *(figure(row, name, 3) for name in decisions)] for row in rows],
    )
    outcomes = ("true_positives", "false_positives", "false_negatives", "true_negatives")
    yield (
        ["Model", "Threshold", *(name.replace("_", " ").capitalize() for name in outcomes)],
        [[row["model"], f"{row['threshold']:.3g}", *(f"{row[name]:,}" for name in outcomes)] for row in rows],
    )


def comparison_chart(results: Sequence[Result], title: str) -> str:
    table = result_table(results)
    panels = []
    for name, heading in (FIGURES | {"train_seconds": "Seconds to train"}).items():
        values, lows, highs = (table.get_column(name + end, default=table[name]) for end in ("", "_low", "_high"))
        least, most = min(*lows, *values), max(*highs, *values)
        marks = [
            [(value - least) / (most - least or 1) for value in row] for row in zip(lows, values, highs, strict=True)
        ]
        panels.append({"heading": heading, "least": least, "most": most, "marks": marks})
    curves = [result.scored.reliability() for result in ranked(results)]
    template = files(__package__).joinpath("templates/comparison.svg").read_text("utf-8")
    return (
        Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
        .from_string(template)
        .render(
            title=title,
            rows=table.to_dicts(),
            panels=panels,
            curves=curves,
            top_rate=max(max(point) for curve in curves for point in curve),
        )
    )
