"""Correcting for the slot that an ad stood in, so that none gets credit for having been shown at the top."""

from typing import NamedTuple

import numpy as np
import polars as pl

_PAIR = ["page_row", "ad_row"]
_COUNTS = ["impressions", "clicks", "later_impressions", "later_clicks"]
_PRIOR_CLICKS = 5
_TURNS = 100
_CLICKS_TO_TELL_OF = 50


class Levelled(NamedTuple):
    pairs: pl.DataFrame
    sample: pl.DataFrame
    notes: set[str]


def level_slots(pairs: pl.DataFrame, sample: pl.DataFrame) -> Levelled:
    """One row for each pair again. Pairs and sampled impressions get a `slot_factor`, if there are slots.

    It says how much more they were clicked for where they stood, than in their page's usual mix of slots.
    """
    if "slot" not in pairs.columns:
        return Levelled(pairs, sample, set())
    pairs = pairs.cast(dict.fromkeys(_COUNTS, pl.Int64)).sort(*_PAIR, "slot")
    slots = slot_factors(pairs)
    pairs = pairs.join(slots.select("slot", "factor"), on="slot", how="left", nulls_equal=True, maintain_order="left")
    # Whole numbers add up to the same in any order.
    factor = (pl.col("factor").fill_null(1) * 2**16).ceil().cast(pl.Int128)
    seen, shown = (factor * pl.col("impressions")).sum(), pl.col("impressions").sum()
    pairs = pairs.with_columns(usual=seen.over("page_row").cast(pl.Float64) / shown.over("page_row"))

    def relative(*keys: str) -> pl.DataFrame:
        own = (seen.cast(pl.Float64) / shown / pl.first("usual")).fill_nan(1)
        return pairs.group_by(keys).agg(pl.col(_COUNTS).sum(), slot_factor=own).sort(keys)

    places = relative("page_row", "slot").drop(_COUNTS)
    sample = sample.join(places, on=["page_row", "slot"], how="left", nulls_equal=True, maintain_order="left")
    return Levelled(relative(*_PAIR), sample, _notes(slots))


def slot_factors(pairs: pl.DataFrame) -> pl.DataFrame:
    """(slot, clicks, factor), from counts sorted by pair. A Poisson model has a rate for each pair, times the slot's.

    So slots are compared only for the same ad on the same page, and none gets credit for the ads that it had.
    """
    pairs = pairs.filter(pl.col("clicks") <= pl.col("impressions"), pl.col("impressions") > 0)
    pairs = pairs.filter(pl.len().over(_PAIR) > 1, pl.sum("clicks").over(_PAIR) > 0)
    slots = pairs.group_by("slot").agg(pl.sum("clicks")).sort("slot")
    pairs = pairs.join(slots.select("slot").with_row_index("n"), on="slot", nulls_equal=True, maintain_order="left")
    pair, slot = pairs.select(pl.struct(_PAIR).rle_id()).to_series().to_numpy(), pairs["n"].to_numpy()
    shown, clicks = pairs["impressions"].to_numpy(), np.bincount(pair, pairs["clicks"].to_numpy())
    factors = np.ones(slots.height)
    for _ in range(_TURNS):
        expected = np.bincount(slot, shown * (clicks / np.bincount(pair, shown * factors[slot]))[pair])
        factors = (slots["clicks"].to_numpy() + _PRIOR_CLICKS) / (expected + _PRIOR_CLICKS)
    return slots.with_columns(factor=factors)


def _notes(slots: pl.DataFrame) -> set[str]:
    known = slots.drop_nulls().filter(pl.col("clicks") >= _CLICKS_TO_TELL_OF).sort("factor", "slot")
    if known.height < 2:
        return set()
    worst, best = known.row(0, named=True), known.row(-1, named=True)
    return {
        f"Click rates are corrected for slots: an ad is clicked {best['factor'] / worst['factor']:.1f} times as often "
        f"in {best['slot'][:60]!r} as in {worst['slot'][:60]!r}."
    }
