"""The shares of paced ads on pages that nobody has seen yet: those of like pages in the plan."""

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from matching.delivery.forecast import section_of

SECTION_SHARES = pl.Schema({"section": pl.String, "category": pl.String, "ad_id": pl.String, "share": pl.Float64})
"""An ad's mean share of the pages that it may go on. A null `category` is the whole section, and a null `section` the
whole site."""
_LEVELS: tuple[list[str], ...] = (["section", "category"], ["section"], [])  # the nearest first


def section_shares(pages: pl.DataFrame, pairs: pl.DataFrame, ad_ids: pl.Series) -> pl.DataFrame:
    """`pages` is (page, category, weight), and `pairs` is (page_row, ad_row, share), with the shares of 0."""
    pages, rows = _placed(pages), pairs["page_row"].to_numpy()
    weights, tables = pages["weight"].to_numpy()[rows], [SECTION_SHARES.to_frame()]
    if not weights.any():
        return tables[0]
    offered, given = (
        csr_array((values, (rows, pairs["ad_row"].to_numpy())), (len(pages), len(ad_ids)))
        for values in (weights, weights * pairs["share"].to_numpy())
    )
    for level in _LEVELS:
        keys = pages.select(*level, site=pl.col("page").is_not_null())
        groups = keys.unique(maintain_order=True).with_row_index("group")
        group = keys.join(groups, on=keys.columns, maintain_order="left")["group"].to_numpy()
        members = csr_array((np.ones(len(pages)), (group, np.arange(len(pages)))))
        whole = (members @ offered).tocoo()
        shares = (members @ given)[whole.row, whole.col] / whole.data
        tables.append(
            groups[whole.row]
            .drop("group", "site", strict=False)
            .hstack([ad_ids[whole.col], pl.Series("share", shares)])
        )
    return pl.concat(tables, how="diagonal").sort("section", "category", "ad_id")


def shares_of_like_pages(table: pl.DataFrame, pairs: pl.DataFrame) -> pl.Series:
    """For each (page, category, ad_id), the share in the nearest group of pages that has the ad, or else null."""
    pairs = _placed(pairs)
    found = []
    for level in _LEVELS:
        known = table.filter(pl.col(name).is_not_null() == (name in level) for name in _LEVELS[0])
        found.append(pairs.join(known, on=[*level, "ad_id"], how="left", maintain_order="left")["share"])
    return pl.select(pl.coalesce(*found)).to_series()


def _placed(pages: pl.DataFrame) -> pl.DataFrame:
    return pages.with_columns(pl.col("category").fill_null(""), section=section_of(pl.col("page")))
