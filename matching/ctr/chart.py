"""A comparison as one SVG picture: each figure with its interval, the confusion matrices, and calibration."""

from collections.abc import Sequence
from importlib.resources import files

from jinja2 import Environment

from matching.ctr.comparison import Result, ranked, result_table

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
