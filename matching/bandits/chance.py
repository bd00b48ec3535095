"""Random numbers that a seed fixes."""

import numpy as np


def random_stream(purpose: str, *seeds: int) -> np.random.Generator:
    """Unrelated to `default_rng(seed)`, from which a user's simulation may well draw its requests and clicks."""
    return np.random.default_rng([*seeds, *purpose.encode()])
