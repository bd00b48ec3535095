"""The ads that a page may show at random, so that the snippet's holdout can measure what matching gains."""

import numpy as np
import polars as pl

from matching.content.pages import ClassifiedPages
from matching.content.vectors import blocks
from matching.ranking.offers import IS_PACED
from matching.ranking.ranker import Ranker

LEAST_ADS, MOST_ADS = 3, 100
VIEWS_PER_FURTHER_AD = 100  # or the luck of a busy page's few ads would pass for a lift
_PAIRS_AT_ONCE = 1 << 22


def holdout_ads(ranker: Ranker, pages: ClassifiedPages) -> pl.DataFrame:
    """(page, ad_id): a sample of the standard ads with no goal or cap that the rules allow there, relevant or not.

    It is drawn from hashes, so it is the same in any sharding, and new each day.
    """
    from matching.kernels.hashing import hash_text, reseeded

    eligibility = ranker.eligibility(pages)
    ads = np.flatnonzero(ranker.running() & ranker.rules.marked((pl.col("priority") == "standard") & ~IS_PACED))
    rows = eligibility.open_rows if len(ads) else ads
    by_page = hash_text(pages.frame["page"]) | np.uint64(1)
    by_ad = reseeded(hash_text(ranker.ads["ad_id"].gather(ads)), ranker.day.toordinal())
    views = pages.frame["views"].fill_null(0).to_numpy()
    wanted = (LEAST_ADS + views // VIEWS_PER_FURTHER_AD).clip(max=min(MOST_ADS, len(ads))).astype(np.intp)
    found = [pl.DataFrame(schema={"page": pl.String, "ad_id": pl.String})]
    for part in (rows[some] for some in blocks(len(rows), max(_PAIRS_AT_ONCE // max(len(ads), 1), 1))):
        if len(part):
            allowed = eligibility.allowed_by_interest(part, ads)
            draws = np.where(allowed, by_page[part, None] * by_ad, np.iinfo(np.uint64).max)
            most = wanted[part].max()
            lowest = np.sort(np.partition(draws, most - 1, axis=1)[:, :most], axis=1)
            page, ad = np.nonzero(allowed & (draws <= np.take_along_axis(lowest, wanted[part, None] - 1, axis=1)))
            found.append(pl.DataFrame([pages.frame["page"].gather(part[page]), ranker.ads["ad_id"].gather(ads[ad])]))
    return pl.concat(found)
