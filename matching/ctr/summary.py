"""What `admatch ctr` tells the user, as plain text."""

from collections.abc import Iterator

import polars as pl

from matching.ctr.chart import FIGURES
from matching.ctr.comparison import Comparison
from matching.ctr.model import CtrModel

_BAR = 24


def _held_out_words(time_column: str | None) -> str:
    return f"the latest by {time_column}" if time_column else "drawn at random"


def training_lines(model: CtrModel) -> Iterator[tuple[str, str]]:
    facts = model.training
    sampled = f"; trained on a sample of {facts.sampled_rows:,}" if facts.sampled_rows < facts.rows else ""
    yield "Rows", f"{facts.rows:,}, with {facts.clicks:,} clicks ({facts.clicks / facts.rows:.2%}){sampled}"
    for label, kinds in (("Names", ["category"]), ("Numbers", ["number"]), ("Times", ["hour", "weekday", "date"])):
        if columns := dict.fromkeys(field.column for field in model.fields if field.kind in kinds):
            yield label, ", ".join(columns)
    if facts.unused_columns:
        yield (
            "Unused",
            f"{', '.join(facts.unused_columns)} (constant, never repeating, personal, or not plain)",
        )
    total = sum(member.weight for member in model.members)
    blend = ", ".join(f"{member.weight / total:.0%} {member.name}" for member in model.members)
    yield "Model", f"{model.name}: {blend}" if model.name == "auto" and blend else model.name
    yield "Held out", f"{facts.held_out_rows:,} rows, {_held_out_words(facts.time_column)}"
    yield "Fit", f"AUC {facts.auc:.4f}, log loss {facts.log_loss:.4f} ({facts.constant_log_loss:.4f} with no model)"
    if facts.unlabelled_rows:
        yield "Note", f"Rows left out because {facts.label} is empty: {facts.unlabelled_rows:,}."
    for field in model.fields:
        if field.placeholders:
            shown = ", ".join(repr(text[:40]) for text in field.placeholders)
            yield "Note", f"In {field.column}, these are read as names and not as numbers: {shown}."
    for name in facts.leaking_columns:
        yield "Note", f"{name} alone gives the label away. If it is known only after the click, --ignore it."
    if facts.log_loss > facts.constant_log_loss * 0.999:
        yield "Note", "The model is no better than the overall click rate. It needs more rows or other columns."


def comparison_heading(comparison: Comparison) -> str:
    known, test = len(comparison.known.clicked), len(comparison.test.clicked)
    return (
        f"Trained on {known:,} rows and scored on {test:,} others, {_held_out_words(comparison.time_column)}. "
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
