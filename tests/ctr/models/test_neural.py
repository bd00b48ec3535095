import numpy as np
import pytest


def test_a_voter_that_errs_on_one_row_of_five_gives_that_row_half_the_weight():
    pytest.importorskip("jax")
    from matching.ctr.models.neural import reweigh

    say, weight = reweigh(np.ones(5), np.array([1, 1, 1, 1, -1]))
    assert say == pytest.approx(np.log(4) / 2)
    assert weight[-1] / weight.sum() == pytest.approx(0.5)
