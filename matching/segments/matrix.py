"""The sparse user × page matrix (Sree Vani, section 4.1): counted, sampled and weighted."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from matching.kernels.hashing import hash_text, reseeded
from matching.sessions.ordering import order_by_user, runs_of
from matching.sessions.tables import DAYPARTS

SAMPLE_USERS = 100_000
MAX_PAGES_OF_A_USER = 200
MAX_VOCABULARY = 100_000
_RARE_PAGE_USERS = 10
"""Added to each page's users before weighting, so that a page shared by two people is not taken for a segment."""
_FIRST_ROW = pl.col("user").ne_missing(pl.col("user").shift())
_SHAPES_THE_FIT = pl.col("pages_read") > 1
"""One page, however often seen, says nothing about which pages go together."""


def count_user_pages(views: pl.DataFrame, withheld: pl.Series) -> pl.DataFrame:
    """Page views → (user, page, user_id, views, the views in each day part, the user's pages_read).

    A user's rows are together, which all that follows relies on. Their `withheld` pages become one with a null page.
    """
    page = pl.col("page").cast(pl.String)
    views = views.with_columns(pl.when(~page.is_in(withheld.implode())).then(page))
    # Sorting and comparing the pages' hashes takes a quarter of the time of grouping by their names.
    keys = hash_text(views["page"])
    order, users = order_by_user(views["user_id"].to_numpy(), keys.view(np.int64), keys)
    is_first = np.zeros(len(order) + 1, bool)
    is_first[users] = is_first[runs_of(keys.take(order))] = True
    bounds = np.flatnonzero(is_first)

    def added_up(marks: pl.Series) -> np.ndarray:
        return np.diff(np.r_[0, marks.to_numpy().take(order).cumsum()].take(bounds)).astype(np.uint32)

    cells = views.select("user", "page", "user_id")[order.take(bounds[:-1])]
    return cells.with_columns(
        views=np.diff(bounds),
        **{name: added_up(views["daypart"] == name) for name in DAYPARTS},
        pages_read=pl.col("page").count().over("user_id"),
    )


def users_of(user_pages: pl.DataFrame) -> pl.DataFrame:
    return user_pages.select("user", "user_id").filter(_FIRST_ROW)


def count_readers(user_pages: pl.DataFrame) -> int:
    """How many users can shape a fit."""
    return user_pages.select((_FIRST_ROW & _SHAPES_THE_FIT).sum()).item()


def sample_readers(user_pages: pl.DataFrame, all_readers: int, seed: int) -> pl.DataFrame:
    """This shard's part of about `SAMPLE_USERS` of `all_readers`. A user's hash alone decides, not the sharding."""
    last_draw = min(2**64 * SAMPLE_USERS // max(all_readers, 1), 2**64 - 1)
    drawn = pl.Series(reseeded(user_pages["user"].to_numpy(), seed) <= np.uint64(last_draw))
    return main_pages(user_pages.filter(_SHAPES_THE_FIT & drawn)).drop_nulls("page")


def main_pages(user_pages: pl.DataFrame) -> pl.DataFrame:
    """Each user's most viewed pages, so that a proxy with a million of them cannot fill the sample."""
    cells, heavy = user_pages.drop(DAYPARTS), pl.col("pages_read") > MAX_PAGES_OF_A_USER
    ranked = cells.filter(heavy).drop_nulls("page").sort("user", -pl.col("views"), "page")
    return pl.concat([cells.filter(~heavy), ranked.filter(pl.int_range(pl.len()).over("user") < MAX_PAGES_OF_A_USER)])


@dataclass(frozen=True)
class PageColumns:
    """The matrix's columns."""

    pages: pl.Series
    weights: np.ndarray

    @classmethod
    def of(cls, sample: pl.DataFrame, size: int = MAX_VOCABULARY) -> Self:
        """The most read pages, each weighted by 1 / √users as in correspondence analysis.

        A page then pulls a user towards a segment by that segment's share of its readers, not by their number. The
        home page, which all segments read, pulls nowhere.
        """
        counts = sample.group_by("page").len().filter(pl.col("len") > 1)
        counts = counts.sort("len", "page", descending=[True, False]).head(size)
        return cls(counts["page"], 1 / np.sqrt(counts["len"].to_numpy() + _RARE_PAGE_USERS))

    def matrix(self, user_pages: pl.DataFrame) -> csr_array:
        """A row for each of `users_of`: √views scaled to length 1, however much they read, times the pages' weights."""
        column = pl.col("page").cast(pl.Enum(self.pages), strict=False).to_physical().cast(pl.Int32)
        cells = user_pages.select("views", column=column, first=_FIRST_ROW)
        known = cells["column"].is_not_null().to_numpy()
        starts = np.append(np.flatnonzero(cells["first"].to_numpy()), len(cells))
        bounds = np.append(0, np.cumsum(known))[starts].astype(np.int32)
        values = np.sqrt(cells["views"].to_numpy()[known])
        columns = cells["column"].drop_nulls().to_numpy(writable=True)
        matrix = csr_array((values, columns, bounds), shape=(len(bounds) - 1, len(self.pages)))
        matrix.sort_indices()  # fixes the order of every sum over a row
        matrix = unit_rows(matrix)
        matrix.data *= self.weights[matrix.indices]
        return matrix


def unit_rows(matrix: csr_array) -> csr_array:
    lengths = np.sqrt(matrix.power(2) @ np.ones(matrix.shape[1]))
    values = matrix.data / np.repeat(lengths.clip(1e-12), np.diff(matrix.indptr))
    return csr_array((values, matrix.indices, matrix.indptr), shape=matrix.shape)


def nearest(rows: csr_array, centroids: np.ndarray) -> np.ndarray:
    """An empty row gets the first centroid."""
    return (rows @ centroids).argmax(axis=1)


def cluster_sums(rows: csr_array, labels: np.ndarray, count: int) -> np.ndarray:
    """The sum of each cluster's rows, as columns."""
    cells = rows.indices.astype(np.int64) * count + np.repeat(labels, np.diff(rows.indptr))
    return np.bincount(cells, rows.data, rows.shape[1] * count).reshape(-1, count)
