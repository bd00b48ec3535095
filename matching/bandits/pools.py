"""The ads on offer, their offline rates, and the *pool* of each request: the ads that it may be given."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl

from matching.bandits.features import PAGE, category_features

_RATE_LIMITS = (1e-6, 1 - 1e-6)


class Pools(NamedTuple):
    """Distinct pools, end to end."""

    of_request: np.ndarray
    starts: np.ndarray
    members: np.ndarray
    """Rows of the ads."""
    priors: np.ndarray
    """NaN where there is none."""

    @classmethod
    def of(cls, of_request: pl.Series, pairs: pl.DataFrame, count: int) -> "Pools":
        """From (pool, member, prior), where the pools are numbered from 0 to below `count`."""
        pairs = pairs.sort("pool", "member")
        starts = np.searchsorted(pairs["pool"].to_numpy(), np.arange(count + 1))
        members = np.array(pairs["member"], np.int64)
        return cls(np.array(of_request, np.int64), starts, members, pairs["prior"].to_numpy())

    def sizes(self) -> np.ndarray:
        """For each request."""
        return np.diff(self.starts)[self.of_request]

    def places(self) -> np.ndarray:
        """Each request's every place in `members`, end to end."""
        sizes = self.sizes()
        return np.arange(sizes.sum()) + np.repeat(self.starts[self.of_request] - sizes.cumsum() + sizes, sizes)

    def table(self, ad_ids: pl.Series) -> pl.DataFrame:
        """(pool, ad_id, prior), with a list of each for every pool that has an ad."""
        pool = np.repeat(np.arange(len(self.starts) - 1), np.diff(self.starts))
        pairs = pl.DataFrame({"pool": pool, "ad_id": ad_ids[self.members], "prior": self.priors}, nan_to_null=True)
        return pairs.group_by("pool", maintain_order=True).all()


@dataclass(frozen=True, eq=False)
class Offer:
    ads: pl.DataFrame
    """(ad_id, prior, features), sorted by id."""
    candidates: pl.DataFrame | None = None
    """(page, category, ad_id, prior): the only ads that each page may show. Without it, any page may show any ad."""
    idle: tuple[str, ...] = ()
    """Ads that a request may name, but that do not run."""

    def limited_to(self, candidates: pl.DataFrame) -> "Offer":
        """A candidate with no prior takes its ad's."""
        joined = candidates.join(self.ads.select("ad_id", of_ad="prior"), "ad_id").sort("page", "ad_id")
        wanted = pl.col("ad_id").is_in(joined["ad_id"].unique().implode())
        pairs = joined.select("page", "category", "ad_id", prior=pl.coalesce("prior", "of_ad"))
        return Offer(self.ads.filter(wanted), pairs, (*self.idle, *self.ads.filter(~wanted)["ad_id"]))

    @cached_property
    def has_priors(self) -> bool:
        return any(frame is not None and frame["prior"].count() > 0 for frame in (self.ads, self.candidates))

    @cached_property
    def whole(self) -> Pools:
        """The pool of all ads, for one request."""
        count = self.ads.height
        return Pools(np.zeros(1, np.int64), np.array([0, count]), np.arange(count), self.ads["prior"].to_numpy())

    @cached_property
    def whole_table(self) -> pl.DataFrame:
        """Numbered below 0 by its content, so that a state stores it once however many calls offer it."""
        digest = hashlib.blake2b(repr(self.ads["ad_id", "prior"].rows()).encode(), digest_size=7).digest()
        return self.whole.table(self.ads["ad_id"]).with_columns(pool=pl.lit(-1 - int.from_bytes(digest), pl.Int64))

    def is_whole_for(self, requests: pl.DataFrame) -> bool:
        return self.candidates is None and "eligible" not in requests

    def described(self, requests: pl.DataFrame) -> pl.DataFrame:
        """The requests, with what the candidates say of their pages."""
        if self.candidates is None or not self.candidates["category"].count():
            return requests
        pages = self.candidates.unique("page").select(
            pl.col("page").alias(PAGE), *category_features(pl.col("category"))
        )
        return requests.join(pages, PAGE, "left", maintain_order="left")

    def pools(self, requests: pl.DataFrame) -> Pools:
        """A request whose list of `eligible` ads is empty names none, and so allows all."""
        if self.is_whole_for(requests):
            return self.whole._replace(of_request=np.zeros(requests.height, np.int64))
        keys = requests.select(
            page=PAGE if self.candidates is not None else pl.repeat("", pl.len()),
            eligible="eligible" if "eligible" in requests else pl.lit([], pl.List(pl.String)),
        )
        distinct = keys.unique(maintain_order=True).with_row_index("pool")
        of_request = keys.join(distinct, keys.columns, "left", maintain_order="left", nulls_equal=True)["pool"]
        names_some = pl.col("eligible").list.len() > 0
        named = (
            distinct.filter(names_some).select("pool", "page", ad_id=pl.col("eligible").list.unique()).explode("ad_id")
        )
        if self.candidates is None:
            rest = distinct.filter(~names_some).join(self.ads["ad_id", "prior"], how="cross")
            named = named.join(self.ads["ad_id", "prior"], "ad_id")
        else:
            rest = distinct.filter(~names_some).join(self.candidates, "page")
            named = named.join(self.candidates, ["page", "ad_id"])
        pairs = pl.concat(part["pool", "ad_id", "prior"] for part in (named, rest))
        pairs = pairs.join(self.ads[["ad_id"]].with_row_index("member"), "ad_id")
        return Pools.of(of_request, pairs, distinct.height)

    def with_priors(self, evidence: pl.DataFrame) -> pl.DataFrame:
        """Evidence is measured against today's offline rates, so that what they have since learnt counts once."""
        if not self.has_priors:
            return evidence.with_columns(prior=pl.lit(None, pl.Float64))
        if self.candidates is None:
            today = self.ads.select("ad_id", today="prior")
        elif PAGE in evidence:
            today = self.candidates.select(pl.col("page").alias(PAGE), "ad_id", today="prior")
        else:
            today = self.candidates.group_by("ad_id").agg(today=pl.col("prior").median())
        joined = evidence.join(today, today.columns[:-1], "left", maintain_order="left")
        return joined.with_columns(prior=pl.coalesce("today", "prior")).drop("today")


@dataclass(frozen=True)
class Baseline:
    centre: float
    """The log-odds of the overall rate."""
    trust: float = 1.0
    """How much of an offline pCTR's distance from that is believed."""

    def log_odds(self, prior: np.ndarray) -> np.ndarray:
        """For offline rates, where NaN is none."""
        return self.centre + self.trust * self.lead(prior)

    def lead(self, prior: np.ndarray) -> np.ndarray:
        rate = prior.clip(*_RATE_LIMITS)
        return np.nan_to_num(np.log(rate / (1 - rate)) - self.centre)
