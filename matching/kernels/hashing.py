"""Hashes of text that are the same on every machine and in every version, for sharding, sampling and ids."""

import numpy as np
import polars as pl
import pyarrow as pa
from numba import uint64

from matching.kernels.intrinsics import compiled_with, folded_product, inlined, load_word

_ODD = (uint64(0xA0761D6478BD642F), uint64(0xE7037ED1A0B428DB), uint64(0x8EBC6AF09C88C6E3))
_ALL_BITS = uint64(2**64 - 1)
PADDING = 64
"""Kernels read whole words and vectors, so their buffers need this many spare bytes at the end."""


@inlined
def combine(first: np.uint64, second: np.uint64) -> np.uint64:
    return folded_product(_mix(first, second), _ODD[2])


@inlined
def _mix(first: np.uint64, second: np.uint64) -> np.uint64:
    return folded_product(first ^ _ODD[0], second ^ _ODD[1]) ^ second


@inlined
def hash_bytes(buffer: np.ndarray, start: int, end: int) -> np.uint64:
    """Sixteen bytes to a multiplication, in the manner of wyhash. Fast, and not secret."""
    state = uint64(end - start) * _ODD[2]
    while end - start > 16:
        state = _mix(load_word(buffer, start), load_word(buffer, start + 8) ^ state)
        start += 16
    rest = end - start
    low = load_word(buffer, start) & _low_bytes(rest)
    high = load_word(buffer, start + 8) & _low_bytes(rest - 8)
    return combine(low, high ^ state)


@inlined
def _low_bytes(count: int) -> np.uint64:
    half = uint64(4 * min(max(count, 0), 8))  # in two shifts, since one of 64 bits is undefined
    return ~(_ALL_BITS << half << half)


@compiled_with()
def _hash_spans(buffer: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    hashes = np.empty(len(bounds) - 1, np.uint64)
    for row in range(len(hashes)):
        hashes[row] = hash_bytes(buffer, bounds[row], bounds[row + 1])
    return hashes


@compiled_with()
def combine_hashes(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    hashes = np.empty(len(first), np.uint64)
    for row in range(len(hashes)):
        hashes[row] = combine(first[row], second[row])
    return hashes


def hash_text(texts: pl.Series) -> np.ndarray:
    """A uint64 for each text. A null counts as the empty text."""
    if texts.is_empty():
        return np.empty(0, np.uint64)
    padded = pl.concat([texts.cast(pl.String).fill_null(""), pl.Series([" " * PADDING])], rechunk=True)
    array = padded.to_arrow().cast(pa.large_string())
    _, bounds, content = array.buffers()
    return _hash_spans(np.frombuffer(content, np.uint8), np.frombuffer(bounds, np.int64)[array.offset :][: len(array)])


def hash_of_bytes(content: bytes) -> int:
    return int(_hash_spans(np.frombuffer(content + bytes(PADDING), np.uint8), np.array([0, len(content)]))[0])


def reseeded(hashes: np.ndarray, seed: int) -> np.ndarray:
    """Another order of the same things for each seed. The rows with the lowest values are a random sample."""
    return combine_hashes(np.require(hashes, np.uint64, "C"), np.broadcast_to(np.uint64(seed % 2**64), len(hashes)))
