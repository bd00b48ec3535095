"""The relevance that each ad needs. By default it rises in a large catalogue.

Relevance is true to its number where a page chooses among some 60 ads. Among hundreds, one is near almost any page by
luck. docs/measurements/relevance.md says how the constants were chosen.
"""

import numpy as np

from matching.content.vectors import Descriptions
from matching.ranking.settings import DEFAULT_FLOOR, RelevanceSettings

FEW_ADS = 60
BROAD_FLOOR, NARROW_FLOOR = 0.85, 0.95  # among countless ads: for one that wholly suits some category, and none
_SITE_WIDE = 0.5  # an ad that suits this share of the site's pages is near one of them by no accident


def default_floors(rivals: np.ndarray, ads: Descriptions, site_shares: np.ndarray) -> np.ndarray:
    """`rivals` is the number of ads that each is one of, and `site_shares` the share of the pages that suit it."""
    assert ads.suits is not None
    luck = (1 - np.maximum(FEW_ADS / np.maximum(rivals, 1), site_shares / _SITE_WIDE)).clip(0)
    breadth = ads.suits.max(axis=1).toarray().astype(float)  # low for a niche, an item or an unsure product
    highest = NARROW_FLOOR - (NARROW_FLOOR - BROAD_FLOOR) * breadth**2
    return (DEFAULT_FLOOR + luck * (highest - DEFAULT_FLOOR)).round(2)


def rival_counts(texts: np.ndarray, is_item: np.ndarray, competes: np.ndarray) -> np.ndarray:
    """Of the distinct `texts` that compete. Items seldom win a page by its field, so they count only against items."""
    return np.where(is_item, len(np.unique(texts[competes])), len(np.unique(texts[competes & ~is_item])))


def floors_of(ads: Descriptions, settings: RelevanceSettings) -> np.ndarray:
    """Each ad's. A `--min-relevance` holds for all alike, and so does the floor of `paper` and of a format-1 run."""
    if ads.floors is None or settings.min_relevance is not None or settings.scoring == "paper":
        return np.full(len(ads), float(settings.floor))
    return ads.floors
