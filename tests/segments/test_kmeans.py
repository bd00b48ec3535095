import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array, random_array
from threadpoolctl import threadpool_limits

from matching.kernels.hashing import hash_text
from matching.segments import kmeans, matrix
from matching.segments.continuity import Lineage
from matching.segments.model import fit_segments


def user_pages(views):
    views = views.with_columns(user=hash_text(views["name"]), user_id="name", daypart=pl.lit("night"))
    return matrix.count_user_pages(views, pl.Series([], dtype=pl.String))


def placed(cells, wanted=None, seed=0):
    sample = matrix.sample_readers(cells, matrix.count_readers(cells), seed)
    return fit_segments(sample, matrix.users_of(cells).height, wanted, Lineage(), seed)[0].place_users(cells)


def test_rows_on_separate_columns_form_the_clusters_and_their_sums_the_centroids():
    rows = csr_array(np.tile([[3.0, 0, 0, 0], [0, 4, 0, 0], [3, 4, 0, 0], [0, 0, 1, 0], [0, 0, 1, 1]], (3, 1)))
    found = kmeans.cluster(rows, kmeans.embed(matrix.unit_rows(rows), 2, 0), 2, 0)
    first, second = found.labels[[0, 3]]
    assert found.labels.tolist() == [first, first, first, second, second] * 3
    assert found.centroids[:, first] == pytest.approx([0.6, 0.8, 0, 0])
    assert found.centroids[:, second] == pytest.approx(np.array([0, 0, 2, 1]) / 5**0.5)


def test_a_row_holds_root_views_at_length_one_times_the_page_weights():
    cells = user_pages(pl.DataFrame({"name": ["a"] * 26 + ["b"], "page": ["/x"] * 9 + ["/y"] * 16 + ["/z", "/z"]}))
    vocabulary = matrix.PageColumns(pl.Series(["/y", "/x"]), np.array([0.5, 0.1]))
    assert vocabulary.matrix(cells).toarray() == pytest.approx(np.array([[0.8 * 0.5, 0.6 * 0.1], [0, 0]]))


def test_the_sample_is_bounded_and_follows_the_seed(readers, monkeypatch):
    monkeypatch.setattr(matrix, "SAMPLE_USERS", 200)
    monkeypatch.setattr(matrix, "MAX_PAGES_OF_A_USER", 6)
    cells = user_pages(readers(golf=1_000))
    samples = [matrix.sample_readers(cells, 1_000, seed)["user"].value_counts() for seed in (0, 1)]
    assert all(160 < sample.height < 240 and sample["count"].max() == 6 for sample in samples)
    assert samples[0].join(samples[1], on="user").height < 70


@pytest.mark.parametrize("groups", [2, 4, 7, 12])
def test_the_number_of_planted_groups_is_chosen(readers, groups):
    views = readers(seed=groups, loyalty=0.85, **{f"section{number}": 150 for number in range(groups)})
    assert placed(user_pages(views), seed=groups)["segment"].n_unique() == groups


@pytest.mark.filterwarnings("error::RuntimeWarning")
@given(
    kinds=st.lists(st.tuples(st.integers(1, 120), st.sets(st.integers(0, 12), min_size=1)), min_size=1, max_size=6),
    wanted=st.none() | st.integers(1, 8),
)
def test_everybody_is_placed_and_no_segment_is_under_the_floor(kinds, wanted):
    rows = [(f"{kind}-{n}", f"/{p}") for kind, (users, pages) in enumerate(kinds) for n in range(users) for p in pages]
    users = sum(users for users, _ in kinds)
    sizes = placed(user_pages(pl.DataFrame(rows, ["name", "page"], orient="row")), wanted)["segment"].value_counts()
    assert sizes["count"].sum() == (users if users >= 50 else 0)
    assert (sizes["count"] >= 50).all()
    assert sizes.height <= (wanted or 20)


def test_the_number_of_threads_does_not_change_one_bit():
    rows = random_array((20_000, 3_000), density=0.002, rng=0).tocsr()

    def centroids(threads):
        with threadpool_limits(threads), kmeans.reproducibly():
            return kmeans.cluster(rows, kmeans.embed(rows, 8, 0), 8, 0).centroids.tobytes()

    assert centroids(1) == centroids(4)
