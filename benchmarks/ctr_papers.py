"""The papers' comparisons, and `auto` beside tuned peers, as Markdown tables. The measurements give each command."""

import argparse
import time
from pathlib import Path

import numpy as np
import polars as pl
from ctr_data import PUBLIC
from ctr_peers import PEERS
from sklearn.metrics import roc_auc_score

from matching.ctr.comparison import Comparison, Result, comparison_chart, comparison_heading, result_table
from matching.ctr.features import encode
from matching.ctr.models.neural import train_network
from matching.ctr.sampling import Table, draw_sample
from matching.ctr.settings import ComparisonSettings, DataSettings, NetworkSettings
from matching.ctr.training import arrange, train

FIGURES = ["auc", "log_loss", "behind", "calibration", "rmse", "accuracy", "precision", "recall", "f1"]


def network_of(options: list[str]) -> NetworkSettings:
    """`can:embedding_size=32` and `can:layers=64,64` name a model with one setting changed."""
    readers = {"embedding_size": int, "alpha": float, "layers": lambda text: tuple(map(int, text.split(",")))}
    return NetworkSettings(**{key: readers[key](text) for key, text in (option.split("=") for option in options)})


def result_of(name: str, comparison: Comparison, browsing: Table, cache: Path | None) -> Result:
    stored = cache and cache / f"{name}.npz"
    if stored and stored.exists():
        with np.load(stored) as arrays:
            return comparison.judge(name, arrays["pctr"], *map(float, arrays["seconds"]))
    model, *options = name.split(":")
    started = time.process_time()
    if model in PEERS:
        pctr = PEERS[model](comparison.known.table.frame, comparison.known.clicked, comparison.test.table.frame)
    else:
        pctr = train(comparison.known, comparison.data, model, network_of(options), browsing).predict(
            comparison.test.table.frame
        )
    seconds = time.process_time() - started
    if stored:
        stored.parent.mkdir(parents=True, exist_ok=True)
        np.savez(stored, pctr=pctr, seconds=[seconds, 0])
    return comparison.judge(name, pctr, seconds, 0)


def print_curves(comparison: Comparison, models: list[str], epochs: int) -> None:
    """AUC on the test rows after each pass, with no early stopping."""
    rows = arrange(comparison.known, comparison.data).rows
    test = encode(comparison.test.table, rows.fields)
    for model in models:
        passes = train_network(model, rows, np.ones(len(rows)), 5.0, NetworkSettings(epochs=epochs), seed=0)
        print(model, *(f"{roc_auc_score(comparison.test.clicked, scorer.logits(test)):.4f}" for scorer in passes))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("table", help=f"{', '.join(PUBLIC)}, or a CSV file in the folder with a column `label`")
    parser.add_argument("models", nargs="+", help=f"admatch's, and {', '.join(PEERS)}")
    parser.add_argument("--test-share", type=float, default=0.2)
    parser.add_argument("--threshold", type=float)
    parser.add_argument("--columns", nargs="+", help="use only these")
    parser.add_argument("--few", type=int, help="train on this many rows; all rows outside the test are browsing")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--cache", type=Path, help="a folder for this comparison's predictions, to run it in parts")
    parser.add_argument("--curves", type=int, metavar="EPOCHS", help="show how networks overfit, instead of a table")
    parser.add_argument("--chart", type=Path)
    asked = parser.parse_args()

    path = asked.folder / asked.table
    frame = PUBLIC[asked.table](asked.folder) if asked.table in PUBLIC else pl.read_csv(path, infer_schema_length=None)
    frame = frame.select(*asked.columns, "label") if asked.columns else frame
    data = DataSettings("label", split="random", seed=asked.seed)  # as in the papers
    settings = ComparisonSettings(test_share=asked.test_share, threshold=asked.threshold)
    comparison = Comparison(draw_sample([Table(frame)], data), data, settings)
    browsing = comparison.known.table
    if asked.few:
        comparison.known = comparison.known.take(np.arange(asked.few), "the few rows")
    if asked.curves:
        print_curves(comparison, asked.models, asked.curves)
        return
    results = [result_of(name, comparison, browsing, asked.cache) for name in asked.models]

    print(comparison_heading(comparison), "", f"| model | {' | '.join(FIGURES)} | CPU seconds |", sep="\n")
    print("|---" * (len(FIGURES) + 2) + "|")
    for row in result_table(results).to_dicts():
        cells = (f"{row[name]:.4f} ±{(row[f'{name}_high'] - row[f'{name}_low']) / 2:.4f}" for name in FIGURES)
        print(f"| {row['model']} | {' | '.join(cells)} | {row['train_seconds']:.1f} |")
    if asked.chart:
        asked.chart.write_text(comparison_chart(results, comparison_heading(comparison)), "utf-8")


if __name__ == "__main__":
    main()
