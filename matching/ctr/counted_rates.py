"""The smoothed click rate of any pair, the counts behind it, and how well such rates hold on other impressions."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import polars as pl

from matching.ctr.click_counting import split_at_random
from matching.ctr.click_joining import Catalogue
from matching.ctr.smoothing import FACTORS, LEVELS, PAIRS_AT_ONCE, SECTIONS, nearest, nodes_at, smooth

_RATES = [level for level in LEVELS if level not in FACTORS]
_SOURCES = {"section": "category", "ad_category": "similar_ads", "ad_section": "similar_ads"}
_BINS = 10
_CLICKS_TO_A_BIN = 20


@dataclass(frozen=True, eq=False)
class CountedRates:
    nodes: pl.DataFrame
    """What `smooth` gives."""
    ads: pl.DataFrame
    """(ad_id, ad_category)."""

    @classmethod
    def fit(cls, pairs: pl.DataFrame, catalogue: Catalogue) -> Self:
        return cls(smooth(pairs, catalogue), catalogue.ads)

    def attach(self, pairs: pl.DataFrame) -> pl.DataFrame:
        """(page, category, ad_id, ...) with `pctr` and `ctr_source`."""
        if pairs.height > PAIRS_AT_ONCE:
            return pl.concat(map(self.attach, pairs.iter_slices(PAIRS_AT_ONCE)))
        keys = self._keys(pairs)
        rate, level = nearest(keys, self.nodes, _RATES)
        factor = nearest(keys, self.nodes, FACTORS)[0].fill_null(1)
        return pairs.with_columns(pctr=(rate * factor).clip(0, 1), ctr_source=level.replace(_SOURCES))

    def behind(self, page: str | None, category: str | None, ad_id: str) -> pl.DataFrame:
        """The nodes above one pair, nearest first."""
        pair = pl.DataFrame({"page": [page], "category": [category], "ad_id": [ad_id]}).cast(pl.String)
        keys = self._keys(pair)
        nodes = (nodes_at(keys, self.nodes, level).select(self.nodes.columns) for level in LEVELS)
        return pl.concat(nodes).drop_nulls("estimate")

    def _keys(self, pairs: pl.DataFrame) -> pl.DataFrame:
        keys = pairs.select("page", "category", "ad_id").join(self.ads, on="ad_id", how="left", maintain_order="left")
        return keys.with_columns(**SECTIONS)


def calibration_of_counts(pairs: pl.DataFrame, catalogue: Catalogue, seed: int) -> list[dict[str, Any]]:
    """Of rates that were learnt from four fifths of the impressions, on the other fifth."""
    rest, held_out = split_at_random(pairs, seed)
    if held_out.is_empty():
        return []
    rates = CountedRates.fit(rest, catalogue)
    pctr = pl.concat(rates.attach(catalogue.named(part))["pctr"] for part in held_out.iter_slices(PAIRS_AT_ONCE))
    return calibration(
        pctr.to_numpy(), *(held_out[name].cast(pl.Int64).to_numpy() for name in ("impressions", "clicks"))
    )


def calibration(pctr: np.ndarray, impressions: np.ndarray, clicks: np.ndarray) -> list[dict[str, Any]]:
    """Predicted beside observed clicks, in up to ten groups of about equal impressions, by rising pCTR."""
    bins = int(np.clip(clicks.sum() // _CLICKS_TO_A_BIN, 1, _BINS))
    edges = np.quantile(pctr, np.arange(1, bins) / bins, weights=impressions, method="inverted_cdf")
    group = np.searchsorted(edges, pctr)
    sums = (np.bincount(group, values).tolist() for values in (impressions, pctr * impressions, clicks))
    return [
        {"impressions": round(shown), "predicted": round(predicted, 2), "clicks": round(clicked)}
        for shown, predicted, clicked in zip(*sums, strict=True)
        if shown
    ]
