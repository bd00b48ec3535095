"""What a bandit has learnt, boiled down for a table: a rate for each page and ad, over the site's mix of visitors."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import polars as pl

from matching.bandits.evidence import for_fitting
from matching.bandits.features import (
    PAGE,
    PAGE_CATEGORY,
    PAGE_TOP_CATEGORY,
    category_features,
    feature_columns,
    stack,
    top_category,
)
from matching.bandits.pools import Baseline
from matching.bandits.state import State

_VISITORS = 64


@dataclass(frozen=True, eq=False)
class PageRates:
    baseline: Baseline
    pages: list[str]
    categories: list[str]
    shifts: np.ndarray
    """In log-odds: a row for each of those pages, then categories, then for any other page; a column for each ad."""
    showings: np.ndarray
    """How many answered choices each ad has had, after fading."""

    @classmethod
    def of(cls, state: State, sample: pl.DataFrame, ads: pl.DataFrame, has_priors: bool) -> Self:
        """`sample` is the state's evidence with today's priors. `ads` has the features of those that are new to it."""
        from scipy.special import expit, logit

        from matching.bandits.beliefs import Beliefs, one_thread

        new = ads.select("ad_id", *feature_columns(ads)).join(state.ads, "ad_id", "anti")
        state = replace(state, ads=stack([state.ads, new]).sort("ad_id"))
        beliefs = Beliefs(state, sample, ads["ad_id"], has_priors)
        levels, centre = beliefs.scaling.levels, beliefs.baseline.centre
        pages = sorted(levels.get(PAGE, ()))
        categories = sorted({*levels.get(PAGE_CATEGORY, ()), *levels.get(PAGE_TOP_CATEGORY, ())})
        of_page = dict(sample.select(PAGE, PAGE_CATEGORY).drop_nulls().rows()) if pages and categories else {}
        places = [*((page, of_page.get(page)) for page in pages), *((None, name) for name in (*categories, None))]

        faded = for_fitting(sample, state.made, state.settings.half_life)
        faded = faded.with_columns(pl.col("weight") * pl.col("stands_for"))
        visitors, shifts = _typical(faded), np.empty((len(places), ads.height), np.float32)
        for row, (page, category) in enumerate(places):
            here = visitors.with_columns(
                pl.lit(page, pl.String).alias(PAGE), *category_features(pl.lit(category, pl.String))
            )
            with one_thread():
                learnt = beliefs.basis(beliefs.scaling.encode(here)).astype(float) @ beliefs.weights.means.T
            shifts[row] = logit(expit(centre + learnt).mean(0)) - centre
        totals = faded.group_by("ad_id").agg(pl.col("weight").cum_sum().last())
        showings = ads[["ad_id"]].join(totals, "ad_id", "left", maintain_order="left")["weight"].fill_null(0)
        return cls(beliefs.baseline, pages, categories, shifts, showings.to_numpy())

    def rates(self, pairs: pl.DataFrame) -> np.ndarray:
        """For (page, category, ad_row, pctr), where the offline `pctr` may be null."""

        def row_of(name: pl.Expr, known: list[str], first: int) -> pl.Expr:
            rows = {each: row for row, each in enumerate(known, first)}
            return name.replace_strict(rows, default=None, return_dtype=pl.Int64) if rows else pl.lit(None, pl.Int64)

        category, after_pages = pl.col("category"), len(self.pages)
        row = pl.coalesce(
            row_of(pl.col("page"), self.pages, 0),
            row_of(category, self.categories, after_pages),
            row_of(top_category(category), self.categories, after_pages),
            len(self.shifts) - 1,
        )
        shifts = self.shifts[pairs.with_columns(row=row)["row"].to_numpy(), pairs["ad_row"].to_numpy()]
        # Rounded, since vectorised functions may differ in the last digit with a value's place in its array.
        return (1 / (1 + np.exp(-self.baseline.log_odds(pairs["pctr"].to_numpy()) - shifts))).round(10)


def _typical(evidence: pl.DataFrame) -> pl.DataFrame:
    """Requests at even steps of weight, in the order of their features, so that each kind has its share."""
    if evidence.is_empty():
        return pl.DataFrame({"weight": [1.0]})
    others = [name for name in feature_columns(evidence) if name not in (PAGE, PAGE_CATEGORY, PAGE_TOP_CATEGORY)]
    ordered = evidence.sort(*sorted(others, key=lambda name: evidence[name].n_unique()), "ad_id", maintain_order=True)
    bounds = ordered["weight"].cum_sum().to_numpy()
    return ordered[np.searchsorted(bounds, (np.arange(_VISITORS) + 0.5) / _VISITORS * bounds[-1])]
