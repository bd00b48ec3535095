import os
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array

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


def test_rounds_end_where_the_obvious_dense_version_does():
    rows = np.random.default_rng(0).random((60, 8)) ** 6
    centroids = rows[:3].T / np.linalg.norm(rows[:3], axis=1)
    found = kmeans.refine(csr_array(rows), centroids)
    for _ in range(100):
        labels = (rows @ centroids).argmax(axis=1)
        sums = np.array([rows[labels == cluster].sum(axis=0) for cluster in range(3)]).T
        centroids = sums / np.linalg.norm(sums, axis=0)
    assert found.labels.tolist() == labels.tolist()
    assert found.centroids == pytest.approx(centroids)


def test_the_embedding_is_lapacks():
    random = np.random.default_rng(0)
    rows = (random.random((300, 30)) < 0.05 + 0.5 * (np.arange(300)[:, None] % 3 == np.arange(30) % 3)).astype(float)
    products = rows.T @ rows
    directions = np.linalg.eigh(products - np.diag(np.diag(products)))[1][:, :-4:-1]
    assert abs(kmeans.embed(csr_array(rows), 3, random)) == pytest.approx(abs(rows @ directions), abs=1e-4)


def test_a_row_holds_root_views_at_length_one_times_the_page_weights():
    cells = user_pages(pl.DataFrame({"name": ["a"] * 26 + ["b"], "page": ["/x"] * 9 + ["/y"] * 16 + ["/z", "/z"]}))
    vocabulary = matrix.Vocabulary(pl.Series(["/y", "/x"]), np.array([0.5, 0.1]))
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
    code = (
        "import hashlib, numpy as np, scipy.sparse as sp; from matching.segments.kmeans import cluster, embed;"
        "random = np.random.default_rng(0); rows = sp.random_array((20_000, 3_000), density=0.002, rng=random).tocsr();"
        "points = embed(rows, 20, random);"
        "print(hashlib.sha256(points.tobytes() + cluster(rows, points, 20, random).centroids.tobytes()).hexdigest())"
    )
    digests = {
        subprocess.check_output([sys.executable, "-c", code], env=os.environ | {"OPENBLAS_NUM_THREADS": threads})
        for threads in ("1", "4")
    }
    assert len(digests) == 1
