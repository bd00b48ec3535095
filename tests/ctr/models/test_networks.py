"""Each network against its formula, written out for one row at a time."""

from itertools import combinations

import numpy as np
import pytest
from scipy.special import expit, softmax

from matching.ctr.features import Rows
from matching.ctr.models import networks
from matching.ctr.models.scorers import Scorer


def test_a_field_aware_machine_takes_each_values_vector_for_the_others_field():
    embedded = np.random.default_rng(0).normal(size=(1, 3, 7))
    own, vectors = embedded[0, :, 0].sum(), embedded[0, :, 1:]
    pairs, by_field = list(combinations(range(3), 2)), vectors.reshape(3, 3, 2)
    assert networks.ffm({}, embedded)[0] == pytest.approx(own + sum(by_field[i, j] @ by_field[j, i] for i, j in pairs))


def test_the_lstm_follows_the_textbook_equations():
    random = np.random.default_rng(0)
    shapes = {"input": (2, 12), "recurrent": (3, 12), "gate_bias": 12, "output": 3}
    weights, embedded = (
        {name: random.normal(size=shape) for name, shape in shapes.items()},
        random.normal(size=(1, 4, 3)),
    )
    output = cell = np.zeros(3)
    for vector in embedded[0, :, 1:]:
        i, f, o, g = np.split(vector @ weights["input"] + output @ weights["recurrent"] + weights["gate_bias"], 4)
        cell = expit(2 * f) * cell + expit(2 * i) * np.tanh(g)
        output = expit(2 * o) * np.tanh(cell)
    assert networks.lstm(weights, embedded)[0] == pytest.approx(output @ weights["output"])


def deep(weights, inputs):
    for layer in ("layer0", "layer1"):
        inputs = np.maximum(np.dot(inputs, weights[layer]) + weights[f"{layer}_bias"], 0)
    return inputs @ weights["output"]


def attended(weights, vectors, i):
    others = [vector for j, vector in enumerate(vectors) if j != i]
    scores = [(vectors[i] @ weights["query"]) @ (other @ weights["key"]) / np.sqrt(SIZE) for other in others]
    context = sum(share * (other @ weights["value"]) for share, other in zip(softmax(scores), others, strict=True))
    return vectors[i] + vectors[i] * context


FIELDS, SIZE = 4, 3
PAIRS = list(combinations(range(FIELDS), 2))
# Of the dense weights, the values' own weights w, and their vectors v.
FORMULAS = {
    "linear": lambda dense, w, v: sum(w),
    "fm": lambda dense, w, v: sum(w) + sum(v[i] @ v[j] for i, j in PAIRS),
    "dnn": lambda dense, w, v: deep(dense, np.concatenate(v)),
    "wide-deep": lambda dense, w, v: sum(w) + deep(dense, np.concatenate(v)),
    "deepfm": lambda dense, w, v: sum(w) + sum(v[i] @ v[j] for i, j in PAIRS) + deep(dense, np.concatenate(v)),
    "nfm": lambda dense, w, v: sum(w) + deep(dense, sum(v[i] * v[j] for i, j in PAIRS)),
    "pnn": lambda dense, w, v: deep(dense, [*np.concatenate(v), *(v[i] @ v[j] for i, j in PAIRS)]),
    "can": lambda dense, w, v: deep(dense, np.concatenate([attended(dense, v, i) for i in range(FIELDS)])),
}


@pytest.mark.parametrize("name", FORMULAS)
def test_the_model_of_each_name_scores_by_its_formula(name):
    random, deep_inputs = np.random.default_rng(0), networks.NETWORKS[name].deep_inputs
    shapes = {"layer0": (deep_inputs(FIELDS, SIZE) if deep_inputs else 1, 9), "layer0_bias": 9, "layer1": (9, 7)}
    shapes |= {"layer1_bias": 7, "output": 7, "bias": 1, "table": (20, 1 + SIZE)}
    shapes |= dict.fromkeys(("query", "key", "value"), (SIZE, SIZE))
    arrays = {part: random.normal(size=shape) for part, shape in shapes.items()}
    codes = random.integers(20, size=(5, FIELDS))
    expected = [FORMULAS[name](arrays, row[:, 0], row[:, 1:]) + arrays["bias"][0] for row in arrays["table"][codes]]
    assert Scorer(name, arrays).logits(Rows(codes, codes, (), codes)) == pytest.approx(expected)
