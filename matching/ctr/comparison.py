"""Several models, trained on the same rows and scored on rows that none of them has seen."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from matching.ctr.metrics import Scored
from matching.ctr.sampling import Sample, Table
from matching.ctr.settings import LOOKALIKES, MODELS, NEURAL, ComparisonSettings, DataSettings, NetworkSettings
from matching.ctr.splits import arrange
from matching.ctr.training import check_available, has_jax, train

_INTERVAL = (0.025, 0.975)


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
