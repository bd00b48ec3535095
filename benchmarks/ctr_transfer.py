"""What the look-alike model gains from browsing: a control with shuffled users, and which features transfer."""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
from ctr_data import movielens
from sklearn.metrics import roc_auc_score

from matching.ctr.comparison import Comparison
from matching.ctr.sampling import Table, draw_sample
from matching.ctr.settings import ComparisonSettings, DataSettings, NetworkSettings
from matching.ctr.training import train

FEATURES = ("age", "gender", "occupation", "year", "genres")
ALPHAS = (0.0, 0.01, 0.1, 0.5)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="with MovieLens")
    parser.add_argument("experiment", choices=["control", "features"])
    parser.add_argument("--few", type=int, default=2000, help="rows that keep their label")
    asked = parser.parse_args()
    data = DataSettings("label", split="random")
    split = Comparison(draw_sample([Table(movielens(asked.folder))], data), data, ComparisonSettings())

    def scores(model: str, *features: str, alpha: float | None = None, shuffled: bool = False) -> tuple[float, float]:
        """AUC and RMSE on the test rows."""
        visits = split.known.table.frame.select("user", "page", *features)
        clicks = replace(split.known, table=Table(visits)).take(np.arange(asked.few), "the few rows")
        if shuffled:  # pages stay as popular, but who reads what is lost
            visits = visits.with_columns(visits["user"].shuffle(seed=0))
        pctr = train(clicks, data, model, NetworkSettings(alpha=alpha), Table(visits)).predict(split.test.table.frame)
        return roc_auc_score(split.test.clicked, pctr), np.mean((pctr - split.test.clicked) ** 2) ** 0.5

    def show(name: str, *figures: float) -> None:
        print(f"| {name} |", *(f"{figure:.4f} |" for figure in figures), flush=True)

    if asked.experiment == "control":
        show("lookalike, users shuffled", *scores("lookalike", shuffled=True))
        for model in ("lookalike", "lookalike-disjoint", "lookalike-disjoint-lr", "lookalike-base", "lr"):
            show(model, *scores(model))
    else:
        print("| added |", *(f"α = {alpha} |" for alpha in ALPHAS))
        for features in [(), *zip(FEATURES)]:
            show("".join(features) or "nothing", *(scores("lookalike", *features, alpha=a)[0] for a in ALPHAS))


if __name__ == "__main__":
    main()
