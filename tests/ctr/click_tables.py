"""Generated impressions whose true click rates are known."""

import numpy as np
import polars as pl


def planted(rows, seed=0):
    """Even users like even ads, which no linear model can learn, and a higher slot number is clicked less."""
    random = np.random.default_rng(seed)
    user, ad, slot = random.integers(8, size=(3, rows))
    chance = 1 / (1 + np.exp(0.3 * slot - np.where(user % 2 == ad % 2, 1.3, -1.3)))
    frame = pl.DataFrame({"user": user + 1000, "ad_id": [f"ad-{n}" for n in ad], "slot": slot})
    return frame.with_columns(clicked=random.random(rows) < chance), chance


def visits(rows=1000):
    random = np.random.default_rng(1)
    user = random.integers(8, size=rows)
    return pl.DataFrame({"user": user + 1000, "page": 2 * random.integers(100, size=rows) + user % 2})
