"""Bids per click and per thousand impressions, made comparable as expected revenue per impression."""

import polars as pl

from matching.errors import InputError

_BID, _KIND = pl.col("bid"), pl.col("bid_type")

SCORE = pl.col("relevance") * (
    pl.when((_KIND == "cpm") & _BID.is_not_null())
    .then(_BID / 1000)
    .otherwise(pl.col("pctr").fill_null(1) * _BID.fill_null(1))
)
"""relevance × pctr × bid. A factor is null, and counts as 1, when the run has no input for it."""


def filled_bids(ads: pl.DataFrame) -> pl.DataFrame:
    """The ads, where a blank bid among given ones is the lowest of its kind, or else of the other kind."""
    lowest_of_kind = _BID.min().over(_KIND)
    return ads.with_columns(
        bid=pl.coalesce(_BID, lowest_of_kind, _BID.min()),
        bid_type=pl.coalesce(
            pl.when(lowest_of_kind.is_null()).then(_KIND.filter(_BID.is_not_null()).first()),
            _KIND,
        ),
    )


def check_comparable(running: pl.DataFrame) -> None:
    """For a run with no click rates, given its running ads with `filled_bids`."""
    first = dict(running.drop_nulls("bid").group_by("bid_type").agg(pl.col("ad_id").min()).rows())
    if len(first) > 1:
        raise InputError(
            f"The ad {first['cpc']!r} bids per click (cpc) and {first['cpm']!r} per thousand impressions (cpm). "
            "They cannot be compared without click rates: add --clicks or --ctr, or use one kind of bid."
        )
