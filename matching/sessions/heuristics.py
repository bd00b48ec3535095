"""Sessions by duration (h1), gap (h2) and navigation (h3), with path completion.

The heuristics are those of section 3.1 of M. Sree Vani, "A Recommender System for Online Advertising".
"""

from typing import NamedTuple

import numpy as np

from matching.kernels.intrinsics import inlined, kernel
from matching.sessions.site_map import is_linked, knows_links_of

GRACE = 3_000_000
"""Microseconds within which a view with no referrer still continues a session, as after a script's redirect."""
OPEN_SESSIONS = 16
HISTORY = 100
"""How far back in a session the page that a view came from is looked for."""
LINK_STEPS_BACK, LINK_PAUSE = 2, 180_000_000
"""A link is weaker evidence than a referrer, since among many pages some will link anywhere by chance. So by links a
view comes from the latest page or, within this pause, from this many steps back or another session's latest page."""
RELOAD = 60_000_000
"""Microseconds within which the same page, from the same source or from none, is a reload."""
_SAME_SECOND = 8

UNKNOWN, EMPTY, OUTSIDE = np.uint64(0), np.uint64(1), np.uint64(2)
"""A view's `source` is one of these, or else the hash of the page that its referrer names."""


class SessionLimits(NamedTuple):
    max_duration: int
    gap: int
    navigation: bool


class Views(NamedTuple):
    """Each user's in order of time."""

    time: np.ndarray
    key: np.ndarray
    source: np.ndarray


class Trail(NamedTuple):
    """For each view, rows of the same session; -1 for none."""

    first: np.ndarray
    previous: np.ndarray
    below: np.ndarray
    """The view that the back button leads to."""
    steps_back: np.ndarray
    """How many cached pages lie between the previous view and this one."""


class Steps(NamedTuple):
    """The rows of the pageviews table, session by session."""

    view: np.ndarray
    """The view that gives the row its time."""
    shown: np.ndarray
    """The view that gives it its page: another one, if the row is inferred."""
    step: np.ndarray
    dwell: np.ndarray


def follow(starts: np.ndarray, views: Views, rules: SessionLimits, links: np.ndarray) -> tuple[np.ndarray, Trail]:
    """Each view's place in its session. Also the new order of the views: those of one moment may change places."""
    order = np.arange(len(views.time))
    trail = Trail(*np.empty((4, len(order)), np.int32))
    _follow(starts, order, tuple(views), tuple(rules), links, tuple(trail), np.empty(OPEN_SESSIONS, np.int64))
    return order, trail


@kernel
def _follow(
    starts: np.ndarray, order: np.ndarray, views: tuple, rules: tuple, links: np.ndarray, trail: tuple, ends: np.ndarray
) -> None:
    """`ends[:count]` is the last view of each open session, the latest first."""
    time = views[0]
    max_duration, gap, navigation = rules
    first, previous, below, steps_back = trail
    for user in range(len(starts) - 1):
        count = 0
        for row in range(starts[user], starts[user + 1]):
            if navigation:
                _let_sources_go_first(order, views, links, row, starts[user + 1])
            still_open = 0
            for end in ends[:count]:
                if time[row] - time[end] <= gap and time[row] - time[first[end]] <= max_duration:
                    ends[still_open] = end
                    still_open += 1
            count = still_open
            session, source, back = 0, ends[0], 0
            if count == 0:
                session = -1
            elif navigation:
                session, source, back = _navigate(views, links, trail, ends[:count], row)
            if session < 0:
                first[row], previous[row], below[row], steps_back[row] = row, -1, -1, 0
                count = min(count + 1, OPEN_SESSIONS)
                session = count - 1
            else:
                end = ends[session]
                first[row], previous[row], below[row], steps_back[row] = first[end], end, source, back
            for place in range(session, 0, -1):
                ends[place] = ends[place - 1]
            ends[0] = row


@inlined
def _navigate(views: tuple, links: np.ndarray, trail: tuple, ends: np.ndarray, row: int) -> tuple[int, int, int]:
    """h3: the open session that a view continues (or -1), the view that it came from, and the steps back to that."""
    time, key, source = views
    _, previous, below, _ = trail
    latest, by_links = ends[0], source[row] == UNKNOWN
    pause = time[row] - time[latest]
    if by_links and not knows_links_of(links, key[latest]):
        return 0, latest, 0
    for session in range(len(ends)):
        view, reach = ends[session], HISTORY
        if by_links:
            recent = time[row] - time[view] <= LINK_PAUSE
            reach = (1 + LINK_STEPS_BACK * recent) if session == 0 else int(recent)
        for back in range(reach):
            if _leads_to(views, links, view, row):
                return session, view, back
            view = below[view]
            if view < 0:
                break
    if source[row] > OUTSIDE:  # a page that the back button no longer reaches may be open in another tab
        for session in range(len(ends)):
            view = ends[session]
            for _ in range(HISTORY):
                if source[row] == key[view]:
                    return session, view, 0
                view = previous[view]
                if view < 0:
                    break
    for session in range(len(ends)):
        view = ends[session]
        if key[row] == key[view] and source[row] in (source[view], EMPTY) and time[row] - time[view] <= RELOAD:
            return session, below[view], 0
    if (by_links or source[row] == EMPTY) and pause <= GRACE:
        return 0, latest, 0
    return -1, -1, 0


@inlined
def _leads_to(views: tuple, links: np.ndarray, view: int, row: int) -> bool:
    _, key, source = views
    return is_linked(links, key[view], key[row]) if source[row] == UNKNOWN else source[row] == key[view]


@inlined
def _let_sources_go_first(order: np.ndarray, views: tuple, links: np.ndarray, row: int, stop: int) -> None:
    """Most logs count whole seconds. Of the views in one, a page goes before those that it led to."""
    time, key, source = views
    for _ in range(_SAME_SECOND):
        other = row + 1
        while other < min(stop, row + _SAME_SECOND) and time[other] == time[row]:
            if _leads_to(views, links, other, row) and not _leads_to(views, links, row, other):
                break
            other += 1
        else:
            return
        order[row], order[other] = order[other], order[row]
        key[row], key[other] = key[other], key[row]
        source[row], source[other] = source[other], source[row]


def lay_out(time: np.ndarray, trail: Trail) -> Steps:
    """The views session by session, with the cached pages put back."""
    rows = len(time) + int(trail.steps_back.sum())
    view, shown, step = np.empty((3, rows), np.uint32)
    steps = Steps(view, shown, step, np.empty(rows, np.float64))
    _lay_out(time, tuple(trail), np.full(len(time), -1, np.int32), tuple(steps))
    return steps


@kernel
def _lay_out(time: np.ndarray, trail: tuple, following: np.ndarray, steps: tuple) -> None:
    _, previous, below, steps_back = trail
    views, shown, numbers, dwell = steps
    for view in range(len(time)):
        if previous[view] >= 0:
            following[previous[view]] = view
    row = 0
    for entry in range(len(time)):
        if previous[entry] >= 0:
            continue
        view, start = entry, row
        while view >= 0:
            cached = previous[view]
            for _ in range(steps_back[view]):
                cached = below[cached]
                views[row], shown[row], numbers[row], dwell[row] = view, cached, row - start + 1, np.nan
                row += 1
            after = following[view]
            views[row], shown[row], numbers[row] = view, view, row - start + 1
            dwell[row] = (time[after] - time[view]) / 1e6 if after >= 0 else np.nan
            view, row = after, row + 1
