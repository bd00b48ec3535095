"""What each user was shown before, and whether they clicked: the sequence that an LSTM reads ahead of a row's fields.

A step is two codes, the ad's own and its outcome's. The outcomes' codes follow those of the fields.
"""

from collections.abc import Mapping

import numpy as np

from matching.ctr.features import FIRST_VALUE, Rows
from matching.tables.columns import Column, plain_name

STEPS = 6
PASSED, CLICKED, NOTHING = range(3)
USER = Column("user", synonyms=("user_id", "visitor", "visitor_id", "cookie", "uid"), required=True)
_SHOWN = ("ad_id", "ad", "creative_id", "creative", "item_id", "item", "page", "url")


def find_histories(rows: Rows) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """The arrays for `with_history`, and these rows' codes, each after the steps that came strictly before it.

    There are none unless the rows are in order of time, and name their users.
    """
    user, shown = _place_of(rows, (USER.name, *USER.synonyms)), _place_of(rows, _SHOWN)
    if user is None or rows.times is None:
        return {}, rows.codes
    start, end = rows.starts[user : user + 2]
    nothing = rows.starts[-1] + NOTHING
    own = rows.codes[:, user] - start
    order = np.lexsort((rows.times, own))
    users, times = own[order], rows.times[order]
    ads = np.full(len(rows), nothing) if shown is None else rows.codes[order, shown]
    steps = np.column_stack([ads, rows.starts[-1] + np.where(rows.clicked[order], CLICKED, PASSED)])

    def before(places: np.ndarray, whose: np.ndarray) -> np.ndarray:
        """Strangers share a code, and no past."""
        earlier = places[:, None] + np.arange(-STEPS, 0)
        is_own = (earlier >= 0) & (users.take(earlier, mode="clip") == whose[:, None]) & (whose >= FIRST_VALUE)[:, None]
        found = np.where(is_own[:, :, None], steps.take(earlier, axis=0, mode="clip"), nothing)
        return found.reshape(len(places), -1).astype(np.int32)

    is_first = np.r_[True, (users[1:] != users[:-1]) | (times[1:] != times[:-1])]
    first_of_its_time = np.flatnonzero(is_first)[is_first.cumsum() - 1]
    past = before(first_of_its_time, users)[np.argsort(order)]
    everyone = np.arange(end - start)
    latest = before(np.searchsorted(users, everyone, "right"), everyone)
    return {"history": latest, "history_field": np.array([user, start])}, np.hstack([past, rows.codes])


def with_history(arrays: Mapping[str, np.ndarray], codes: np.ndarray) -> np.ndarray:
    """Each row's codes after its user's last steps in training, if the model has those."""
    if "history" not in arrays:
        return codes
    user, start = arrays["history_field"]
    return np.hstack([arrays["history"][codes[:, user] - start], codes])


def _place_of(rows: Rows, names: tuple[str, ...]) -> int | None:
    places = {plain_name(field.column): place for place, field in enumerate(rows.fields) if field.kind == "category"}
    return next((places[name] for name in map(plain_name, names) if name in places), None)
