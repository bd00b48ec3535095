import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from matching.content.vectors import largest


@given(st.integers(0, 2**32 - 1), st.integers(0, 4), st.integers(1, 200), st.integers(1, 6))
def test_the_largest_entries_are_those_of_a_full_sort(seed, height, width, count):
    rows = np.random.default_rng(seed).integers(-20, 20, (height, width)).astype(np.float32)
    expected = np.zeros_like(rows)
    for row, kept in zip(rows, expected, strict=True):
        columns = np.argsort(-row, kind="stable")[:count]
        kept[columns] = row[columns].clip(0)

    assert np.array_equal(largest(rows, count).toarray(), expected)
