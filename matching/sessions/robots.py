"""Views that are no person's doing: those of machines that claim to be browsers, and a page's calls to itself.

Machines are known by what they do, and the limits lie far above any keen reader.
"""

import numpy as np
import polars as pl

from matching.kernels.hashing import combine_hashes
from matching.kernels.intrinsics import inlined, kernel
from matching.logs.page_rules import Drop, are_scripted
from matching.logs.page_views import count_drops
from matching.sessions.heuristics import EMPTY, Views
from matching.sessions.views import Kind
from matching.storage.counts import Counts

_SECOND = 1_000_000
BURST_VIEWS, BURST_SECONDS = 120, 60
"""Restoring a browser's tabs loads some dozens of pages at once, but not this many."""
STAMINA_VIEWS, STAMINA_SECONDS = 600, 3_600
SLEEPLESS_VIEWS, SLEEPLESS_HOURS = 200, 22
"""So many views in one day, spread over so many of its hours."""
POLLING_VIEWS = 100
"""So many views in a row of one page, each as long after the last to within a second."""
CALL_SECONDS = 10
_NEIGHBOURS = (-1, -2, -3, -4, -5, -6, 1, 2, 3)  # the views of one second come in any order
CROWD_VIEWS = 5_000
"""A user with more page views in one day is a proxy or a machine, and would swamp the worker that got them."""


@kernel
def find_robots(
    starts: np.ndarray, time: np.ndarray, hour: np.ndarray, key: np.ndarray, kind: np.ndarray, verdicts: np.ndarray
) -> None:
    """Fills in a `Drop` for each user, whose rows run in order of time from `starts[user]`."""
    for user in range(len(verdicts)):
        first, stop = starts[user], starts[user + 1]
        # A machine asks for robots.txt or a secret before it reads; a curious person does so afterwards.
        verdict = Drop.ROBOT_BEHAVIOUR.value if kind[first] == Kind.ROBOTS_FILE.value else Drop.KEPT.value
        if stop - first >= POLLING_VIEWS:
            if _too_fast(time, first, stop) or _polls(time, key, first, stop):
                verdict = Drop.ROBOT_BEHAVIOUR.value
            verdict = max(verdict, _judge_days(hour, kind, first, stop))
        for row in range(first, stop):
            if kind[row] == Kind.CROWD.value:
                verdict = Drop.SHARED_ADDRESS.value
        verdicts[user] = verdict


@inlined
def _too_fast(time: np.ndarray, first: int, stop: int) -> bool:
    for views, seconds in ((BURST_VIEWS, BURST_SECONDS), (STAMINA_VIEWS, STAMINA_SECONDS)):
        for row in range(first, stop - views + 1):
            if time[row + views - 1] - time[row] < seconds * _SECOND:
                return True
    return False


@inlined
def _polls(time: np.ndarray, key: np.ndarray, first: int, stop: int) -> bool:
    run = 2
    for row in range(first + 2, stop):
        steady = abs(time[row] - 2 * time[row - 1] + time[row - 2]) <= 2 * _SECOND
        run = run + 1 if steady and key[row] == key[row - 1] else 2
        if run >= POLLING_VIEWS:
            return True
    return False


@inlined
def _judge_days(hour: np.ndarray, kind: np.ndarray, first: int, stop: int) -> int:
    verdict, views, hours = Drop.KEPT.value, 0, 0
    for row in range(first, stop):
        if row > first and hour[row] // 24 != hour[row - 1] // 24:
            views = hours = 0
        views += kind[row] <= Kind.PATH_VIEW.value
        hours += hours == 0 or hour[row] != hour[row - 1]
        if views > CROWD_VIEWS:
            return Drop.SHARED_ADDRESS.value
        if views >= SLEEPLESS_VIEWS and hours >= SLEEPLESS_HOURS:
            verdict = Drop.ROBOT_BEHAVIOUR.value
    return verdict


def without_crowds(rows: pl.DataFrame) -> tuple[pl.DataFrame, Counts]:
    """Leaves one mark in place of the views of each user who has over `CROWD_VIEWS` in a day.

    The mark reaches that user's shard, where the rest of their views go too, so the split of the log does not matter.
    """
    user, is_view = rows["user"].to_numpy(), rows["kind"].to_numpy() <= Kind.PATH_VIEW
    buckets = np.bincount(user.astype(np.uint16), minlength=1)
    if buckets.max() <= CROWD_VIEWS:
        return rows, Counts()
    busy = is_view & (buckets > CROWD_VIEWS)[user.astype(np.uint16)]
    days = combine_hashes(user[busy], (rows["hour"].to_numpy()[busy] // 24).astype(np.uint64))
    _, first, views = np.unique(days, return_index=True, return_counts=True)
    in_crowd = np.isin(user, user[busy][first[views > CROWD_VIEWS]]) & is_view
    marks = rows.filter(in_crowd).unique("user").with_columns(kind=pl.lit(Kind.CROWD.value, pl.UInt8))
    return pl.concat([rows.filter(~in_crowd), marks]), count_drops({Drop.SHARED_ADDRESS: int(in_crowd.sum())})


def find_background_calls(
    starts: np.ndarray, views: Views, has_query: np.ndarray, pages: pl.Series, rows: np.ndarray
) -> np.ndarray:
    """The places of the calls among `views`, whose pages are `pages[rows]` and whose users begin at `starts`.

    A call follows its page within seconds. It either repeats the address and names it as the referrer, or adds to it
    a query that no link would.
    """
    time, key, source = views
    suspects = np.flatnonzero(has_query | (source == key))
    if not len(suspects):
        return suspects
    user = np.searchsorted(starts, suspects, "right")
    call = np.tile(suspects, len(_NEIGHBOURS))
    page = np.add.outer(_NEIGHBOURS, suspects).clip(starts[user - 1], starts[user] - 1).ravel()
    pause = time[call] - time[page]
    may_follow = (page != call) & (pause >= 0) & (pause <= CALL_SECONDS * 1_000_000)
    may_follow &= (source[call] <= EMPTY) | (source[call] == key[page])
    call, page = call[may_follow], page[may_follow]
    is_same = key[call] == key[page]
    repeats = call[is_same & (source[call] == key[call]) & ((page < call) | (source[page] != key[page]))]
    call, page = call[~is_same & has_query[call]], page[~is_same & has_query[call]]
    return np.union1d(repeats, call[are_scripted(pages.gather(rows[page]), pages.gather(rows[call]))])
