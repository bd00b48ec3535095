"""The users of sampled impressions, as the run knows them: their segments and the pages that they read."""

import numpy as np
import polars as pl

from matching.errors import InputError
from matching.kernels.hashing import combine_hashes, hash_text
from matching.storage.runs import StoredRun

MAX_VISITS = 200_000
_SHORTEST_KEYED_ID = 10**15  # all but one in 9,000 of admatch's ids are longer


def with_segments(sample: pl.DataFrame, run: StoredRun | None) -> pl.DataFrame:
    """The impressions with each user's `segment`, which is null where the run has none for them."""
    if run is None:
        return sample.with_columns(segment=pl.lit(None, pl.Int32))
    return sample.join(_of_users(run, "user_segments", ["segment"], sample), on="user_id", how="left")


def browsing_of(sample: pl.DataFrame, run: StoredRun) -> pl.DataFrame:
    """(user, page, segment) from the run's user × page matrix, for the users of the sample."""
    users = sample.select("user_id", "user", "segment").unique("user_id")
    visits = _of_users(run, "user_pages", ["page"], sample).drop_nulls("page").join(users, on="user_id")
    draws = combine_hashes(visits["user"].to_numpy().astype(np.uint64), hash_text(visits["page"]))
    return visits.select("user", "page", "segment")[np.argsort(draws)[:MAX_VISITS]]


def check_users(sample: pl.DataFrame, run: StoredRun | None, source: str, needed: bool) -> str | None:
    """For a file whose key is not known. Gives a note if its users are strangers, and refuses where that is a fault."""
    named = sample.drop_nulls("user")
    if run is not None and named.height and _of_users(run, "user_pages", [], named).height:
        return None
    if run is not None and (named["user_id"] >= _SHORTEST_KEYED_ID).sum() > 0.9 * named.height:
        raise other_key(source)
    if needed:
        raise InputError(
            f"--click-model lookalike: {source} names no user of this run. It needs `admatch run` with "
            "--impression-url and --click-url, or with a `user` column that has the user_id of a run with the same "
            "--key-file."
        )
    if run is None or named.is_empty():
        return None
    return f"The users in {source} are not the run's user ids, so clicks were not tied to segments."


def other_key(source: str) -> InputError:
    return InputError(
        f"{source}: its user ids are from a run with another key, so they match nobody here. Give both runs the same "
        "--key-file. If they are not admatch's ids, rename the column. To do without users, add --click-model none."
    )


def _of_users(run: StoredRun, table: str, columns: list[str], sample: pl.DataFrame) -> pl.DataFrame:
    users = sample.select("user_id").unique()
    return pl.concat(part.join(users, on="user_id", how="semi") for part in run.parts(table, ["user_id", *columns]))
