"""How many pages each target and override reaches, and what keeps an ad off the pages that were meant for it."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl

from matching.content.vectors import blocks
from matching.ranking.eligibility import Eligibility, Rules
from matching.ranking.overrides import Overrides, worded
from matching.ranking.targeting import IS_TARGETED, RUN_OF_SITE, TARGET_COLUMNS

_PAIRS_AT_ONCE = 1 << 22
_NAMED = 5


def reach_counts(rules: Rules, eligibility: Eligibility, pages: pl.DataFrame) -> Counter[str]:
    """For `counts` in run.json. Each is a number of pages:

    target_pages.ITEM, and so on    that an item of a target matches
    overridden.URL                  that an address of the overrides covers
    in_target.AD                    in an ad's target, or where it is pinned
    excluded_by_NAME.AD             of those, where this is the first exclusion to keep it off
    """
    counts: Counter[str] = Counter()
    found = {
        **eligibility.matches,
        "overridden": rules.of_pages.overrides.patterns.matches(pages).rename({"entry": "term"}),
    }
    for group, matched in found.items():
        counts.update({f"{group}.{term}": count for term, count in matched["term"].value_counts().rows()})
    is_targeted = rules.marked(IS_TARGETED)
    ads = np.flatnonzero(is_targeted | rules.marked(rules.is_pinned))
    ad_ids = rules.ads["ad_id"].gather(ads).to_list()

    def add(group: str, pairs: np.ndarray) -> None:
        counts.update({f"{group}.{ad}": n for ad, n in zip(ad_ids, pairs.sum(axis=0).tolist(), strict=True) if n})

    for part in blocks(len(pages), max(_PAIRS_AT_ONCE // len(ads), 1)) if len(ads) else ():
        rows = np.arange(len(pages))[part]
        left = np.tile(is_targeted[ads], (len(rows), 1))
        left = left & ~eligibility.outside_target(rows, ads) | eligibility.pinned(rows, ads)
        add("in_target", left)
        for name, check in eligibility.checks.items():
            if name != "outside_target" and (excluded := check(rows, ads)).any():
                add(f"excluded_by_{name}", left & excluded)
                left &= ~excluded
    return counts


def exclusions_in_target(counts: dict[str, Any], ad_id: str) -> dict[str, int]:
    """From a run's counts: on how many pages of an ad's target each exclusion keeps it off, the commonest first."""
    groups = {name.removeprefix("excluded_by_"): of for name, of in counts.items() if name.startswith("excluded_by_")}
    return dict(Counter({name: of[ad_id] for name, of in groups.items() if ad_id in of}).most_common())


def reach_notes(ads: pl.DataFrame, overrides: Overrides, counts: dict[str, Any]) -> Iterator[str]:
    """On targets and overrides that come to nothing, as misspelt ones do. `ads` is the run's table of them."""
    live = ads.filter(pl.col("barred").is_null() | (pl.col("barred") == "not_started"))
    in_target = counts.get("in_target", {})
    idle: dict[str, str] = {}
    for ad in live.filter(IS_TARGETED).iter_rows(named=True):
        unmatched = [
            f"{column} {item!r}"
            for column in TARGET_COLUMNS
            for item in ad[column]
            if RUN_OF_SITE not in ad[column] and item not in counts.get(column, {})
        ]
        for item in unmatched or ([] if ad["ad_id"] in in_target else [f"all targets together of {ad['ad_id']}"]):
            idle.setdefault(item, f"{item} of {ad['ad_id']}" if unmatched else item)
    if idle:
        yield f"Targets that match no page: {_some(list(idle.values()))}. Check their spelling in the ads file."
    pinned = set(overrides.rows.filter(action="pin")["value"])
    shut = []
    for ad_id in live["ad_id"]:
        excluded = exclusions_in_target(counts, ad_id) if ad_id in in_target else {}
        if excluded and sum(excluded.values()) == in_target[ad_id]:
            shut.append(f"{ad_id} ({next(iter(excluded))})")
    if shut:
        yield f"Ads excluded from every page of their target or pin: {_some(shut)}. See `admatch explain --ad`."
    rows = overrides.rows.to_dicts()
    if unused := [worded(row) for row in rows if row["url"] not in counts.get("overridden", {})]:
        yield f"Overrides that match no page: {_some(unused)}. Check the address, unless the page is yet to come."
    known = set(ads["ad_id"])
    if strangers := [worded(row) for row in rows if row["action"] == "ban" and row["value"] not in known]:
        yield f"Bans of an ad that the ads file does not have: {_some(strangers)}. Check the id, or delete the row."
    if stopped := sorted(pinned - set(live["ad_id"])):
        yield f"Pinned ads that are paused or have ended, and so are on no page: {_some(stopped)}."


def _some(names: list[str]) -> str:
    return "; ".join(names[:_NAMED]) + (f"; and {len(names) - _NAMED:,} more" if len(names) > _NAMED else "")
