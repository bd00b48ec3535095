"""Bids per click and per thousand impressions, made comparable as expected revenue per impression."""

from datetime import date

import polars as pl

from matching.errors import InputError
from matching.ranking.exclusions import ad_exclusion, in_prospect

_BID, _KIND = pl.col("bid"), pl.col("bid_type")

VALUE = (
    pl.when((_KIND == "cpm") & _BID.is_not_null())
    .then(_BID / 1000)
    .otherwise(pl.col("pctr").fill_null(1) * _BID.fill_null(1))
)
"""Of one impression: pctr × bid. A factor is null, and counts as 1, when the run has no input for it."""
COMPETES_ON_BID = (pl.col("priority") == "standard") & _BID.is_not_null()


def counted_relevance(floor: float | pl.Series | pl.Expr) -> pl.Expr:
    """What a score counts of the relevance: below the floor, it is taken halfway up to that.

    The floor is 0 but for a targeted ad. That was sold on the page, so its bid must count for more than the
    difference between next to no relevance and none, while it still prefers the pages that suit it.
    """
    relevance = pl.col("relevance")
    return pl.max_horizontal(relevance, (relevance + floor) / 2)


def scores(pairs: pl.DataFrame, floors: pl.Series) -> pl.Series:
    return pairs.select(score=counted_relevance(floors) * VALUE).to_series()


def filled_bids(ads: pl.DataFrame, day: date) -> pl.DataFrame:
    """The ads, where a blank bid among given ones is the lowest of its kind, or else of the other kind.

    An ad that does not run, or does not compete by its bid, sets no other ad's.
    """
    counts = COMPETES_ON_BID & in_prospect(day)
    lowest_of_kind = _BID.filter(counts).min().over(_KIND)
    takes_other_kind = _BID.is_null() & lowest_of_kind.is_null()
    return ads.with_columns(
        bid=pl.coalesce(_BID, lowest_of_kind, _BID.filter(counts).min()),
        bid_type=pl.coalesce(pl.when(takes_other_kind).then(_KIND.filter(counts).first()), _KIND),
    )


def check_comparable(ads: pl.DataFrame, day: date) -> None:
    """For a run with no click rates."""
    running = filled_bids(ads, day).filter(COMPETES_ON_BID, ad_exclusion(day).is_null())
    first = dict(running.group_by("bid_type").agg(pl.col("ad_id").min()).rows())
    if len(first) > 1:
        raise InputError(
            f"The ad {first['cpc']!r} bids per click (cpc) and {first['cpm']!r} per thousand impressions (cpm). "
            "They cannot be compared without click rates: add --clicks or --ctr, or use one kind of bid."
        )
