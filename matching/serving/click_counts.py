"""The impressions and clicks behind one pair's rate, in plain words."""

from collections.abc import Iterator

import polars as pl

from matching.ctr.smoothing import FACTORS, MIN_IMPRESSIONS, CountedRates
from matching.serving.tables import rows_where
from matching.serving.wording import counted
from matching.storage.runs import StoredRun

_SCOPES = {
    "page": "this ad on this page",
    "category": "this ad in {place}",
    "section": "this ad in all of {place}",
    "ad": "this ad anywhere",
    "ad_category": "ads in {ad}",
    "ad_section": "ads in all of {ad}",
    "overall": "all ads",
    "page_factor": "on this page",
    "category_factor": "in {place}",
}


def counts_behind(run: StoredRun, page: str, category: str | None, ad_id: str, by_model: bool) -> Iterator[str]:
    """For a run with `click_rates`: from the pair's own counts out to those of all ads."""
    is_pair = (pl.col("page") == page) & (pl.col("ad_id") == ad_id)
    for own in rows_where(run, "click_counts", is_pair).iter_rows(named=True):
        if own["impressions"] < MIN_IMPRESSIONS:
            yield f"{_clicks(own)} of {_SCOPES['page']}: too few for a rate of its own"
    categories = run.frame("ad_categories").filter(rank=1).select("ad_id", ad_category="category")
    nodes = CountedRates(run.frame("click_rates"), categories).behind(page, category, ad_id)
    is_factor = pl.col("level").is_in(FACTORS)
    factor = nodes.filter(is_factor).head(1)
    # A wider scope with the very same counts adds nothing to tell.
    for node in nodes.filter(~is_factor).unique("impressions", keep="first", maintain_order=True).iter_rows(named=True):
        smoothed = "" if by_model else f", smoothed to {node['estimate']:.2%}"
        yield f"{_clicks(node)} of {_SCOPES[node['level']].format(**node)}{smoothed}"
    for node in factor.iter_rows(named=True) if not by_model else ():
        where = _SCOPES[node["level"]].format(**node)
        yield f"The first smoothed rate is multiplied by {node['estimate']:.2f}: that is how any ad does {where}"


def _clicks(counts: dict) -> str:
    clicks, impressions = counts["clicks"], counts["impressions"]
    return f"{counted(clicks, 'click')} on {counted(impressions, 'impression')} ({clicks / max(impressions, 1):.2%})"
