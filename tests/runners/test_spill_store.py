from typing import NamedTuple

import numpy as np
import polars as pl
import pytest
from scipy import sparse

from beam_jobs.runners.spill_store import SpillStore

FRAME = pl.DataFrame(
    {
        "page": ["/a-rather-long-address/", None, "/é"],
        "code": pl.Series(["b", "a", None], dtype=pl.Categorical),
        "daypart": pl.Series(["night", "day", "day"], dtype=pl.Enum(["night", "day"])),
        "risks": [[{"risk": "crime", "probability": 0.5}], [], None],
        "time": pl.Series([1, 2, 3], dtype=pl.Datetime("us", "UTC")),
        "nothing": [None] * 3,
    }
)


class Described(NamedTuple):
    frame: pl.DataFrame
    words: sparse.csr_array
    meaning: np.ndarray


@pytest.mark.parametrize("lasting", [False, True])
@pytest.mark.parametrize("frame", [FRAME, FRAME.clear(), pl.concat([FRAME, FRAME[1:]])])
def test_what_is_spilled_comes_back_as_it_was(frame, lasting):
    store, words, meaning = SpillStore(budget=-1), sparse.eye_array(3, format="csr"), np.arange(6.0).reshape(2, 3).T
    references = store.put(frame, lasting), store.put(Described(frame, words, meaning), lasting)

    alone, described = map(store.get, references)

    assert store.has_spilled
    for found in (alone, described.frame):
        assert found.schema == frame.schema
        assert found.rows() == frame.rows()
    assert (described.words != words).nnz == 0
    assert np.array_equal(described.meaning, meaning)
    store.clear()


def test_a_released_frame_makes_room_for_the_next():
    store = SpillStore(budget=int(FRAME.estimated_size()))

    store.release(store.put(FRAME))

    assert store.get(store.put(FRAME)) is FRAME
    assert not store.has_spilled
