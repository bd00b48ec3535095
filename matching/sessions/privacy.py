"""A page whose address may hold a secret is kept only if enough users have seen it, for then it is nobody's own."""

import numpy as np
import polars as pl

from matching.sessions.views import Kind

PUBLIC_USERS = 5


def doubtful_sightings(rows: pl.DataFrame) -> pl.DataFrame:
    """(key, user), with no more users for a page than it takes to decide."""
    seen = rows.filter(pl.col("kind") == Kind.DOUBTFUL_VIEW.value).select("key", "user").unique()
    return seen.filter(pl.int_range(pl.len()).over("key") < PUBLIC_USERS)


def public_pages(sightings: pl.DataFrame) -> np.ndarray:
    users = sightings.unique()["key"].value_counts()
    return users.filter(pl.col("count") >= PUBLIC_USERS)["key"].to_numpy()
