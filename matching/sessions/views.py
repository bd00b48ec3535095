"""The narrow rows that are shuffled by user: one for each page view, and a few marks about users."""

from enum import IntEnum

import numpy as np
import polars as pl

from matching.logs.batches import Batch
from matching.logs.page_rules import Drop
from matching.logs.page_views import Selection, count_drops
from matching.sessions.users import identify
from matching.storage.hashing import combine_hashes, hash_text
from matching.storage.tally import Tally

CROWD_VIEWS = 5_000
"""A user with more page views in one day is a proxy or a machine, and would swamp the worker that got them."""
UNDATED = 24 << 25
"""Added to the `hour` of a log that names no month. It is a whole number of days."""
NO_REFERRER, UNKNOWN_REFERRER = 0, 1
"""Values of `source_site`: the browser sent none; the log has no such field."""


class Kind(IntEnum):
    VIEW = 0
    DOUBTFUL_VIEW = 1  # its address may hold a secret
    ROBOTS_FILE = 2
    CROWD = 3  # stands for views that were dropped before the shuffle


def view_rows(batch: Batch, selection: Selection, several_sites: bool) -> pl.DataFrame:
    """user, address, network, time, hour, kind, site, page with its hash `key`, and the referrer as `source(_site)`."""
    lines = np.concatenate([selection.views, selection.robots])
    target, time = batch["target"], batch["time"]
    page, key = target.series("page", lines), target.array("key", lines)
    site = target.series("site", lines).fill_null(batch["host"].series("site", lines)) if _names_hosts(batch) else None
    if several_sites and site is not None:
        page = site.fill_null("") + page
        key = hash_text(page)
    kind = (target.array("doubtful", lines) | _holds_login(batch, lines, page)).astype(np.uint8)
    kind[len(selection.views) :] = Kind.ROBOTS_FILE
    columns = {
        **identify(batch, lines),
        "time": time.array("time", lines),
        "hour": time.array("hour", lines) + ~time.array("dated", lines) * np.int32(UNDATED),
        "kind": kind,
        "site": np.zeros(len(lines), np.uint32) if site is None else site_codes(site),
        "page": page,
        "key": key,
    }
    if "referrer" in batch.columns:
        referrer = batch["referrer"]
        sites = site_codes(referrer.values["site"])
        sites[0] = UNKNOWN_REFERRER
        columns |= {"source": referrer.array("key", lines), "source_site": sites.take(referrer.codes.take(lines))}
    return pl.DataFrame(columns)


def site_codes(sites: pl.Series) -> np.ndarray:
    """32 bits of hash for each site, and 0 for a null."""
    return (hash_text(sites).astype(np.uint32) | np.uint32(2)) * sites.is_not_null().to_numpy()


def _names_hosts(batch: Batch) -> bool:
    return any(batch[name].values["site"].is_not_null().any() for name in ("target", "host"))


def _holds_login(batch: Batch, lines: np.ndarray, page: pl.Series) -> np.ndarray | bool:
    if not batch["user"].values["hash"].max():
        return False
    login = batch["user"].series("text", lines).str.to_lowercase()
    return page.str.to_lowercase().str.contains(login, literal=True).fill_null(False).to_numpy()


def without_crowds(rows: pl.DataFrame) -> tuple[pl.DataFrame, Tally]:
    """Leaves one mark in place of the views of each user who has over `CROWD_VIEWS` in a day.

    The mark reaches that user's shard, where the rest of their views go too, so the split of the log does not matter.
    """
    user, is_view = rows["user"].to_numpy(), rows["kind"].to_numpy() <= Kind.DOUBTFUL_VIEW
    buckets = np.bincount(user.astype(np.uint16), minlength=1)
    if buckets.max() <= CROWD_VIEWS:
        return rows, Tally()
    busy = is_view & (buckets > CROWD_VIEWS)[user.astype(np.uint16)]
    days = combine_hashes(user[busy], (rows["hour"].to_numpy()[busy] // 24).astype(np.uint64))
    _, first, views = np.unique(days, return_index=True, return_counts=True)
    in_crowd = np.isin(user, user[busy][first[views > CROWD_VIEWS]]) & is_view
    marks = rows.filter(in_crowd).unique("user").with_columns(kind=pl.lit(Kind.CROWD.value, pl.UInt8))
    return pl.concat([rows.filter(~in_crowd), marks]), count_drops({Drop.SHARED_ADDRESS: int(in_crowd.sum())})
