from collections import Counter
from datetime import date, timedelta

import numpy as np
import polars as pl

from matching.delivery.history import History
from matching.delivery.results import PAGE_RESULTS, PAGES_PER_AD, count_by_day, with_counted
from matching.delivery.traffic import Clock


def test_each_ads_busiest_pages_of_each_day_are_kept_whatever_the_shards():
    random, first = np.random.default_rng(0), date(2026, 3, 1)
    draws = zip(*(random.integers(size, size=3000).tolist() for size in (2, 10, 200)), strict=True)
    shown = [
        (first + timedelta(day), "busy" if ad else "rare", f"/page-{page % 200 if ad else page % 9}")
        for day, ad, page in draws
    ]
    rows = pl.DataFrame(shown, ["date", "ad_id", "page"], orient="row")
    rows = rows.with_columns(impressions=1, clicks=0, time=pl.lit(None, pl.Int64))
    shards = [count_by_day(shard, Clock()) for _, shard in rows.group_by(pl.col("page").str.tail(1))]
    nothing = History.of(None)

    results = with_counted(nothing.results, shards, nothing.bids, None, first + timedelta(2))

    counted, ranks, expected = Counter(shown), Counter(), []
    for day, ad, page in sorted(counted, key=lambda key: (*key[:2], -counted[key], key[2])):
        ranks[day, ad] += 1
        if ranks[day, ad] <= PAGES_PER_AD:
            expected.append((day, ad, page, counted[day, ad, page], 0))
    written = pl.concat(rows for table, _, rows in results.files() if table == "page_results")
    assert min(ranks.values()) < PAGES_PER_AD < max(ranks.values())
    assert (written.schema, written.rows()) == (PAGE_RESULTS, expected)
