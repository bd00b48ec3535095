"""What a bandit has learnt, boiled down for a table: a rate for each page and ad, over the mix of visitors."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

import numpy as np
import polars as pl

from matching.bandits.features import (
    PAGE,
    PAGE_CATEGORY,
    PAGE_TOP_CATEGORY,
    category_features,
    feature_columns,
    stack,
    top_category,
)
from matching.bandits.pair_terms import PairTerms
from matching.bandits.pools import Baseline
from matching.bandits.state import State
from matching.storage.stored_fields import added

if TYPE_CHECKING:  # it imports Numba, which a lookup does not need
    from matching.bandits.beliefs import Beliefs, Pricing

_VISITORS = 64
_MIN_SHOWINGS = 5  # a run folder does not name a page with fewer, whose clicks say next to nothing anyway
_SHOWINGS_OF_A_MIX = 20  # a page with this many counts its own visitors half, and the site's half


@dataclass(frozen=True, eq=False)
class OwnRates:
    """What sets apart the pages that have evidence."""

    terms: PairTerms
    pages: pl.DataFrame
    """(page, place, weight): its row in `mixes`, and how far that counts."""
    mixes: np.ndarray
    """The mean ψ of each page's requests."""
    usual_mixes: np.ndarray
    """The mean ψ behind each row of `PageRates.shifts`."""
    means: np.ndarray
    """Each ad's weights."""

    @classmethod
    def of(cls, beliefs: "Beliefs", terms: PairTerms, usual_mixes: np.ndarray) -> Self:
        sample = beliefs.pair_sample.filter(pl.col("weight").sum().over(PAGE).round(6) >= _MIN_SHOWINGS)
        sample = sample.sort(PAGE, maintain_order=True)
        place, weight = sample[PAGE].rle_id().to_numpy().astype(np.int64), sample["weight"].to_numpy()
        showings = np.bincount(place, weight)
        mixes = np.zeros((len(showings), usual_mixes.shape[1]))
        for rows, psi in beliefs.blocks(sample):
            np.add.at(mixes, place[rows], psi * (weight / showings[place])[rows, None])
        pages = sample.select(page=pl.col(PAGE).unique(maintain_order=True)).with_row_index("place")
        pages = pages.with_columns(weight=showings / (showings + _SHOWINGS_OF_A_MIX))
        return cls(terms.of_pages(pages["page"]), pages, mixes, usual_mixes, beliefs.weights.means)

    def shifts(self, pairs: pl.DataFrame, rows: np.ndarray) -> np.ndarray:
        """For (page, ad_row), on top of those `rows` of `PageRates.shifts`."""
        found = pairs[["page"]].join(self.pages, "page", "left", maintain_order="left")
        known = np.flatnonzero(found["place"].is_not_null().to_numpy())
        apart = self.mixes[found["place"].drop_nulls().to_numpy()] - self.usual_mixes[rows[known]]
        by_mix = (apart * self.means[pairs["ad_row"].to_numpy()[known]]).sum(1)
        shifts = self.terms.shifts(pairs).copy()
        shifts[known] += by_mix * found["weight"].drop_nulls().to_numpy()
        return shifts


@dataclass(frozen=True, eq=False)
class PageRates:
    baseline: Baseline
    pages: list[str]
    categories: list[str]
    shifts: np.ndarray
    """In log-odds: a row for each of those pages, then categories, then for any other page; a column for each ad."""
    showings: np.ndarray
    """How many answered choices each ad has had, after fading."""
    own: OwnRates | None = added(None)

    @classmethod
    def of(cls, state: State, priced: "Pricing", ads: pl.DataFrame, has_priors: bool) -> Self:
        """`ads` has the features of those that are new to it."""
        from scipy.special import expit, logit

        from matching.bandits.beliefs import Beliefs, one_thread

        new = ads.select("ad_id", *feature_columns(ads)).join(state.ads, "ad_id", "anti")
        state = replace(state, ads=stack([state.ads, new]).sort("ad_id"))
        beliefs = Beliefs(state, priced, ads["ad_id"], has_priors)
        sample, levels, centre = beliefs.sample, beliefs.scaling.levels, beliefs.baseline.centre
        pages = sorted(levels.get(PAGE, ()))
        categories = sorted({*levels.get(PAGE_CATEGORY, ()), *levels.get(PAGE_TOP_CATEGORY, ())})
        of_page = dict(sample.select(PAGE, PAGE_CATEGORY).drop_nulls().rows()) if pages and categories else {}
        places = [*((page, of_page.get(page)) for page in pages), *((None, name) for name in (*categories, None))]

        faded = sample.with_columns(pl.col("weight") * pl.col("stands_for"))
        visitors, shifts = _typical(faded), np.empty((len(places), ads.height), np.float32)
        mixes = np.empty((len(places), beliefs.weights.means.shape[1]))
        for row, (page, category) in enumerate(places):
            here = visitors.with_columns(
                pl.lit(page, pl.String).alias(PAGE), *category_features(pl.lit(category, pl.String))
            )
            with one_thread():
                psi = beliefs.basis(beliefs.scaling.encode(here)).astype(float)
                learnt = psi @ beliefs.weights.means.T
            shifts[row], mixes[row] = logit(expit(centre + learnt).mean(0)) - centre, psi.mean(0)
        totals = faded.group_by("ad_id").agg(pl.col("weight").cum_sum().last())
        showings = ads[["ad_id"]].join(totals, "ad_id", "left", maintain_order="left")["weight"].fill_null(0)
        with one_thread():
            own = None if beliefs.pair_terms is None else OwnRates.of(beliefs, beliefs.pair_terms, mixes)
        return cls(beliefs.baseline, pages, categories, shifts, showings.to_numpy(), own)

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
        rows = pairs.with_columns(row=row)["row"].to_numpy()
        shifts = self.shifts[rows, pairs["ad_row"].to_numpy()]
        if self.own is not None:
            shifts = shifts + self.own.shifts(pairs, rows)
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
