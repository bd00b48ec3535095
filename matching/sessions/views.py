"""The narrow rows that are shuffled by user: one for each page view, and a few marks about users."""

from enum import IntEnum

import numpy as np
import polars as pl

from matching.kernels.hashing import combine_hashes, hash_text
from matching.logs.batches import Lines
from matching.logs.page_rules import Doubt, Drop
from matching.logs.page_views import Selection, count_drops, site_codes, site_of_lines
from matching.sessions.users import addresses, identify
from matching.storage.counts import Counts

CROWD_VIEWS = 5_000
"""A user with more page views in one day is a proxy or a machine, and would swamp the worker that got them."""
UNDATED = 24 << 25
"""Added to the `hour` of a log that names no month. It is a whole number of days."""
NO_REFERRER, UNKNOWN_REFERRER = 0, 1
"""Values of `source_site`: the browser sent none; the log has no such field."""


class Kind(IntEnum):
    VIEW = Doubt.NONE
    QUERY_VIEW = Doubt.QUERY
    DOUBTFUL_VIEW = Doubt.ADDRESS  # the last kind that is a view
    ROBOTS_FILE = 3
    CROWD = 4  # stands for views that were dropped before the shuffle


def view_rows(selection: Selection, several_sites: bool) -> pl.DataFrame:
    """user, network, time, hour, kind, site, page with its hash `key`, and the referrer as `source(_site)`."""
    rows = _rows(selection.views, several_sites)
    if not selection.robots.count:
        return rows
    marks = _rows(selection.robots, several_sites).with_columns(kind=pl.lit(Kind.ROBOTS_FILE.value, pl.UInt8))
    return pl.concat([rows, marks])


def _rows(lines: Lines, several_sites: bool) -> pl.DataFrame:
    target, time, site = lines["target"], lines["time"], site_of_lines(lines)
    page, key = target.series("page"), target.array("key")
    if several_sites and site is not None:
        page = site.fill_null("") + page
        key = hash_text(page)
    hours = time.values["hour"].to_numpy() + ~time.values["dated"].to_numpy() * np.int32(UNDATED)
    columns = {
        "user": identify(lines),
        "network": addresses(lines, "network"),
        "time": lines.times(),
        "hour": hours.take(time.codes),
        "kind": _kinds(lines, page),
        "site": np.zeros(lines.count, np.uint32) if site is None else site_codes(site),
        "page": page,
        "key": key,
    }
    if "referrer" in lines.all:
        referrer = lines["referrer"]
        sites = np.where(referrer.codes, referrer.array("site_code"), np.uint32(UNKNOWN_REFERRER))
        columns |= {"source": referrer.array("key"), "source_site": sites}
    return pl.DataFrame(columns)


def _kinds(lines: Lines, page: pl.Series) -> np.ndarray:
    """An address that holds its viewer's login is doubtful too."""
    kinds = lines["target"].array("doubt")
    if lines.all["user"].values["hash"].max():
        login = lines["user"].series("text").str.to_lowercase()
        holds_login = pl.lit(page).str.to_lowercase().str.contains(pl.lit(login), literal=True)
        kinds[pl.select(holds_login.fill_null(False)).to_series().to_numpy()] = Kind.DOUBTFUL_VIEW
    return kinds


def without_crowds(rows: pl.DataFrame) -> tuple[pl.DataFrame, Counts]:
    """Leaves one mark in place of the views of each user who has over `CROWD_VIEWS` in a day.

    The mark reaches that user's shard, where the rest of their views go too, so the split of the log does not matter.
    """
    user, is_view = rows["user"].to_numpy(), rows["kind"].to_numpy() <= Kind.DOUBTFUL_VIEW
    buckets = np.bincount(user.astype(np.uint16), minlength=1)
    if buckets.max() <= CROWD_VIEWS:
        return rows, Counts()
    busy = is_view & (buckets > CROWD_VIEWS)[user.astype(np.uint16)]
    days = combine_hashes(user[busy], (rows["hour"].to_numpy()[busy] // 24).astype(np.uint64))
    _, first, views = np.unique(days, return_index=True, return_counts=True)
    in_crowd = np.isin(user, user[busy][first[views > CROWD_VIEWS]]) & is_view
    marks = rows.filter(in_crowd).unique("user").with_columns(kind=pl.lit(Kind.CROWD.value, pl.UInt8))
    return pl.concat([rows.filter(~in_crowd), marks]), count_drops({Drop.SHARED_ADDRESS: int(in_crowd.sum())})
