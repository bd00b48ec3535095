"""Empirical Bayes click rates: a tree of counts, in which each node is drawn towards the one above it.

    rate = (clicks + 1/v) / (impressions + 1/(v · rate above))

That is the mean of a gamma-Poisson posterior. The squared relative spread v of each level is estimated from the
counts. A node passes its counts up discounted by 1 / (1 + v · expected clicks), as in hierarchical credibility
theory, so that one busy page cannot speak for a whole category, and no click counts twice.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl
from scipy import sparse

from matching.ctr.back_off import back_off
from matching.ctr.click_counts import Catalogue, slot_factor, split_at_random

MIN_IMPRESSIONS = 30
"""A node with fewer has no rate of its own. The rule looks at no click, so it biases no rate."""
LEVELS = {
    "page": ("ad_id", "page"),
    "category": ("ad_id", "category"),
    "section": ("ad_id", "section"),
    "ad": ("ad_id", None),
    "ad_category": ("ad_category", None),
    "ad_section": ("ad_section", None),
    "overall": (None, None),
    "page_factor": (None, "page"),
    "category_factor": (None, "category"),
}
"""The columns of a pair that are each level's `ad` and `place`, nearest level first."""
SECTIONS = {
    name.replace("category", "section"): pl.col(name).str.splitn(" > ", 2).struct[0]
    for name in ("category", "ad_category")
}
"""A section is a category at the top of the taxonomy."""
FACTORS = ("page_factor", "category_factor")
_RATE_TREE = {"ad_section": "ad_section", "ad_category": "ad_category", "ad_id": "ad"} | {
    key: key for key in ("section", "category", "page")
}
_FACTOR_TREE = {"category": "category_factor", "page": "page_factor", "ad_id": ""}
_USUAL_SPREAD, _SPREADS = 0.1, (0.005, 4.0)
_USUAL_IMPRESSIONS_TO_A_CLICK = 100
_TURNS = 5
PAIRS_AT_ONCE = 1 << 17
_IS_THIN = pl.col("impressions") < MIN_IMPRESSIONS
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
        rate, level = back_off(keys, self._ladders[0])
        factor = back_off(keys, self._ladders[1])[0].fill_null(1)
        return pairs.with_columns(pctr=(rate * factor).clip(0, 1), ctr_source=level.replace(_SOURCES))

    def as_shown(self, rows: pl.DataFrame) -> pl.Series:
        """The rates of past impressions, in the slots that they had."""
        return self.attach(rows).select((pl.col("pctr") * slot_factor(rows)).clip(0, 1)).to_series()

    def behind(self, page: str | None, category: str | None, ad_id: str) -> pl.DataFrame:
        """The nodes above one pair, nearest first."""
        pair = pl.DataFrame({"page": [page], "category": [category], "ad_id": [ad_id]}).cast(pl.String)
        keys = self._keys(pair).row(0, named=True)
        return pl.concat(
            self.nodes.filter(
                *(pl.col(own) == pl.lit(keys[name], pl.String) for name, own in _key(at).items()), level=at
            )
            for at in LEVELS
        )

    @cached_property
    def _ladders(self) -> list[list[tuple[str, pl.DataFrame]]]:
        return [_ladder(self.nodes, levels) for levels in (_RATES, FACTORS)]

    def _keys(self, pairs: pl.DataFrame) -> pl.DataFrame:
        keys = pairs.select("page", "category", "ad_id").join(self.ads, on="ad_id", how="left", maintain_order="left")
        return keys.with_columns(**SECTIONS)


def smooth(pairs: pl.DataFrame, catalogue: Catalogue) -> pl.DataFrame:
    """(page_row, ad_row, impressions, clicks) → (level, ad, place, impressions, clicks, estimate).

    A pair's pCTR is its nearest rate times its nearest factor, which is how much more any ad is clicked there.
    """
    # A stray impression or two of an ad count for nothing; many thin pairs count together.
    in_thin_pairs = _pooled(pairs.filter(_IS_THIN), pl.lit(0), "ad_row")
    strays = in_thin_pairs.filter(_IS_THIN)["ad_row"]
    pairs = pairs.filter(~(_IS_THIN & pl.col("ad_row").is_in(strays.implode())), pl.col("impressions") > 0)
    shown, clicked = (int(pairs[name].to_numpy().sum(dtype=np.int64)) for name in ("impressions", "clicks"))
    overall = (clicked + 1) / (shown + _USUAL_IMPRESSIONS_TO_A_CLICK)
    rough = _rough_rates(pairs, catalogue, overall)

    unless_thin = pl.when(~_IS_THIN)
    leaves = _pooled(pairs.drop_nulls("page_row"), _of_rows(rough, "ad_row"), "page_row", unless_thin.then("ad_row"))
    factors = _fit_tree(catalogue.named(leaves), _FACTOR_TREE, 1.0)

    of_pages = back_off(catalogue.pages, _ladder(factors, FACTORS))[0].fill_null(1)
    pages = _coded(catalogue.pages.with_columns(section=SECTIONS["section"]))
    ads = _coded(catalogue.ads.with_columns(ad_section=SECTIONS["ad_section"])).with_columns(rough)
    categories = (pl.lit(pages[name]).gather(pl.col("page_row")) for name in ("section", "category"))
    leaves = _pooled(pairs, _of_rows(of_pages, "page_row"), "ad_row", unless_thin.then("page_row"), *categories)
    leaves = leaves.with_columns(pages["page"].gather(leaves["page_row"]), *ads[leaves["ad_row"]])
    root = pl.DataFrame({"level": "overall", "impressions": shown, "clicks": clicked, "estimate": overall})
    return pl.concat([factors, _fit_tree(leaves, _RATE_TREE, overall), root], how="diagonal")


def _ladder(nodes: pl.DataFrame, levels: Sequence[str]) -> list[tuple[str, pl.DataFrame]]:
    """The estimates of these levels, as `back_off` takes them."""
    return [(at, nodes.filter(level=at).select(**_key(at), pctr="estimate").rechunk()) for at in levels]


def _key(level: str) -> dict[str, str]:
    """For each column of a pair that finds its node at this level, the node's column."""
    return {column: own for own, column in zip(("ad", "place"), LEVELS[level], strict=True) if column}


def _coded(names: pl.DataFrame) -> pl.DataFrame:
    """Texts as small numbers that sort as they do, since the tree may have millions of leaves."""
    return names.cast({column.name: pl.Enum(column.drop_nulls().unique().sort()) for column in names})


def _rough_rates(pairs: pl.DataFrame, catalogue: Catalogue, overall: float) -> pl.Series:
    """Each ad's rate on an average page. Ads and pages take turns at explaining the clicks."""
    pages, ads = catalogue.pages.height, catalogue.ads.height
    places = pairs["ad_row"].to_numpy(), pairs["page_row"].fill_null(pages).to_numpy()
    seen = pairs.select(pl.col("impressions") * slot_factor(pairs)).to_series().to_numpy()
    shown = sparse.coo_array((seen, places), shape=(ads, pages + 1)).tocsr()
    of_ads, of_pages = (
        np.bincount(place, pairs["clicks"], size) for place, size in zip(places, shown.shape, strict=True)
    )
    factors = np.ones(pages + 1)
    for _ in range(_TURNS):
        rates = (of_ads + 1) / (shown @ factors + 1 / overall)
        factors[:pages] = ((of_pages + 1 / _USUAL_SPREAD) / (rates @ shown + 1 / _USUAL_SPREAD))[:pages]
    return pl.Series("rough", rates)


def _of_rows(values: pl.Series, row: str) -> pl.Expr:
    """Rounded to binary fractions, whose sums are exact and so the same in any order."""
    return pl.lit((values * 2**20).ceil() / 2**20).gather(pl.col(row)).fill_null(1)


def _pooled(pairs: pl.DataFrame, weight: pl.Expr, row: str, *keys: pl.Expr) -> pl.DataFrame:
    """Sums of impressions, clicks and `exposure`, the weighted impressions. Some `row`s at a time, to spare memory."""
    counts, turns = pl.col("impressions", "clicks").cast(pl.Int64), pairs.height // PAIRS_AT_ONCE // 2 + 1
    exposure = (weight * pl.col("impressions").cast(pl.Float64) * slot_factor(pairs) * 2**20).ceil() / 2**20
    turn_of_pair = pairs[row] % turns
    parts = (pairs.filter(turn_of_pair == turn).select(row, *keys, counts, exposure=exposure) for turn in range(turns))
    return pl.concat(part.group_by(part.columns[: len(keys) + 1]).sum() for part in parts)


class _Layer(NamedTuple):
    """The nodes of one depth of a tree."""

    key: str
    nodes: pl.DataFrame
    parent: np.ndarray
    """Each node's row in the layer above."""
    named: np.ndarray
    """Where the key is null, the counts pass straight up and the rate straight down."""
    spread: float


def _fit_tree(leaves: pl.DataFrame, levels: dict[str, str], root: float) -> pl.DataFrame:
    """`levels` names the level of each key, from the top down. Counts pass up the tree, and then rates come down."""
    rates, fitted = np.array([root]), []
    for key, nodes, parent, named, spread in reversed(list(_layers_upwards(leaves, list(levels), root))):
        prior, has_own = rates[parent], named & (nodes["impressions"] >= MIN_IMPRESSIONS).to_numpy()
        own = (nodes["evidence"].to_numpy() + 1 / spread) / (nodes["exposure"].to_numpy() + 1 / (spread * prior))
        rates = np.where(has_own, own, prior)
        if level := levels[key]:
            ad, place = ((pl.col(name) if name else pl.lit(None)).cast(pl.String) for name in LEVELS[level])
            kept = nodes.with_columns(estimate=rates).filter(has_own)
            kept = kept.with_columns(level=pl.lit(level), ad=ad, place=place)
            fitted.append(kept.select("level", "ad", "place", "impressions", "clicks", "estimate"))
    return pl.concat(fitted)


def _layers_upwards(leaves: pl.DataFrame, keys: list[str], root: float) -> Iterator[_Layer]:
    nodes = leaves.sort(keys).with_columns(evidence=pl.col("clicks").cast(pl.Float64))
    for depth in reversed(range(len(keys))):
        above = keys[:depth]
        # The zeros give the top layer one parent.
        parent = nodes.select(pl.struct(pl.int_range(pl.len()) * 0, *above).rle_id()).to_series().to_numpy()
        named = nodes[keys[depth]].is_not_null().to_numpy()
        exposure, evidence = nodes["exposure"].to_numpy(), nodes["evidence"].to_numpy()
        spread = estimate_spread(parent[named], exposure[named], evidence[named])
        yield _Layer(keys[depth], nodes, parent, named, spread)
        # Not the node's own rate, or those with clicks would count for less than those without.
        usual = nodes["rough"].to_numpy() if "ad_id" in above else root
        kept = 1 / (1 + named * spread * exposure * usual)
        nodes = nodes[np.flatnonzero(np.diff(parent, prepend=-1))].with_columns(
            *(pl.Series(name, np.bincount(parent, nodes[name]), pl.Int64) for name in ("impressions", "clicks")),
            exposure=np.bincount(parent, exposure * kept),
            evidence=np.bincount(parent, evidence * kept),
        )


def estimate_spread(parent: np.ndarray, exposure: np.ndarray, clicks: np.ndarray) -> float:
    """The squared relative spread of true rates among siblings, by weighted moments.

    Given their parent's clicks, siblings with one rate would share them multinomially. What they scatter beyond that
    is the spread. One imaginary sibling of the usual spread decides where the counts cannot.
    """
    share = exposure / np.bincount(parent, exposure)[parent]
    total = np.bincount(parent, clicks)[parent]
    expected = total * share
    excess = (clicks - expected) ** 2 - clicks * (1 - 2 * share) - expected * share
    per_spread = expected * np.maximum(total - 1, 0) * share * (1 - 2 * share + np.bincount(parent, share**2)[parent])
    spread = _USUAL_SPREAD
    for _ in range(10):
        weight, pull = 1 / (1 + spread * expected) ** 2, 1 / (spread + _USUAL_SPREAD) ** 2
        estimate = ((weight * excess).sum() + pull * _USUAL_SPREAD) / ((weight * per_spread).sum() + pull)
        spread = float(np.clip(estimate, *_SPREADS))
    return spread


def calibration_of_counts(pairs: pl.DataFrame, catalogue: Catalogue, seed: int) -> list[dict[str, Any]]:
    """Of rates that were learnt from four fifths of the impressions, on the other fifth."""
    rest, held_out = split_at_random(pairs, seed)
    if held_out.is_empty():
        return []
    rates = CountedRates.fit(rest, catalogue)
    pctr = pl.concat(rates.as_shown(catalogue.named(part)) for part in held_out.iter_slices(PAIRS_AT_ONCE))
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
