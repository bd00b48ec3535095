"""DeepFM beside DeepCTR-Torch's, at the same size and batch: one pass over a million generated rows.

    pip install torch deepctr-torch; python benchmarks/ctr_deepfm.py

Both start from integer codes. Building the model and, for admatch, compiling it are timed; imports are not.
"""

import argparse
import contextlib
import io
import sys
import time
from collections.abc import Callable
from functools import partial
from types import SimpleNamespace

import numpy as np
import torch
from ctr_data import generated
from sklearn.metrics import roc_auc_score

from matching.ctr.features import Rows, encode, find_fields
from matching.ctr.models.neural import train_network
from matching.ctr.sampling import Table
from matching.ctr.settings import NetworkSettings

# The package asks PyPI for its newest version when it is imported. This stands in for the module that does so.
sys.modules["deepctr_torch.utils"] = SimpleNamespace(check_version=lambda version: None)

from deepctr_torch.inputs import SparseFeat  # noqa: E402
from deepctr_torch.models import DeepFM  # noqa: E402

SIZES = [5, 10, 20, 30, 50, 100, 200, 300, 500, 1000, 2000, 3000, 5000, 10_000, 20_000, 30_000, 50_000, *[100_000] * 3]
SETTINGS = NetworkSettings(embedding_size=8, layers=(64, 32), batch_size=1024, epochs=1)
TEST_ROWS = 100_000


def ours(rows: Rows) -> Callable[[Rows], np.ndarray]:
    [scorer] = train_network("deepfm", rows, np.ones(len(rows)), 10.0, SETTINGS, seed=0)
    return scorer.logits


def theirs(rate: float, rows: Rows) -> Callable[[Rows], np.ndarray]:
    """With AdaGrad and no penalty, which is its quickest."""

    def inputs(rows: Rows) -> dict[str, np.ndarray]:
        return dict(zip((field.column for field in rows.fields), (rows.codes - rows.starts[:-1]).T, strict=True))

    features = [SparseFeat(field.column, field.size, SETTINGS.embedding_size) for field in rows.fields]
    model = DeepFM(features, features, dnn_hidden_units=SETTINGS.layers, l2_reg_linear=0, l2_reg_embedding=0)
    model.compile(torch.optim.Adagrad(model.parameters(), rate), "binary_crossentropy")
    with contextlib.redirect_stdout(io.StringIO()):
        model.fit(inputs(rows), rows.clicked.astype(np.float32), batch_size=SETTINGS.batch_size, verbose=0)
    return lambda rows: model.predict(inputs(rows), 8192).ravel()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--peer-rate", type=float, default=0.04)
    arguments = parser.parse_args()
    frame = generated(arguments.rows + TEST_ROWS, SIZES, -1.5)
    fields = find_fields(Table(frame.drop("label").head(arguments.rows)), (), None)
    rows = encode(Table(frame), fields, frame["label"].to_numpy())
    train, test = rows[: arguments.rows], rows[arguments.rows :]
    print(f"{len(train):,} rows, {len(fields)} fields, {rows.starts[-1]:,} embeddings")
    for name, fit in {"admatch": ours, "DeepCTR-Torch": partial(theirs, arguments.peer_rate)}.items():
        started = time.perf_counter()
        predict = fit(train)
        seconds = time.perf_counter() - started
        auc = roc_auc_score(test.clicked, predict(test))
        print(f"{name:14} {seconds:6.2f} s {len(train) / seconds:9,.0f} rows/s  AUC {auc:.4f}", flush=True)


if __name__ == "__main__":
    main()
