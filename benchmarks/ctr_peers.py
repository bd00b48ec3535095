"""Logistic regression and LightGBM as a careful user would run them: told the column types, tuned on the last fifth of
the rows, and refitted on all. CatBoost is told the types too, and runs at its defaults.
They share no code with admatch's models."""

from itertools import product

import numpy as np
import pandas as pd
import polars as pl
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.preprocessing import OneHotEncoder

IDS = {"user", "page"}


def typed(known: pl.DataFrame, test: pl.DataFrame) -> pd.DataFrame:
    frame = pl.concat([known, test]).select(pl.exclude(" row number"))
    if "Timestamp" in frame:
        times = pl.col("Timestamp").str.to_datetime().dt
        frame = frame.with_columns(hour=times.hour(), weekday=times.weekday()).drop("Timestamp")
    columns = {}
    for values in frame:
        numbers = values.cast(pl.Float64, strict=False)
        is_number = values.name not in IDS and numbers.count() == values.count()
        columns[values.name] = numbers.to_numpy() if is_number else pd.Categorical(values.cast(pl.String).to_list())
    return pd.DataFrame(columns).rename(columns=lambda name: name.replace(" ", "_"))


def tuned_regression(known: pl.DataFrame, clicked: np.ndarray, test: pl.DataFrame) -> np.ndarray:
    frame, cut, end = typed(known, test), len(known) * 4 // 5, len(known)

    def design(bins: int) -> np.ndarray:
        binned = {
            name: values.cat.codes if values.dtype == "category" else (values.rank(pct=True) * bins).fillna(-1) // 1
            for name, values in frame.items()
        }
        return OneHotEncoder().fit_transform(pd.DataFrame(binned))

    designs = {bins: design(bins) for bins in (10, 30, 300)}

    def predict(bins: int, freedom: float, rows: int) -> np.ndarray:
        regression = LogisticRegression(C=freedom, solver="newton-cg").fit(designs[bins][:rows], clicked[:rows])
        return regression.predict_proba(designs[bins][rows:])[:, 1]

    grid = product(designs, (0.01, 0.03, 0.1, 0.3, 1, 3))
    return predict(*min(grid, key=lambda choice: log_loss(clicked[cut:], predict(*choice, cut)[: end - cut])), end)


def tuned_lightgbm(known: pl.DataFrame, clicked: np.ndarray, test: pl.DataFrame) -> np.ndarray:
    import lightgbm

    frame, cut, end = typed(known, test), len(known) * 4 // 5, len(known)
    trials = []
    for leaves, share, least in product((7, 31, 127), (0.4, 0.9), (10, 50)):
        choice = {"num_leaves": leaves, "feature_fraction": share, "min_data_in_leaf": least}
        choice |= {"objective": "binary", "learning_rate": 0.05, "verbose": -1, "min_data_per_group": least}
        booster = lightgbm.train(
            choice,
            lightgbm.Dataset(frame[:cut], clicked[:cut]),
            2000,
            valid_sets=[lightgbm.Dataset(frame[cut:end], clicked[cut:])],
            callbacks=[lightgbm.early_stopping(30, verbose=False)],
        )
        trials.append((booster.best_score["valid_0"]["binary_logloss"], booster.best_iteration, choice))
    _, rounds, choice = min(trials, key=lambda trial: trial[0])
    return lightgbm.train(choice, lightgbm.Dataset(frame[:end], clicked), rounds).predict(frame[end:])


def default_catboost(known: pl.DataFrame, clicked: np.ndarray, test: pl.DataFrame) -> np.ndarray:
    from catboost import CatBoostClassifier

    frame, end = typed(known, test), len(known)
    names = list(frame.select_dtypes("category"))
    frame = frame.assign(**{name: frame[name].cat.codes for name in names})  # it takes no empty name
    booster = CatBoostClassifier(cat_features=names, verbose=False, allow_writing_files=False, thread_count=1)
    return booster.fit(frame[:end], clicked.astype(int)).predict_proba(frame[end:])[:, 1]


PEERS = {"tuned-lr": tuned_regression, "lightgbm": tuned_lightgbm, "catboost": default_catboost}
