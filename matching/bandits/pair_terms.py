"""What the features cannot say: a term for each page, and one for each page and ad, shrunk towards 0.

    log-odds(request, ad) = what the features say + page term + pair term

They are fitted to each pair's exact totals, which the sample behind the features' weights does not keep.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import polars as pl

from matching.bandits.features import PAGE

AD, NEXT = range(2)  # the columns of `PairLists`' links
SHIFT, VARIANCE = range(2)  # the columns of its values
_STEPS = 30
_LEEWAY = 1.5  # the deviation of a variance's logarithm from the usual, before any evidence
_HASTE = 1.5  # with few clicks for each pair, plain steps creep; from 2 on they would never settle


@dataclass(frozen=True, eq=False)
class PairTerms:
    pages: pl.DataFrame
    """(page, shift), sorted."""
    pairs: pl.DataFrame
    """(page, ad_row, shift, variance), sorted. A shift is in log-odds, and includes the page's."""
    variance: float
    """Of the term of a pair with no evidence."""

    @classmethod
    def fit(cls, totals: pl.DataFrame, usual_variance: float) -> Self:
        """From (page, ad_row, showings, clicks, expected), where the features gave the expected clicks.

        An ad that is no longer on offer has an `ad_row` below 0, and tells only about its pages.
        Newton's method finds the terms, and MacKay's (1992) fixed point the variances that make the clicks likeliest.
        """
        from scipy.special import expit, logit  # a lookup needs only `shifts`

        totals = totals.sort("page", "ad_row")
        pages = totals["page"].unique(maintain_order=True)
        page = totals["page"].rle_id().to_numpy().astype(np.int64)
        showings, clicks, expected = (totals[name].to_numpy() for name in ("showings", "clicks", "expected"))
        by_features = logit((expected / showings).clip(1e-9, 1 - 1e-9))
        shift, of_pages, of_pairs = np.zeros(len(page)), usual_variance, usual_variance
        for _ in range(_STEPS):
            rate = expit(by_features + shift)
            curvature = showings * rate * (1 - rate)
            pull = clicks - showings * rate + curvature * shift
            kept = 1 / (1 + of_pairs * curvature)  # how much of the prior outlasts the pair's evidence
            page_variance = 1 / (1 / of_pages + np.bincount(page, curvature * kept, len(pages)))
            page_term = page_variance * np.bincount(page, pull * kept, len(pages))
            pair_variance = of_pairs * kept
            pair_term = pair_variance * (pull - curvature * page_term[page])
            shift += (page_term[page] + pair_term - shift).clip(-1, 1)
            of_pages = _likeliest(page_term, page_variance, of_pages, usual_variance)
            whole_variance = pair_variance + (1 - kept) ** 2 * page_variance[page]
            of_pairs = _likeliest(pair_term, whole_variance, of_pairs, usual_variance)
        pairs = totals.select("page", "ad_row", shift=shift, variance=pair_variance).filter(pl.col("ad_row") >= 0)
        return cls(pl.DataFrame({"page": pages, "shift": page_term}), pairs, of_pairs)

    def of_pages(self, pages: pl.Series) -> Self:
        wanted = pl.col("page").is_in(pages.implode())
        return replace(self, pages=self.pages.filter(wanted), pairs=self.pairs.filter(wanted))

    def shifts(self, pairs: pl.DataFrame) -> np.ndarray:
        """For (page, ad_row)."""
        wanted = pairs.select("page", pl.col("ad_row").cast(pl.Int64))
        own = wanted.join(self.pairs, ["page", "ad_row"], "left", maintain_order="left")["shift"]
        of_page = wanted.join(self.pages, "page", "left", maintain_order="left")["shift"]
        return own.fill_null(of_page).fill_null(0).to_numpy()


def _likeliest(terms: np.ndarray, variances: np.ndarray, prior_variance: float, usual: float) -> float:
    """A step towards the variance at which the terms are as large as the evidence has let them become."""
    above = 2 * np.log(prior_variance / usual) / _LEEWAY**2
    found = terms @ terms / prior_variance + max(-above, 0)
    determined = (1 - variances / prior_variance).sum() + max(above, 0)
    return float(prior_variance * ((found + 1) / (determined + 1)) ** _HASTE)


class PairLists:
    """The terms as `decisions` works on them: a linked list for each page, which grows as new pairs are chosen."""

    def __init__(self, terms: PairTerms | None) -> None:
        self._terms = terms
        self._heads: dict[str | None, int] = {None: 0}
        self._links, self._values = np.array([[0, 1]]), np.zeros((1, 2), np.float32)
        if terms is not None:
            heads = terms.pages.with_columns(variance=terms.variance)
            entries = pl.concat([heads, terms.pairs], how="diagonal").sort("page", "ad_row").with_row_index("entry", 1)
            links = entries.select("ad_row", pl.col("entry").cast(pl.Int64).shift(-1).over("page"))
            self._links = np.vstack([[0, entries.height + 1], links.fill_null(0).to_numpy(order="c")])
            self._values = np.vstack([[0, 0], entries["shift", "variance"].to_numpy(order="c")]).astype(np.float32)
            self._heads.update(entries.filter(pl.col("ad_row").is_null())["page", "entry"].iter_rows())

    def of(self, requests: pl.DataFrame) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The head of each request's list, and all links and values, with room for a new pair for each request."""
        if self._terms is None or PAGE not in requests:
            return np.zeros(0, np.int64), self._links, self._values
        pages, used = requests[PAGE].to_list(), int(self._links[0, NEXT])
        new = [page for page in dict.fromkeys(pages) if page not in self._heads]
        if (needed := used + len(new) + len(pages)) > len(self._links):
            more = (0, 2 * needed - len(self._links)), (0, 0)
            self._links, self._values = np.pad(self._links, more), np.pad(self._values, more)
        heads = np.arange(used, used + len(new))
        self._heads.update(zip(new, heads.tolist(), strict=True))
        self._values[heads, VARIANCE] = self._terms.variance
        self._links[0, NEXT] += len(new)
        return np.fromiter(map(self._heads.__getitem__, pages), np.int64, len(pages)), self._links, self._values
