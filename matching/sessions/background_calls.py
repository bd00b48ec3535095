"""Requests that a page makes to its own address once it has loaded, as comment plug-ins and counters do."""

import numpy as np
import polars as pl

from matching.logs.page_rules import are_scripted
from matching.sessions.heuristics import EMPTY, Views

CALL_SECONDS = 10
_NEIGHBOURS = (-1, -2, -3, -4, -5, -6, 1, 2, 3)  # the views of one second come in any order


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
