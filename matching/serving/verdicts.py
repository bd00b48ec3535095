"""Why one ad is not on one page: the run's own ranker judges the pair again."""

from typing import NamedTuple

import numpy as np
import polars as pl

from matching.content.pages import ClassifiedPages
from matching.ranking.ranker import MOST_RELEVANT_FIRST, Ranker
from matching.ranking.relevance import pair_relevance
from matching.serving.wording import counted, day, words


class Verdict(NamedTuple):
    reasons: list[str]
    pair: dict
    """With the columns of `assignments` that say how it scores."""


def verdict_on(ranker: Ranker, page: ClassifiedPages, ad: int, placed: list[int]) -> Verdict:
    """`page` is one page that may carry ads, and `placed` are the ads that it got, best first."""
    scored = ranker.scored(page, pair_relevance(page.descriptions, ranker.described_ads, [0], [ad], ranker.relevance))
    [shared] = ranker.model.shared_words(page.descriptions, ranker.described_ads[ad])
    pair: dict = scored.row(0, named=True) | {"shared_words": ", ".join(shared), "fallback": False}
    eligibility = ranker.rules.eligibility(page.frame, ranker.day)
    reasons = [barred(ranker, page, ad, rule) for rule in eligibility.all_exclusions(0, ad)]
    if not page.descriptions.enough_text[0]:
        reasons.append("The page has too little text to match any ad on.")
    elif pair["relevance"] < ranker.relevance.floor:
        reasons.append(
            f"It is not relevant enough: {pair['relevance']:.3f}, and --min-relevance is {ranker.relevance.floor:g}."
        )
    if not reasons:
        rivals = ranker.candidates(page, np.zeros(1, int), eligibility.allowed, len(ranker.ads))
        reasons.append(_beaten(ranker, rivals, ad, placed))
    return Verdict(reasons, pair)


def barred(ranker: Ranker, page: ClassifiedPages, ad: int, rule: str) -> str:
    """How a rule keeps an ad off one page."""
    own = ranker.ads.row(ad, named=True)
    if rule == "ended":
        evidence = f"its last day was {day(own['end'])}"
    elif rule == "not_started":
        evidence = f"its first day is {day(own['start'])}"
    elif rule == "size":
        evidence = f"it is {', '.join(own['size'])}, and the page has {', '.join(page.frame['sizes'][0])}"
    else:
        evidence = "; ".join(ranker.rules.clashes(page.frame, ad, rule))
    return f"It {words(rule, 'rule')}{evidence and ': '}{evidence} (rule {rule})."


def _beaten(ranker: Ranker, rivals: pl.DataFrame, ad: int, placed: list[int]) -> str:
    """`rivals` are all of the page's relevant, eligible ads, best first."""
    count = ranker.candidate_count
    by_relevance = rivals.sort(MOST_RELEVANT_FIRST)["ad_row"].to_list()
    if ad not in by_relevance[:count]:
        return (
            f"It is number {by_relevance.index(ad) + 1} by relevance of {len(by_relevance):,} eligible ads, "
            f"and only the first {count} compete on score (--candidates)."
        )
    competing = rivals.filter(pl.col("ad_row").is_in(by_relevance[:count]))["ad_row"].to_list()
    rank = f"It is number {competing.index(ad) + 1} by score of {counted(len(competing), 'candidate')}"
    ahead = [other for other in placed if other in competing[: competing.index(ad)]]
    if len(ahead) < ranker.settings.top_k:
        if rule := ranker.rules.crowding(ad, ahead):
            return f"{rank}, but {_crowded_out(ranker, ad, ahead, rule)}."
        if ranker.exploration:
            return f"{rank}, but its place went to an ad whose click rate is still uncertain (--explore)."
    return f"{rank}, and the page has {counted(ranker.settings.top_k, 'place')} (--top-k)."


def _crowded_out(ranker: Ranker, ad: int, ahead: list[int], rule: str) -> str:
    teams = next(limit.teams for limit in ranker.rules.limits if limit.rule == rule)
    mates = ", ".join(ranker.ads["ad_id"][other] for other in ahead if teams[other] == teams[ad])
    column = "exclusive_group" if rule == "exclusive_group" else "advertiser"
    team = f"{column.replace('_', ' ')} {ranker.ads[column][ad]!r}"
    return f"the {team} already has {mates} on the page (rule {rule})"
