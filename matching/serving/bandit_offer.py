"""What a run offers to a bandit: each page's relevant ads that are eligible on a day, with their offline pCTR."""

from datetime import date

import polars as pl

from matching.bandits.features import PAGE
from matching.bandits.pools import Offer
from matching.bandits.state import State
from matching.serving.lookup import Run
from matching.storage.runs import StoredRun

_PAGES_OF_EVIDENCE = 2000
_CANDIDATES = {"page": pl.String, "ad_id": pl.String, "prior": pl.Float64}


def offer_of_run(run: StoredRun, ads: Offer, requests: pl.DataFrame, state: State, day: date) -> Offer:
    """Those of `ads` that are candidates for the requests' pages, or for those that the state has seen most."""
    none = pl.Series(PAGE, [], pl.String)
    seen = state.choices.get_column(PAGE, default=none).value_counts().top_k(_PAGES_OF_EVIDENCE, by=["count", PAGE])
    pages = pl.concat([requests.get_column(PAGE, default=none), seen[PAGE]]).drop_nulls().unique().sort()
    lookup = Run(run)
    # With no candidate, a page's only ad is the fallback.
    found = (
        (page, ad.ad_id, ad.pctr)
        for page in pages
        for ad in lookup.candidates(page, day) or lookup.recommend(page, day=day)
    )
    candidates = pl.DataFrame(list(found), _CANDIDATES, orient="row")
    if "bandit" in run.manifest["findings"]:  # its rates hold this state's evidence already
        offline = run.frame("candidates", ["page", "ad_id", "offline_pctr"]).unique(["page", "ad_id"])
        by_ad = offline.group_by("ad_id").agg(usual=pl.col("offline_pctr").median())
        candidates = candidates.join(offline, ["page", "ad_id"], "left").join(by_ad, "ad_id", "left")
        candidates = candidates.select("page", "ad_id", prior=pl.coalesce("offline_pctr", "usual"))
    return ads.limited_to(candidates.join(run.frame("pages", ["page", "category"]), "page", "left"))
