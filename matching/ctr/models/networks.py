"""Each network as a function from embedded rows to log-odds. JAX trains them, and NumPy alone runs them.

`embedded` is rows × fields × (1 + size): each value's own weight, then its vector. `weights` holds the rest.
"""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

Array = Any  # NumPy's or JAX's
Weights = Mapping[str, Array]


def linear(weights: Weights, embedded: Array) -> Array:
    return embedded[:, :, 0].sum(1)


def fm(weights: Weights, embedded: Array) -> Array:
    """Rendle 2010: each pair of fields adds the product of its two vectors."""
    return linear(weights, embedded) + _pair_sum(embedded).sum(1)


def ffm(weights: Weights, embedded: Array) -> Array:
    """Juan et al. 2016: a value has a vector for each other field."""
    rows, fields, _ = embedded.shape
    vectors = embedded[:, :, 1:].reshape(rows, fields, fields, -1)
    products = (vectors * vectors.transpose(0, 2, 1, 3)).sum(3)
    return linear(weights, embedded) + (products * np.tri(fields, k=-1, dtype=np.float32)).sum((1, 2))


def dnn(weights: Weights, embedded: Array) -> Array:
    return _deep(weights, _flat(embedded[:, :, 1:]))


def wide_deep(weights: Weights, embedded: Array) -> Array:
    """Cheng et al. 2016. In training, crosses follow the fields, and only the wide part reads them."""
    fields = len(weights["layer0"]) // (embedded.shape[2] - 1)
    return linear(weights, embedded) + dnn(weights, embedded[:, :fields])


def deepfm(weights: Weights, embedded: Array) -> Array:
    """Guo et al. 2017: both halves share the vectors."""
    return fm(weights, embedded) + dnn(weights, embedded)


def nfm(weights: Weights, embedded: Array) -> Array:
    """He and Chua 2017: the network reads the bi-interaction vector."""
    return linear(weights, embedded) + _deep(weights, _pair_sum(embedded))


def pnn(weights: Weights, embedded: Array) -> Array:
    """Qu et al. 2016: the network reads the vectors and their inner products."""
    vectors = embedded[:, :, 1:]
    first, second = np.triu_indices(vectors.shape[1], 1)
    products = (vectors @ vectors.transpose(0, 2, 1))[:, first, second]
    return _deep(weights, _library(embedded).concat([_flat(vectors), products], axis=1))


def can(weights: Weights, embedded: Array) -> Array:
    """Each vector is rebuilt from its products with the others, weighted by scaled dot-product attention."""
    xp, vectors = _library(embedded), embedded[:, :, 1:]
    affinity = (vectors @ weights["query"]) @ (vectors @ weights["key"]).transpose(0, 2, 1) / vectors.shape[2] ** 0.5
    affinity = affinity - 1e9 * np.eye(vectors.shape[1], dtype=np.float32)
    attention = xp.exp(affinity - affinity.max(2, keepdims=True))
    context = (attention / attention.sum(2, keepdims=True)) @ (vectors @ weights["value"])
    return _deep(weights, _flat(vectors + vectors * context))


def lstm(weights: Weights, embedded: Array) -> Array:
    """Hochreiter and Schmidhuber 1997, reading the user's history, if there is one, and then the row's fields."""
    xp = _library(embedded)

    def step(state: tuple[Array, Array], incoming: Array) -> tuple[tuple[Array, Array], None]:
        output, cell = state
        write, forget, show, news = xp.split(xp.tanh(incoming + output @ weights["recurrent"]), 4, axis=1)
        # (1 + tanh x) / 2 is a sigmoid.
        cell = (1 + forget) / 2 * cell + (1 + write) / 2 * news
        return ((1 + show) / 2 * xp.tanh(cell), cell), None

    sequence = embedded[:, :, 1:].transpose(1, 0, 2) @ weights["input"] + weights["gate_bias"]
    state = (xp.zeros((len(embedded), len(weights["recurrent"])), np.float32),) * 2
    if xp is np:
        for incoming in sequence:
            state, _ = step(state, incoming)
    else:  # a Python loop would be compiled once for each field
        from jax.lax import scan

        state, _ = scan(step, state, sequence)
    return _deep(weights, state[0])


def _library(values: Array) -> Any:
    return values.__array_namespace__()


def _flat(vectors: Array) -> Array:
    return vectors.reshape(len(vectors), -1)


def _pair_sum(embedded: Array) -> Array:
    """The sum over all pairs of their element-wise products, in linear time."""
    vectors = embedded[:, :, 1:]
    return (vectors.sum(1) ** 2 - (vectors**2).sum(1)) / 2


def _deep(weights: Weights, values: Array) -> Array:
    layer = 0
    while f"layer{layer}" in weights:
        values = _library(values).maximum(values @ weights[f"layer{layer}"] + weights[f"layer{layer}_bias"], 0)
        layer += 1
    return values @ weights["output"]


class Network(NamedTuple):
    logits: Callable[[Weights, Array], Array]
    deep_inputs: Callable[[int, int], int] | None = None
    """How many values the hidden layers read, given the number of fields and the embedding size."""


NETWORKS = {
    "linear": Network(linear),
    "fm": Network(fm),
    "ffm": Network(ffm),
    "dnn": Network(dnn, lambda fields, size: fields * size),
    "wide-deep": Network(wide_deep, lambda fields, size: fields * size),
    "deepfm": Network(deepfm, lambda fields, size: fields * size),
    "nfm": Network(nfm, lambda fields, size: size),
    "pnn": Network(pnn, lambda fields, size: fields * size + fields * (fields - 1) // 2),
    "can": Network(can, lambda fields, size: fields * size),
    "lstm": Network(lstm),
}
