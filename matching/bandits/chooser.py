"""Choosing ads and taking feedback, on checked frames."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl

from matching.bandits import decisions
from matching.bandits.beliefs import Beliefs, one_thread
from matching.bandits.evidence import random_stream
from matching.bandits.features import feature_columns
from matching.bandits.pools import Offer, Pools
from matching.bandits.state import CHOICES, FeedbackCounts, State
from matching.errors import InputError
from matching.tables.cells import cells_of

FIRST_OWN_ID = 900_000_000_000  # requests with no id are numbered from here, clear of users' own counters
_OWN_ID = (pl.col("number") + FIRST_OWN_ID).cast(pl.String).alias("request_id")


class Chooser:
    """The model is fitted when a choice first needs it, after new feedback or a new offer."""

    def __init__(self, state: State) -> None:
        self._state = state
        self._offer: Offer | None = None
        self._beliefs: Beliefs | None = None
        self._random = random_stream("choices", state.settings.seed, state.made)
        self._quick: QuickChoices | None = None

    @property
    def state(self) -> State:
        self._file()
        return self._state

    @property
    def offer(self) -> Offer:
        if self._offer is None:
            raise InputError("No ads are on offer. Call `offer` first.")
        return self._offer

    @offer.setter
    def offer(self, offer: Offer) -> None:
        self.state.know(offer.ads)
        self._offer, self._beliefs, self._quick = offer, None, None

    @property
    def beliefs(self) -> Beliefs:
        if self._beliefs is None:
            state, offer = self.state, self.offer
            self._beliefs = Beliefs(state, offer.with_priors, offer.ads["ad_id"], offer.has_priors)
            self._beliefs.allow_for(state.awaited())
        return self._beliefs

    def choose(self, requests: pl.DataFrame, source: str) -> pl.DataFrame:
        """(request_id, ad_id, propensity) in the order of the requests; nulls for one with no eligible ad.

        Requests with no `request_id` column are numbered. One that is asked again gets the answer that it had.
        """
        self._file()
        self._check_size(requests.height, source)
        requests = self.offer.described(requests)
        if "request_id" not in requests:
            return self._choose_new(self._numbered(requests, requests.height).with_columns(_OWN_ID))
        earlier = self._asked_before(requests, source)
        if earlier.is_empty():
            return self._choose_new(requests)
        new = requests.join(earlier, "request_id", "anti", maintain_order="left")
        return _in_order(pl.concat([earlier, self._choose_new(new)]), requests)

    def choose_quickly(
        self, names: tuple[str, ...], values: Mapping[str, Any] | np.ndarray
    ) -> tuple[int, np.ndarray, np.ndarray]:
        """For one request's typed features, or many's numbers: the first id, the ads' rows and the propensities."""
        layout = not isinstance(values, np.ndarray), names
        if self._quick is None or self._quick.layout != layout:
            self._file()
            self._quick = QuickChoices(self.beliefs, self.offer.whole, layout)
        elif self._quick.is_full:
            self._file()
        first = FIRST_OWN_ID + self._state.made + self._quick.count
        if isinstance(values, np.ndarray):
            self._check_size(len(values), "requests")
            return first, *self._quick.many(values, self._random.random(len(values)))
        return first, *self._quick.one(values, self._random.random(1))

    def update(self, feedback: pl.DataFrame, source: str) -> FeedbackCounts:
        counted = self.state.answer(feedback, source)
        if counted.new or counted.late_clicks:
            self._beliefs = self._quick = None
        return counted

    def _choose_new(self, requests: pl.DataFrame) -> pl.DataFrame:
        offer, first = self.offer, self._state.made
        pools = offer.pools(requests)
        served = pools.sizes() > 0
        asked = self._numbered(requests, requests.height)
        if not served.all():
            asked, pools = asked.filter(served), pools._replace(of_request=pools.of_request[served])
        places, propensities = self.beliefs.choose(asked, pools, self._random.random(asked.height))
        if offer.is_whole_for(requests):
            table = offer.whole_table
            pool = pl.lit(table["pool"].first(), pl.Int64)
        else:
            table = pools.table(offer.ads["ad_id"]).with_columns(pl.col("pool") + first)
            pool = pl.lit(pl.Series(pools.of_request + first))
        choices = self._choices(asked, pool, pools.members[places], pools.priors[places], propensities)
        self._state.record(choices, table, first + requests.height)
        answers = choices["request_id", "ad_id", "propensity"]
        return answers if served.all() else _in_order(answers, requests)

    def _choices(
        self, requests: pl.DataFrame, pool: pl.Expr, members: np.ndarray, priors: np.ndarray, propensities: np.ndarray
    ) -> pl.DataFrame:
        return requests.with_columns(
            pool=pool,
            ad_id=self.offer.ads["ad_id"].gather(members),
            prior=pl.Series(priors, nan_to_null=True),
            propensity=propensities,
            clicked=pl.lit(None, pl.Boolean),
        ).select(*CHOICES, *feature_columns(requests))

    def _file(self) -> None:
        """Record the quick choices."""
        if self._quick is not None and self._quick.count:
            features, members, propensities = self._quick.drain()
            requests, table = self._numbered(features, len(members)).with_columns(_OWN_ID), self.offer.whole_table
            pool = pl.lit(table["pool"].first(), pl.Int64)
            choices = self._choices(requests, pool, members, self.offer.whole.priors[members], propensities)
            self._state.record(choices, table, self._state.made + len(members))

    def _numbered(self, requests: pl.DataFrame, count: int) -> pl.DataFrame:
        numbers = pl.int_range(self._state.made, self._state.made + count, eager=True).alias("number")
        return pl.DataFrame([*requests.drop("number", strict=False), numbers])

    def _check_size(self, count: int, source: str) -> None:
        if count > (window := self._state.settings.window):
            raise InputError(
                f"{source}: there are {count:,} requests, and only the latest {window:,} choices can get feedback. "
                f"Split them, or give --window {count}."
            )

    def _asked_before(self, requests: pl.DataFrame, source: str) -> pl.DataFrame:
        """The standing answers to requests that are sent again, as after a crash. Other reuse of an id is refused."""
        earlier = self._state.choices.join(requests, "request_id", "semi")
        if earlier.height:
            both = requests.join(earlier, "request_id", maintain_order="left", suffix=" then")
            changed = [
                pl.col(name).ne_missing(pl.col(f"{name} then").cast(requests[name].dtype, strict=False))
                for name in feature_columns(requests)
                if name in earlier
            ]
            ids = cells_of(both, "request_id", source)
            ids.refuse(
                both.select(pl.any_horizontal(pl.col("clicked").is_not_null(), *changed)).to_series(),
                "is the id of an earlier request, which has had feedback or was different. Give each request a new id.",
            )
            pools = self.offer.pools(both)
            still = pools.table(self.offer.ads["ad_id"]).explode("ad_id", "prior").select("pool", "ad_id", allowed=True)
            asked = both.select("ad_id", pool=pools.of_request).join(
                still, ["pool", "ad_id"], "left", maintain_order="left"
            )
            ids.refuse(asked["allowed"].is_null(), "was given an ad that is no longer eligible. Ask with a new id.")
        return earlier["request_id", "ad_id", "propensity"]


def _in_order(answers: pl.DataFrame, requests: pl.DataFrame) -> pl.DataFrame:
    return requests[["request_id"]].join(answers, "request_id", "left", maintain_order="left")


class QuickChoices:
    """Keeps its choices until `drain` takes them to be recorded. All of them have the same `layout`."""

    def __init__(self, beliefs: Beliefs, whole: Pools, layout: tuple[bool, tuple[str, ...]]) -> None:
        self.layout = layout
        """Whether the requests come one at a time, and the names of their features."""
        self.count = 0
        self._beliefs, self._first_pool = beliefs, whole.of_request
        self._given = *beliefs.pair_lists.of(pl.DataFrame()), *beliefs.given(whole)  # these requests have no page
        self._kept: list[tuple[Any, np.ndarray, np.ndarray]] = []

    @property
    def is_full(self) -> bool:
        return self.count >= 200_000 or len(self._kept) >= 10_000

    def one(self, features: Mapping[str, Any], draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The chosen ad's row, and its propensity."""
        psi = self._beliefs.basis(self._beliefs.scaling.encode_one(features))
        return self._keep(tuple(features.values()), *decisions.choose(psi, self._first_pool, draws, *self._given))

    def many(self, numbers: np.ndarray, draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The same for requests × features that are all numbers."""
        columns = dict(zip(self.layout[1], numbers.T, strict=True))
        with one_thread():
            psi = self._beliefs.basis(self._beliefs.scaling.encode_numbers(columns, len(numbers)))
            return self._keep(numbers, *decisions.choose(psi, np.zeros(len(psi), np.int64), draws, *self._given))

    def drain(self) -> tuple[pl.DataFrame, np.ndarray, np.ndarray]:
        """The requests' features, the chosen ads' rows and the propensities."""
        singly, names = self.layout
        requests, members, propensities = zip(*self._kept, strict=True)
        self._kept, self.count = [], 0
        columns = zip(*requests, strict=True) if singly else np.concatenate([batch.T for batch in requests], axis=1)
        return (
            pl.DataFrame(dict(zip(names, columns, strict=True))),
            np.concatenate(members),
            np.concatenate(propensities),
        )

    def _keep(self, request: Any, members: np.ndarray, propensities: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        self._kept.append((request, members, propensities))
        self.count += len(members)
        return members, propensities
