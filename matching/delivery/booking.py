"""Booking goals and sponsorships over all their days, those that start later too, to see what each must get today.

Each campaign has one weight. On a page and a day, those that run share the views in proportion to their weights, with
a weight of 1 for what stays free. Scaling the weights until each goal is met (Sinkhorn, 1967) gives the most even
booking there is: a campaign runs ahead only as far as later ones will crowd it.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

SPONSORSHIP = 1e12
FIRM, OVERSOLD, OPEN_ENDED = 1e7, 1e4, 1e2
"""The most that a goal may weigh, which says who yields where views are short: a goal that could not be met even alone
yields to those that can, and one with no end to both."""
_MET = 0.995
_SCALINGS, _MOMENTUM = 200, 0.8
_LARGEST = 10_000_000  # pairs × periods. Beyond it, a sample of the pages stands for all
_PAGES_PER_CAMPAIGN = 30


@dataclass(frozen=True, eq=False)
class Book:
    eligible: sparse.csr_array
    """Pages × campaigns, of ones."""
    pages: np.ndarray
    """Each page's share of the site's views."""
    running: np.ndarray
    """Campaigns × periods, of flags. The first period is today."""
    periods: np.ndarray
    """The site's views in each."""
    needs: np.ndarray
    """Views."""
    heaviest: np.ndarray


class Booked(NamedTuple):
    """For each campaign."""

    weights: np.ndarray
    today: np.ndarray
    in_all: np.ndarray


def book_views(book: Book) -> Booked:
    eligible, pages = _sampled(book)
    by_campaign, running = eligible.T.tocsr(), book.running.astype(float)
    alone = (book.eligible.T @ book.pages) * (running @ book.periods)
    # What the sample misjudges of a campaign's views, it misjudges of its need too.
    scale = (by_campaign @ pages) * (running @ book.periods) / alone.clip(1e-12)
    needs, is_goal = book.needs * scale, book.heaviest < SPONSORSHIP

    def views_at(weights: np.ndarray) -> np.ndarray:
        claims = running * weights[:, None]
        return claims * (by_campaign @ (pages[:, None] / (1 + eligible @ claims))) * book.periods

    most = np.log(np.where(is_goal & (book.needs > alone), np.minimum(book.heaviest, OVERSOLD), book.heaviest))
    logs = earlier = np.where(
        is_goal & (book.needs < alone), np.log((book.needs / alone.clip(1e-12)).clip(1e-12)), most
    )
    for _ in range(_SCALINGS):
        ahead, earlier = np.minimum(logs + _MOMENTUM * (logs - earlier), most), logs
        lacking = np.log((needs + 1e-12) / (views_at(np.exp(ahead)).sum(axis=1) + 1e-12))
        logs = np.where(is_goal, np.minimum(ahead + lacking.clip(-3, 3), most), most)
        if max(np.abs(logs - ahead).max(), np.abs(logs - earlier).max()) < 5e-4:
            break
    views = views_at(np.exp(logs)) / scale.clip(1e-300)[:, None]
    totals = views.sum(axis=1)
    in_all = np.where(is_goal & (totals >= _MET * book.needs), book.needs, totals)
    return Booked(np.exp(logs), views[:, 0] * in_all / totals.clip(1e-300), in_all)


def _sampled(book: Book) -> tuple[sparse.csr_array, np.ndarray]:
    """Pages drawn at even steps, each with a chance that follows the most that it means to any one campaign."""
    size = book.eligible.nnz * len(book.periods)
    if size <= _LARGEST:
        return book.eligible, book.pages
    parts = book.eligible @ sparse.diags_array(1 / (book.eligible.T @ book.pages).clip(1e-300))
    matters = book.pages * parts.max(axis=1).toarray().ravel()
    draws = _LARGEST / (matters @ np.diff(book.eligible.indptr) * len(book.periods))
    chances = (matters * max(draws, _PAGES_PER_CAMPAIGN)).clip(max=1)
    drawn = np.flatnonzero(np.diff(np.floor(np.r_[0, chances.cumsum()] + 0.5)))
    return book.eligible[drawn], book.pages[drawn] / chances[drawn]
