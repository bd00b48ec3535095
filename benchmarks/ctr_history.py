"""`lstm-adaboost` with and without each user's history. It learns from the first 80% of each user's ratings."""

import sys
from pathlib import Path

import polars as pl
from ctr_data import movielens_in_turn
from sklearn.metrics import log_loss, roc_auc_score

from matching.ctr.training import train_ctr

if __name__ == "__main__":
    ratings = movielens_in_turn(Path(sys.argv[1])).select("user", "page", "turn", "label")
    known, test = ratings.filter(pl.col("turn") <= 0.8), ratings.filter(pl.col("turn") > 0.8)
    # Under another name the users are a column like any other.
    for model, user in (("lstm-adaboost", "user"), ("lstm-adaboost", "rater_id"), ("lr", "user")):
        pctr = train_ctr(known.rename({"user": user}), "label", model=model, time="turn").predict(
            test.rename({"user": user})
        )
        print(model, user, f"{roc_auc_score(test['label'], pctr):.4f} {log_loss(test['label'], pctr):.4f}", flush=True)
