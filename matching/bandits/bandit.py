"""The bandit for Python programs: pandas frames in and out, and no server."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from numbers import Real
from os import PathLike, fspath
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import polars as pl
from scipy.special import expit

from matching.bandits import inputs
from matching.bandits.features import feature_name, is_categorical
from matching.bandits.learner import Choice, Learner
from matching.bandits.pools import Offer
from matching.bandits.settings import BanditSettings
from matching.bandits.state import Counted, State
from matching.bandits.state_file import find_state, locked, write_state
from matching.errors import InputError
from matching.storage.columns import plain_name, spellings
from matching.storage.tables import conform

if TYPE_CHECKING:
    import pandas as pd

_DECLARED = spellings(inputs.REQUESTS)


class Bandit:
    """Chooses ads and learns from their clicks. `settings` are the fields of `BanditSettings`. Not for several threads.

    >>> bandit = Bandit("linucb")
    >>> bandit.offer(ads)
    >>> chosen = bandit.choose(requests)
    >>> bandit.update(chosen.assign(clicked=clicks))
    """

    def __init__(self, policy: str = BanditSettings.policy, **settings: Any) -> None:
        self._learner = Learner(State(BanditSettings(policy, **settings)))  # type: ignore[arg-type]
        self._sites: Sequence[str] = ()
        self._plain_columns: dict[str, tuple[str, bool]] = {}

    @classmethod
    @contextmanager
    def open(cls, folder: str | PathLike[str], **settings: Any) -> Iterator[Self]:
        """The state in this folder, or a new one. It is locked within the block, and saved if the block ends well."""
        with locked(fspath(folder)):
            state = find_state(fspath(folder)) or State()
            state.settings = replace(state.settings, **settings)
            bandit = cls()
            bandit._learner = Learner(state)
            yield bandit
            write_state(fspath(folder), bandit.state)

    @property
    def state(self) -> State:
        return self._learner.state

    def offer(self, ads: "pd.DataFrame", candidates: "pd.DataFrame | None" = None, sites: Sequence[str] = ()) -> None:
        """Replace the ads on offer: ad_id, any features, and a `pctr` to start from if there is one.

        `candidates` (page, ad_id, pctr) limits each page to its own ads. Name the `sites` if there are several.
        """
        catalogue = inputs.conform_catalogue(_polars(ads), "ads", self.state)
        limited = ~pl.col("active") | (pl.col("max_impressions") == 0) | pl.coalesce("start", "end").is_not_null()
        if catalogue.filter(limited).height:
            raise InputError("ads: some are paused or have dates. Offer only those that run now, without the dates.")
        pairs = None if candidates is None else inputs.conform_candidates(_polars(candidates), "candidates", sites)
        self._learner.offer, self._sites = Offer(catalogue, pairs), sites

    def choose(self, requests: "pd.DataFrame") -> "pd.DataFrame":
        """(request_id, ad_id, propensity) for each request, on its index. Requests with no request_id are given one."""
        chosen = self._learner.choose(self._checked(_polars(requests)), "requests")
        return chosen.to_pandas().set_axis(requests.index)

    def choose_one(self, context: Mapping[str, Any]) -> Choice | None:
        """`choose` for one request, or None if no ad is eligible. It is far quicker for plain features alone."""
        if (features := self._plain(context)) is not None:
            return self._learner.choose_one(features)
        requests = self._checked(pl.DataFrame({" ": [True], **{name: [value] for name, value in context.items()}}))
        choice = Choice(*self._learner.choose(requests, "request").row(0))
        for column in context:
            name = feature_name(column)
            if name and name in requests and plain_name(column) not in _DECLARED:
                numeric = requests[name].dtype.is_float() and not is_categorical(
                    column, self.state.settings.categorical
                )
                self._plain_columns[column] = name, numeric
        return choice if choice.ad_id is not None else None

    def update(self, feedback: "pd.DataFrame") -> Counted:
        """Learn from (request_id, clicked), in any order. What was sent before counts once."""
        table = conform(
            _polars(feedback[[name for name in feedback if plain_name(str(name)) in spellings(inputs.FEEDBACK)]]),
            inputs.FEEDBACK,
            "feedback",
        )
        return self._learner.update(inputs.conform_feedback(table, "feedback"), "feedback")

    def rates(self, requests: "pd.DataFrame") -> "pd.DataFrame":
        """What is believed of each request's every eligible ad: pctr with a 95% interval, and propensity.

        The rows are on the requests' index. Nothing is chosen or recorded.
        """
        offer = self._learner.offer
        checked = offer.described(self._checked(_polars(requests)))
        pools = offer.pools(checked)
        served = np.flatnonzero(pools.sizes())
        pools = pools._replace(of_request=pools.of_request[served])
        log_odds, deviation, propensity = self._learner.beliefs.assess(checked[served], pools)
        rates = {"pctr": log_odds, "low": log_odds - 1.96 * deviation, "high": log_odds + 1.96 * deviation}
        table = pl.DataFrame(
            {
                "ad_id": offer.ads["ad_id"][pools.members[pools.places()]],
                **{name: expit(values.astype(float)) for name, values in rates.items()},
                "propensity": propensity,
            }
        )
        return table.to_pandas().set_axis(requests.index[served].repeat(pools.sizes()))

    def _checked(self, frame: pl.DataFrame) -> pl.DataFrame:
        given = set(map(plain_name, frame.columns))
        columns = [column for column in inputs.REQUESTS if given & spellings([column])]
        table = conform(frame, columns, "requests", keep_others=True)
        requests = inputs.conform_requests(table, "requests", self.state, self._sites)
        inputs.check_requests(requests, self._learner.offer, "requests")
        return requests

    def _plain(self, context: Mapping[str, Any]) -> dict[str, Any] | None:
        """The typed features, if each is a value of the type that an earlier request had in that column."""
        if self._learner.offer.candidates is not None:
            return None
        features: dict[str, Any] = {}
        for column, value in context.items():
            name, numeric = self._plain_columns.get(column, (None, False))
            if name is None:
                if feature_name(column) is None:
                    continue
                return None
            if numeric and isinstance(value, float | Real) and math.isfinite(value):
                features[name] = float(value)
            elif not numeric and isinstance(value, str) and value.isascii() and (text := value.strip().lower()):
                features[name] = text
            else:
                return None
        return features


def _polars(frame: "pd.DataFrame") -> pl.DataFrame:
    """With a nameless column that is never empty, so that a request with no context is not taken for a blank row."""
    return pl.from_pandas(frame.rename(columns=str).assign(**{" ": True})).with_columns(
        pl.col(pl.Categorical).cast(pl.String)
    )
