"""The sparse user × page matrix (Sree Vani, section 4.1): counted, sampled and weighted."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from matching.segments.kmeans import unit_rows
from matching.storage.hashing import reseeded

DAYPARTS = ("night", "morning", "afternoon", "evening")
SAMPLE_USERS = 100_000
MAX_PAGES_OF_A_USER = 200
MAX_VOCABULARY = 100_000
_RARE_PAGE_USERS = 10
"""Added to each page's users before weighting, so that a page shared by two people is not taken for a segment."""


def count_user_pages(views: pl.DataFrame, withheld: pl.Series) -> pl.DataFrame:
    """Page views → (user, page, user_id, views, and the views in each day part).

    A user's `withheld` pages become one row with a null page.
    """
    page = pl.col("page").cast(pl.String)
    flagged = views.with_columns(
        pl.when(~page.is_in(withheld.implode())).then(page),
        *((pl.col("daypart") == name).alias(name) for name in DAYPARTS),
    )
    return flagged.group_by("user", "page").agg(
        pl.col("user_id").first(), pl.len().cast(pl.Int64).alias("views"), pl.col(DAYPARTS).sum()
    )


def readers(user_pages: pl.DataFrame) -> pl.Series:
    """The users who can shape a fit: one page, however often seen, says nothing about which pages go together."""
    return user_pages.group_by("user").agg(pl.col("page").count()).filter(pl.col("page") > 1)["user"]


def sample_readers(user_pages: pl.DataFrame, all_readers: int, seed: int) -> pl.DataFrame:
    """This shard's part of about `SAMPLE_USERS` of `all_readers`. A user's hash alone decides, not the sharding."""
    users = readers(user_pages)
    if all_readers > SAMPLE_USERS:
        users = users.filter(reseeded(users.to_numpy(), seed) < np.uint64(2**64 * SAMPLE_USERS // all_readers))
    return main_pages(user_pages.filter(pl.col("user").is_in(users.implode())))


def main_pages(user_pages: pl.DataFrame) -> pl.DataFrame:
    """Each user's most viewed pages, so that a proxy with a million of them cannot fill the sample."""
    known = user_pages.select("user", "page", "views").drop_nulls("page")
    heavy = known.select(pl.len().over("user") > MAX_PAGES_OF_A_USER).to_series()
    ranked = known.filter(heavy).sort("views", "page", descending=[True, False])
    return pl.concat([known.filter(~heavy), ranked.filter(pl.int_range(pl.len()).over("user") < MAX_PAGES_OF_A_USER)])


@dataclass(frozen=True)
class Vocabulary:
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

    def matrix(self, user_pages: pl.DataFrame, users: pl.Series) -> csr_array:
        """A row for each of `users`: √views scaled to length 1, however much they read, times the pages' weights."""
        cells = user_pages.join(self.pages.to_frame("page").with_row_index("column"), on="page")
        cells = cells.join(users.to_frame("user").with_row_index("row"), on="user")
        row, column = (cells[name].cast(pl.Int32).to_numpy() for name in ("row", "column"))
        values = np.sqrt(cells["views"].to_numpy())
        matrix = csr_array((values, (row, column)), shape=(len(users), len(self.pages)))
        matrix.sort_indices()  # fixes the order of every sum over a row
        matrix = unit_rows(matrix)
        matrix.data *= self.weights[matrix.indices]
        return matrix
