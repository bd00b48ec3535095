"""Segments of users and of pages (Sree Vani, section 4.2): fitted on a sample, then applied shard by shard."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from matching.kernels.hashing import reseeded
from matching.segments.continuity import Lineage, Profiles
from matching.segments.matrix import PageColumns, main_pages, nearest, unit_rows, users_of
from matching.segments.settings import MIN_SEGMENT_USERS

_PLACING_SEED = 0x107  # apart from the sample's draw and the shard, which the same hash decides
_WHOLE_VOTE = 10_000
"""Votes are whole numbers, so that they add up the same in any order."""


@dataclass(frozen=True)
class SegmentModel:
    """Segments are in order of size, so a page that the sample says nothing about falls into the largest."""

    ids: list[int]
    """None at all on a site with too few users for one segment."""
    columns: PageColumns
    user_centroids: np.ndarray
    segment_votes: np.ndarray
    page_centroids: np.ndarray

    def place_users(self, user_pages: pl.DataFrame) -> pl.DataFrame:
        """(user, user_id, segment) for each user."""
        cells = main_pages(user_pages)
        users, rows = users_of(cells), self.columns.matrix(cells)
        has_known_page = np.diff(rows.indptr) > 0
        labels = np.where(has_known_page, nearest(rows, self.user_centroids), self._at_random(users["user"].to_numpy()))
        return self._with_segments(users, labels)

    def _at_random(self, users: np.ndarray) -> np.ndarray:
        """In proportion to the segments' reading. All in the largest, they would swing sizes from night to night."""
        bounds = np.cumsum(self.segment_votes)[:-1] / self.segment_votes.sum()
        return np.searchsorted(bounds, reseeded(users, _PLACING_SEED) / 2**64)

    def place_pages(self, pairs: pl.DataFrame) -> pl.DataFrame:
        """(page, users, segment) for each page of `count_pairs`' table. A page's segment is named after the users'
        segment that it started from.
        """
        pages, rows = _audiences(pairs, self.ids, self.segment_votes)
        return self._with_segments(pages, nearest(rows, self.page_centroids))

    def _with_segments(self, frame: pl.DataFrame, labels: np.ndarray) -> pl.DataFrame:
        if not self.ids:
            frame, labels = frame.clear(), labels[:0]
        return frame.with_columns(segment=np.array(self.ids, np.int32)[labels])


def count_pairs(user_pages: pl.DataFrame, placed: pl.DataFrame) -> pl.DataFrame:
    """(segment, page, views, users, votes). The more pages a user reads, the less is their vote on each."""
    pages_read = pl.col("pages_read")
    votes = pl.when(pages_read > 1).then(_WHOLE_VOTE / pages_read.sqrt()).otherwise(0).cast(pl.Int64)
    rows = user_pages.drop_nulls("page").with_columns(votes=votes).join(placed.select("user", "segment"), on="user")
    return rows.group_by("segment", "page").agg(
        pl.col("views").sum(), users=pl.len().cast(pl.Int64), votes=pl.col("votes").sum()
    )


def fit_segments(
    sample: pl.DataFrame, all_users: int, wanted: int | None, lineage: Lineage, seed: int
) -> tuple[SegmentModel, str | None]:
    """The model, and the reason why it has few segments if it has.

    Every segment has `MIN_SEGMENT_USERS` within the sample. `place_users` puts those users where the fit did, so the
    published segments can only be larger.
    """
    # scikit-learn takes a second to import, and only the one step that fits needs it.
    from matching.segments.kmeans import cluster_along_axes, cluster_users, reproducibly

    columns = PageColumns.of(sample)
    users, rows = users_of(sample)["user"].to_numpy(), columns.matrix(sample)
    shuffled = np.lexsort((users, reseeded(users, seed)))
    shuffled = shuffled[np.diff(rows.indptr)[shuffled] > 0]
    users, rows = users[shuffled], rows[shuffled]
    with reproducibly():
        found, held_back = cluster_users(rows, wanted, seed % 2**32)

    order = np.argsort(-found.sizes, kind="stable")
    places = list(range(len(order)))
    pairs = count_pairs(sample, pl.DataFrame({"user": users, "segment": order.argsort()[found.labels]}))
    sizes = dict(enumerate(found.sizes[order].tolist()))
    ids = lineage.ids_for(Profiles.of(sizes, pairs)) if all_users >= MIN_SEGMENT_USERS else []

    votes = np.bincount(pairs["segment"], pairs["votes"], len(order)).clip(1)
    _, audiences = _audiences(pairs.filter(pl.col("page").is_in(columns.pages.implode())), places, votes)
    with reproducibly():
        page_centroids = cluster_along_axes(audiences)
    model = SegmentModel(ids, columns, np.ascontiguousarray(found.centroids[:, order]), votes, page_centroids)
    return model, _why_few(len(ids), wanted, held_back, all_users, len(users))


def _audiences(pairs: pl.DataFrame, segments: list[int], votes: np.ndarray) -> tuple[pl.DataFrame, csr_array]:
    """(page, users), and for each page a row of how much each segment reads it."""
    pages = pairs.group_by("page").agg(pl.col("users").sum()).sort("page")
    cells = pairs.filter(pl.col("votes") > 0).join(pages.select("page").with_row_index("row"), on="page")
    column = cells["segment"].replace_strict(segments, range(len(segments)), return_dtype=pl.Int64).to_numpy()
    values = cells["votes"].to_numpy() / np.sqrt(votes[column])
    rows = csr_array((values, (cells["row"].to_numpy(), column)), shape=(pages.height, len(votes)))
    rows.sort_indices()
    return pages, unit_rows(rows)


def _why_few(count: int, wanted: int | None, held_back: bool, users: int, readers: int) -> str | None:
    floor = f"a segment needs {MIN_SEGMENT_USERS} users, so that it singles nobody out"
    if count == 0:
        return f"No segments: {floor}, and the logs have {users:,}. Give more days of logs."
    if held_back:
        found = "One segment" if count == 1 else f"{count} segments"
        return (
            f"{found}{f', not {wanted}' if wanted else ''}: {floor}. Only those who read two pages or more count, "
            f"and {readers:,} did. For more segments, give more days of logs."
        )
    if count == 1 and wanted is None:
        return "One segment: the users do not fall into groups that read different pages."
    return None
