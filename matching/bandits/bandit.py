"""The bandit for Python programs: pandas frames in and out, and no server."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from numbers import Real
from os import PathLike, fspath
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
import polars as pl
from scipy.special import expit

from matching.bandits import inputs
from matching.bandits.chooser import Chooser
from matching.bandits.features import feature_name
from matching.bandits.pools import Offer
from matching.bandits.settings import BanditSettings
from matching.bandits.state import FeedbackCounts, State, find_state, locked, write_state
from matching.errors import InputError
from matching.tables.columns import plain_name, spellings
from matching.tables.personal_data import CONTACT_DETAIL
from matching.tables.reader import conform

_DECLARED = spellings(inputs.REQUESTS)


class Choice(NamedTuple):
    request_id: int | str
    ad_id: str
    propensity: float


class Bandit:
    """Chooses ads and learns from their clicks. `settings` are the fields of `BanditSettings`. Not for several threads.

    >>> bandit = Bandit("linucb")
    >>> bandit.offer(ads)
    >>> chosen = bandit.choose(requests)
    >>> bandit.update(chosen.assign(clicked=clicks))
    """

    def __init__(self, policy: str = BanditSettings.policy, **settings: Any) -> None:
        self._chooser = Chooser(State(BanditSettings(policy, **settings)))  # type: ignore[arg-type]
        self._sites: Sequence[str] = ()
        self._ad_ids = pd.array([], "str")
        self._ad_id_list: list[str] = []
        self._plain_columns: dict[str, tuple[str, bool]] = {}
        """For each column that has passed the checks as a plain feature: the feature's name, and if it is a number."""

    @classmethod
    @contextmanager
    def open(cls, folder: str | PathLike[str], **settings: Any) -> Iterator[Self]:
        """The state in this folder, or a new one. It is locked within the block, and saved however the block ends."""
        with locked(fspath(folder)):
            state = find_state(fspath(folder)) or State()
            state.settings = replace(state.settings, **settings)
            bandit = cls()
            bandit._chooser = Chooser(state)
            try:
                yield bandit
            finally:  # the choices may have been shown, and their ids must not be given out again
                write_state(fspath(folder), bandit.state)

    @property
    def state(self) -> State:
        return self._chooser.state

    def offer(self, ads: pd.DataFrame, candidates: pd.DataFrame | None = None, sites: Sequence[str] = ()) -> None:
        """Replace the ads on offer: ad_id, any features, and a `pctr` to start from if there is one.

        `candidates` (page, ad_id, pctr) limits each page to its own ads. Name the `sites` if there are several.
        """
        catalogue = inputs.conform_catalogue(_polars(ads), "ads", self.state)
        limited = ~pl.col("active") | (pl.col("max_impressions") == 0) | pl.coalesce("start", "end").is_not_null()
        if catalogue.filter(limited).height:
            raise InputError("ads: some are paused or have dates. Offer only those that run now, without the dates.")
        offer = Offer(catalogue)
        if candidates is not None:
            offer = offer.limited_to(inputs.conform_candidates(_polars(candidates), "candidates", sites))
        self._chooser.offer, self._sites = offer, sites
        self._ad_ids = offer.ads["ad_id"].to_pandas().array
        self._ad_id_list = offer.ads["ad_id"].to_list()  # one id is far quicker to take from a list

    def choose(self, requests: pd.DataFrame) -> pd.DataFrame:
        """(request_id, ad_id, propensity) for each request, on its index. Requests with no request_id are numbered."""
        if (plain := self._plain_numbers(requests)) is None:
            return self._choose(_polars(requests)).to_pandas().set_axis(requests.index)
        first, members, propensities = self._chooser.choose_quickly(*plain)
        ids, ads = np.arange(first, first + len(members)), self._ad_ids.take(members)
        return pd.DataFrame(
            {"request_id": ids, "ad_id": ads, "propensity": propensities.copy()}, requests.index, copy=False
        )

    def choose_one(self, context: Mapping[str, Any]) -> Choice | None:
        """`choose` for one request, or None if no ad is eligible."""
        if (features := self._plain(context)) is None:
            request = pl.DataFrame({" ": [True], **{name: [value] for name, value in context.items()}})
            choice = Choice(*self._choose(request).row(0))
            return choice if choice.ad_id is not None else None
        request_id, members, propensities = self._chooser.choose_quickly(tuple(features), features)
        return Choice(request_id, self._ad_id_list[members.item()], propensities.item())

    def update(self, feedback: pd.DataFrame) -> FeedbackCounts:
        """Learn from (request_id, clicked), in any order. What was sent before counts once."""
        known = spellings(inputs.FEEDBACK)
        wanted = feedback[[name for name in feedback if plain_name(str(name)) in known]]
        table = conform(_polars(wanted), inputs.FEEDBACK, "feedback")
        return self._chooser.update(inputs.conform_feedback(table, "feedback"), "feedback")

    def rates(self, requests: pd.DataFrame) -> pd.DataFrame:
        """What is believed of each request's every eligible ad: pctr with a 95% interval, and propensity.

        The rows are on the requests' index. Nothing is chosen or recorded.
        """
        offer = self._chooser.offer
        checked = offer.described(self._checked(_polars(requests)))
        pools = offer.pools(checked)
        served = np.flatnonzero(pools.sizes())
        pools = pools._replace(of_request=pools.of_request[served])
        log_odds, deviation, propensity = self._chooser.beliefs.assess(checked[served], pools)
        rates = {"pctr": log_odds, "low": log_odds - 1.96 * deviation, "high": log_odds + 1.96 * deviation}
        table = pl.DataFrame(
            {
                "ad_id": offer.ads["ad_id"][pools.members[pools.places()]],
                **{name: expit(values.astype(float)) for name, values in rates.items()},
                "propensity": propensity,
            }
        )
        return table.to_pandas().set_axis(requests.index[served].repeat(pools.sizes()))

    def _choose(self, frame: pl.DataFrame) -> pl.DataFrame:
        """With every check. Columns that pass them as plain features can take the quick way from then on."""
        requests = self._checked(frame)
        chosen = self._chooser.choose(requests, "requests")
        for column in frame.columns:
            if (name := feature_name(column)) and name in requests and plain_name(column) not in _DECLARED:
                self._plain_columns[column] = name, requests[name].dtype.is_float()
        return chosen if "request_id" in requests else chosen.cast({"request_id": pl.Int64})

    def _plain_numbers(self, requests: pd.DataFrame) -> tuple[tuple[str, ...], np.ndarray] | None:
        """The features' names and values, if all are finite numbers in columns that have held numbers before."""
        known = [self._plain_columns.get(column, ("", False)) for column in requests.columns.tolist()]
        names = tuple(name for name, numeric in known if numeric)
        if self._chooser.offer.candidates is not None or len(set(names)) < len(known) or not len(requests):
            return None
        numbers = requests.to_numpy(copy=True)
        if numbers.dtype.kind not in "fi" or not np.isfinite(numbers).all():
            return None
        return names, numbers.astype(float, copy=False)

    def _checked(self, frame: pl.DataFrame) -> pl.DataFrame:
        given = set(map(plain_name, frame.columns))
        columns = [column for column in inputs.REQUESTS if given & spellings([column])]
        table = conform(frame, columns, "requests", keep_others=True)
        requests = inputs.conform_requests(table, "requests", self.state, self._sites)
        inputs.check_requests(requests, self._chooser.offer, "requests")
        return requests

    def _plain(self, context: Mapping[str, Any]) -> dict[str, Any] | None:
        """The typed features, if each is a value of the type that an earlier request had in that column."""
        if self._chooser.offer.candidates is not None:
            return None
        features: dict[str, Any] = {}
        for column, value in context.items():
            name, numeric = self._plain_columns.get(column, (None, False))
            if name is None or name in features:
                if feature_name(column) is None:
                    continue
                return None
            if numeric and isinstance(value, float | Real) and math.isfinite(value):
                features[name] = float(value)
            elif not numeric and isinstance(value, str) and value.isascii() and (text := value.strip().lower()):
                if CONTACT_DETAIL.search(text):
                    return None
                features[name] = text
            else:
                return None
        return features


def _polars(frame: pd.DataFrame) -> pl.DataFrame:
    """With a nameless column that is never empty, so that a request with no context is not taken for a blank row."""
    try:
        converted = pl.from_pandas(frame.rename(columns=str).assign(**{" ": True}))
    except (ValueError, TypeError) as error:
        raise InputError(f"The frame cannot be read: {error}. Give each column its own name, and one type.") from None
    return converted.with_columns(pl.col(pl.Categorical).cast(pl.String))
