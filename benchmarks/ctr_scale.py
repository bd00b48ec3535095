"""Time and memory of `admatch ctr train` and `predict` on a long generated CSV file.

python benchmarks/ctr_scale.py FOLDER [--millions 10] [--model auto]
"""

import argparse
from pathlib import Path

import polars as pl
from ctr_data import generated
from processes import ADMATCH, measure

SIZES = [5, 24, 30, 200, 2000, 20_000, 100_000, 1_000_000]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="for the table, the model and the predictions")
    parser.add_argument("--millions", type=int, default=10)
    parser.add_argument("--model", default="auto")
    asked = parser.parse_args()
    table, model = asked.folder / f"impressions-{asked.millions}m.csv", asked.folder / "model"
    if not table.exists():
        asked.folder.mkdir(parents=True, exist_ok=True)
        with table.open("wb") as out:
            for part in range(asked.millions):
                frame = generated(1_000_000, SIZES, -5.5, seed=part)
                paths = pl.format("/articles/section/page-number-{}", "c05_id").alias("c05_id")
                frame.with_columns(paths).write_csv(out, include_header=not part)
    commands = {
        "train": (table, "--label", "label", "--model", asked.model, "--out", model),
        "predict": (model, table, "--out", asked.folder / "pctr.parquet"),
    }
    for name, arguments in commands.items():
        cost = measure(ADMATCH, "ctr", name, *arguments, warm=table)
        print(f"{name:8} {cost.seconds:5.1f} s {cost.cpu_seconds:5.1f} CPU s {cost.gigabytes:5.2f} GB", flush=True)


if __name__ == "__main__":
    main()
