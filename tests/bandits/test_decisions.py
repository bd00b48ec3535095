import numpy as np
import polars as pl
import pytest

from matching.bandits import decisions
from matching.bandits.pair_terms import PairLists


def test_thompson_propensities_are_how_often_a_draw_wins():
    mean, deviation = np.array([0, -0.3, -0.1, -1, -3], np.float32), np.array([0.01, 0.5, 0.1, 1, 0.2], np.float32)
    one = (
        np.ones((1, 1), np.float32),
        np.zeros(1, np.int64),
        *PairLists(None).of(pl.DataFrame()),
        np.array([0, 5]),
        np.arange(5),
    )
    weights = np.zeros((5, 1), np.float32), deviation[:, None] ** 2, np.zeros(5), np.zeros(0)
    propensities = decisions.assess(*one, mean, *weights, 1.0, 0.0, True, False)[2]
    wins = np.bincount(np.random.default_rng(0).normal(mean, deviation, (200_000, 5)).argmax(1), minlength=5)
    assert propensities == pytest.approx(wins / 200_000, abs=0.01)
