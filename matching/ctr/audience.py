"""The users of sampled impressions, as the run knows them: their segments and the pages that they read."""

from typing import NamedTuple

import numpy as np
import polars as pl

from matching.errors import InputError
from matching.kernels.hashing import combine_hashes, hash_text

MAX_VISITS = 200_000
_SHORTEST_KEYED_ID = 10**15  # all but one in 9,000 of admatch's ids are longer


class SampledUsers(NamedTuple):
    """The rows of the run's tables that `of_sampled_users` keeps, in any order."""

    segments: pl.DataFrame
    """(user_id, segment), of user_segments."""
    pages: pl.DataFrame
    """(user_id, page), of user_pages."""


def of_sampled_users(rows: pl.DataFrame, sample: pl.DataFrame) -> pl.DataFrame:
    """Of any part of a table with `user_id`, the rows of the users who have an impression in the sample."""
    return rows.join(sample.select("user_id").unique(), on="user_id", how="semi")


def with_segments(sample: pl.DataFrame, users: SampledUsers | None) -> pl.DataFrame:
    """The impressions with each user's `segment`, which is null where the run has none for them."""
    if users is None:
        return sample.with_columns(segment=pl.lit(None, pl.Int32))
    return sample.join(users.segments.select("user_id", "segment"), on="user_id", how="left")


def browsing_of(sample: pl.DataFrame, users: SampledUsers) -> pl.DataFrame:
    """(user, page, segment) from the run's user × page matrix, for the users of the sample."""
    known = sample.select("user_id", "user", "segment").unique("user_id")
    visits = users.pages.select("user_id", "page").drop_nulls("page").join(known, on="user_id")
    draws = combine_hashes(visits["user"].to_numpy().astype(np.uint64), hash_text(visits["page"]))
    return visits.select("user", "page", "segment")[np.argsort(draws)[:MAX_VISITS]]


def check_users(sample: pl.DataFrame, users: SampledUsers | None, source: str, needed: bool) -> str | None:
    """For a file whose key is not known. Gives a note if its users are strangers, and refuses where that is a fault."""
    named = sample.drop_nulls("user")
    if users is not None and users.pages.height:
        return None
    if users is not None and (named["user_id"] >= _SHORTEST_KEYED_ID).sum() > 0.9 * named.height:
        raise other_key(source)
    if needed:
        raise InputError(
            f"--click-model lookalike: {source} names no user of this run. It needs `admatch run` with "
            "--impression-url and --click-url, or with a `user` column that has the user_id of a run with the same "
            "--key-file."
        )
    if users is None or named.is_empty():
        return None
    return f"The users in {source} are not the run's user ids, so clicks were not tied to segments."


def other_key(source: str) -> InputError:
    return InputError(
        f"{source}: its user ids are from a run with another key, so they match nobody here. Give both runs the same "
        "--key-file. If they are not admatch's ids, rename the column. To do without users, add --click-model none."
    )
