"""An address that may be somebody's own is named only if the pages file lists it, or enough users have seen it."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from matching.sessions.site_map import are_listed
from matching.sessions.views import Kind

PUBLIC_USERS = 5
HIDDEN_QUERY = "?*"


def personal_sightings(rows: pl.DataFrame) -> pl.DataFrame:
    """(key, user), with no more users for a page than it takes to decide."""
    is_doubtful = pl.col("kind").is_between(Kind.QUERY_VIEW.value, Kind.PATH_VIEW.value)
    seen = rows.filter(is_doubtful).select("key", "user").unique()
    return seen.filter(pl.int_range(pl.len()).over("key") < PUBLIC_USERS)


def public_pages(sightings: pl.DataFrame) -> np.ndarray:
    users = sightings.unique()["key"].value_counts()
    return users.filter(pl.col("count") >= PUBLIC_USERS)["key"].to_numpy()


def are_unknown(keys: np.ndarray, public: Sequence[np.ndarray], site_map: np.ndarray) -> np.ndarray:
    """Whether each of these doubtful pages is neither public nor listed."""
    return ~np.isin(keys, np.concatenate(public)) & ~are_listed(site_map, keys)


def with_hidden_queries(pages: pl.Series, rows: np.ndarray) -> pl.Series:
    """The pages in these `rows` lose their query, but stay apart from the page that has none."""
    return pages.scatter(rows, pages.gather(rows).str.replace(r"\?.*", HIDDEN_QUERY))
