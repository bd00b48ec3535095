"""Why one ad is not on one page: the run's own ranker judges the pair again."""

from typing import NamedTuple

import numpy as np
import polars as pl

from matching.content.pages import ClassifiedPages
from matching.ranking.eligibility import Eligibility
from matching.ranking.exclusions import MARKED_UNSAFE
from matching.ranking.overrides import worded
from matching.ranking.pools import PLACED_BY, STAGE_OF_POOL, Pool, Search
from matching.ranking.ranker import Ranker
from matching.ranking.relevance import pair_relevance
from matching.ranking.slots import Limit
from matching.ranking.targeting import TARGET_COLUMNS
from matching.serving.wording import counted, day, words

_THE_PAGE = np.zeros(1, np.intp)


class Verdict(NamedTuple):
    reasons: list[str]
    pair: dict
    """With the columns of `assignments` that say how it scores."""


def verdict_on(ranker: Ranker, page: ClassifiedPages, ad: int, placed: list[int]) -> Verdict:
    """`page` is one page, and `placed` are its `assignments`, which do not hold the ad."""
    scored = ranker.scored(page, pair_relevance(page.descriptions, ranker.described_ads, [0], [ad], ranker.relevance))
    [shared] = ranker.model.shared_words(page.descriptions, ranker.described_ads[ad])
    pair: dict = scored.row(0, named=True) | {"shared_words": ", ".join(shared)}
    search = ranker.search(page)
    exclusions = search.eligibility.all_exclusions(0, ad, ranker.day)
    reasons = [excluded(ranker, page, search.eligibility, ad, name) for name in exclusions]
    is_pinned = search.eligibility.pinned(_THE_PAGE, np.array([ad])).any()
    pool = next(pool for pool, ads in ranker.pools.members.items() if ads[ad] and (is_pinned or pool != Pool.PINNED))
    if PLACED_BY[pool] == "relevance":
        if not page.descriptions.enough_text[0]:
            reasons.append("The page has too little text to match any ad on.")
        elif pair["relevance"] < (floor := ranker.least_relevance[ad]):
            needed = "among so many ads it needs" if floor > ranker.relevance.floor else "--min-relevance is"
            reasons.append(f"It is not relevant enough: {pair['relevance']:.3f}, and {needed} {floor:g}.")
    return Verdict(reasons or [_beaten(ranker, page, search, pool, ad, placed)], pair)


def excluded(ranker: Ranker, page: ClassifiedPages, eligibility: Eligibility, ad: int, exclusion: str) -> str:
    """How an exclusion keeps an ad off one page."""
    own = ranker.ads.row(ad, named=True)
    if exclusion == "ended":
        evidence = f"its last day was {day(own['end'])}"
    elif exclusion == "not_started":
        evidence = f"its first day is {day(own['start'])}"
    elif exclusion == "size":
        evidence = f"it is {', '.join(own['size'])}, and the page has {', '.join(page.frame['sizes'][0])}"
    elif exclusion == "banned":
        evidence = worded(eligibility.overrides.filter(action="ban", value=own["ad_id"]).row(0, named=True))
    elif exclusion == "outside_target":
        items, found = ranker.rules.targeting.items, eligibility.matches
        missed = (
            name for name in TARGET_COLUMNS if items[name].list_of_ad[ad] and not items[name].among(found[name], ad)
        )
        evidence = "; ".join(f"its {name} are {', '.join(own[name])}" for name in missed)
    else:
        clashes = eligibility.clashes(0, ad, exclusion)
        evidence = "; ".join("it is marked unsafe" if term == MARKED_UNSAFE else term for term in clashes)
    return f"It {words(exclusion, 'rule')}{evidence and ': '}{evidence} (rule {exclusion})."


def _beaten(ranker: Ranker, page: ClassifiedPages, search: Search, pool: Pool, ad: int, placed: list[int]) -> str:
    """Of an ad that is eligible, and relevant if it needs to be."""
    settings, running, everything = ranker.settings, ranker.running(), len(ranker.ads)
    found = (search.best(each, _THE_PAGE, running, everything, every_copy=True) for each in ranker.pools.members)
    pairs = ranker.scored(page, pl.concat(found)).select("pool", "ad_row", "relevance", pl.col("pctr").fill_null(1))
    offers = {own["pool"][0]: own.drop("pool").rows() for own in pairs.partition_by("pool")}
    places = f"the page has {counted(settings.top_k, 'place')} (--top-k)"
    if pool == Pool.HOUSE:
        if set(placed) - {offer[0] for offer in offers[pool]}:
            return "It is a house ad, and gets only the views that no other ad takes."
        return f"It is one of {counted(len(offers[pool]), 'house ad')} here, and {places}."
    candidates = ranker.slots.candidates(offers, settings.top_k).taken
    competing = [placement[2] for placement in candidates]
    if ad not in competing:
        by_relevance = [offer[0] for offer in offers[pool]]
        order, kind = ("bid and relevance", "targeted") if pool == Pool.TARGETED else ("relevance", "eligible")
        return (
            f"It is number {by_relevance.index(ad) + 1} by {order} of {len(by_relevance):,} {kind} ads, "
            f"and only the first {settings.candidate_count} compete on score (--candidates)."
        )
    before = candidates[: competing.index(ad)]
    rank = f"It is number {len(before) + 1} by score of {counted(len(competing), 'candidate')}"
    if first := sum(STAGE_OF_POOL[placement[4]] < STAGE_OF_POOL[pool] for placement in before):
        rank = f"It is number {len(before) + 1} of {len(competing)} candidates, with {first} pinned or sponsored ahead"
    ahead = [placement[2] for placement in before if placement[2] in placed]
    if len(ahead) < settings.top_k:
        if limit := ranker.slots.crowding(ad, ahead):
            return f"{rank}, but {_crowded_out(ranker, ad, ahead, limit)}."
        if ranker.exploration:
            return f"{rank}, but its place went to an ad whose click rate is still uncertain (--explore)."
    return f"{rank}, and {places}."


def _crowded_out(ranker: Ranker, ad: int, ahead: list[int], limit: Limit) -> str:
    mates = ", ".join(ranker.ads["ad_id"][other] for other in ahead if limit.teams[other] == limit.teams[ad])
    if limit.name == "same_text":
        return f"{mates} is already on the page with the same text (rule same_text)"
    column = "exclusive_group" if limit.name == "exclusive_group" else "advertiser"
    team = f"{column.replace('_', ' ')} {ranker.ads[column][ad]!r}"
    return f"the {team} already has {mates} on the page (rule {limit.name})"
