"""The ranker against a slow and obvious one, which looks at every pair by itself."""

import gc
import math
import re
import weakref
from datetime import date, timedelta
from itertools import takewhile

import hypothesis
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from matching.content.model import fit_content
from matching.content.pages import as_listed, classify_pages, with_traffic
from matching.content.settings import ContentSettings
from matching.content.taxonomy import Taxonomy
from matching.ranking.inputs import AdInputs
from matching.ranking.overrides import Overrides
from matching.ranking.patterns import PagePatterns
from matching.ranking.pools import Pool
from matching.ranking.ranker import Ranker
from matching.ranking.relevance import pair_relevance
from matching.ranking.settings import RankingSettings, RelevanceSettings
from matching.safety.pages import with_risks
from matching.sources.ads import conform_ads
from matching.sources.pages import conform_pages

DAY = date(2026, 3, 15)
PAGES = [
    ("/1", "Golf clubs and putters: a FREE fitting helps your swing on the course.", "Sports > Golf", "300x250"),
    ("/2", "Tennis rackets and strings for a faster serve, with freedom to swing.", "Sports > Tennis", "728x90"),
    ("/3", "A soup recipe with garlic and onions, gluten-free and quick to cook.", "Food", ""),
    ("/4", "Golf balls, tees and putters for beginners on the green.", "Sports > Golf", "300x250;728x90"),
    ("/5", "A golfer was killed at the golf course.", "Sports > Golf", ""),
    ("/6", "Golf putters w dobrej cenie.", "Sports > Golf", ""),
    ("/golf-putters", "Golf putters", "Sports > Golf", ""),
]
RISKS = [[], [], [], [], ["crime", "death"], ["unread"], []]
OVERRIDES = st.dictionaries(
    st.tuples(st.sampled_from(["/1", "/3", "/5", "/6", "/golf-putters"]), st.sampled_from([None, "0", "4", "7"])),
    st.booleans(),
    max_size=4,
)
"""For a page and an ad, pin or ban; for a page alone, safe or unsafe."""
TITLES = [
    *("Golf putters", "Golf lessons for your swing", "Golf balls and tees", "Golf course holidays", "Golf putters"),
    *("Tennis rackets", "Tennis strings and balls", "Soup recipe book", "Garlic press to cook with"),
]
CAMPAIGN = st.fixed_dictionaries(
    {
        "status": st.sampled_from(["active"] * 5 + ["paused"]),
        "start": st.sampled_from([None, None, DAY - timedelta(9), DAY, DAY + timedelta(1)]),
        "end": st.sampled_from([None, None, DAY + timedelta(9), DAY, DAY - timedelta(1)]),
        "negative_keywords": st.sampled_from(["", "", "free", "Gluten Free;tees", "serve faster"]),
        "blocked_categories": st.sampled_from(["", "", "", "Sports", "Sports > Golf;Food"]),
        "size": st.sampled_from(["", "", "300x250", "728x90;160x600"]),
        "exclusive_group": st.sampled_from([None, "one", "One", "two"]),
        "advertiser": st.sampled_from([None, "Ace", "ace", "Birdie"]),
        "bid": st.sampled_from([0.5, 1.0, 8.0]),
        "bid_type": st.sampled_from(["cpc", "cpm"]),
        "rate": st.sampled_from([0.001, 0.02]),
        "priority": st.sampled_from(["standard"] * 6 + ["sponsorship", "house"]),
        "target_pages": st.sampled_from([""] * 6 + ["*", "/1;/3;/5;/6", "/4"]),
        "target_categories": st.sampled_from([""] * 8 + ["Sports", "Food;Tennis"]),
        "target_keywords": st.sampled_from([""] * 8 + ["swing;garlic"]),
        "accepts": st.sampled_from(["", "", "crime", "crime;death", "unread"]),
    }
).filter(lambda ad: not (ad["start"] and ad["end"] and ad["start"] > ad["end"]))
SETTINGS = st.builds(
    RankingSettings,
    top_k=st.integers(1, 4),
    candidates=st.integers(1, 5),
    max_per_advertiser=st.sampled_from([None, 1, 2]),
    fallback_ad=st.sampled_from([None, "8"]),
)


def catalogue(campaigns):
    rows = [{"ad_id": str(n), "title": TITLES[n], **campaign} for n, campaign in enumerate(campaigns)]
    return conform_ads(pl.DataFrame(rows).drop("rate", strict=False), "ads")


@pytest.fixture(scope="module")
def site():
    table = pl.DataFrame(PAGES, ["url", "text", "category", "sizes"], orient="row")
    pages = with_traffic(as_listed(conform_pages(table, "pages")), has_logs=False)
    taxonomy = Taxonomy().with_paths(table["category"])
    ads = catalogue([{}] * len(TITLES))
    model = fit_content(
        pages, ads, taxonomy=taxonomy, labels=None, settings=ContentSettings(), seed=0, keep_builtin=True
    )
    return model, classify_pages(
        model, with_risks(pages).with_columns(risks=pl.Series(RISKS), has_text=pl.col("page") != "/golf-putters")
    )


def ranker_for(model, campaigns, settings, floor=0, overrides=()):
    rates = [(str(n), None, None, None, campaign.get("rate", 0.01), 1) for n, campaign in enumerate(campaigns)]
    schema = {**dict.fromkeys(["ad_id", "page", "category", "segment"], pl.String), "pctr": float, "rows": int}
    ctr, relevance = pl.DataFrame(rates, schema, orient="row"), RelevanceSettings(min_relevance=floor)
    actions = {(True, True): "pin", (True, False): "ban", (False, True): "safe", (False, False): "unsafe"}
    rows = [(url, actions[bool(ad), overrides[url, ad]], ad, "overrides", 1) for url, ad in overrides]
    corrections = Overrides.of(pl.DataFrame(rows, Overrides().rows.schema, orient="row"))
    inputs = AdInputs(catalogue(campaigns), ctr, PagePatterns(), relevance, settings, None, overrides=corrections)
    return Ranker.of(model, inputs, DAY)


def listed(ad, name):
    return [item for item in ad[name].split(";") if item]


def is_targeted(ad):
    return any(ad[f"target_{kind}"] for kind in ("pages", "categories", "keywords"))


def says(page, phrase):
    return re.search(r"\b" + r"\W+".join(phrase.split()) + r"\b", page["text"], re.IGNORECASE)


def may_go(ad, page, is_safe, is_pinned, as_house):
    """`is_safe` is what an override says, or None."""
    names = [name for path in page["categories"] for name in path.split(" > ")]
    in_target = (
        (ad["target_pages"] in ("", "*") or page["page"] in listed(ad, "target_pages"))
        and (not ad["target_categories"] or any(name in names for name in listed(ad, "target_categories")))
        and (not ad["target_keywords"] or any(says(page, word) for word in listed(ad, "target_keywords")))
    )
    risks = {*page["risks"], *(["unread"] if not page["has_text"] and (is_targeted(ad) or is_pinned) else [])}
    accepted = {*listed(ad, "accepts"), *(["unread"] if as_house or ad["priority"] == "house" else [])}
    return (
        ad["status"] == "active"
        and (ad["start"] or DAY) <= DAY <= (ad["end"] or DAY)
        and (in_target or is_pinned)
        and (risks <= accepted if is_safe is None else is_safe)
        and not any(says(page, word) for word in listed(ad, "negative_keywords"))
        and not any(path.startswith(name) for name in listed(ad, "blocked_categories") for path in page["likely"])
        and (not ad["size"] or not page["sizes"] or bool(set(listed(ad, "size")) & set(page["sizes"])))
    )


def slow_ranking(campaigns, page, relevance, settings, floor, overrides):
    def weight(n):
        return (relevance[n] + floor) / 2 if is_targeted(campaigns[n]) and relevance[n] < floor else relevance[n]

    def value(n):
        ad = campaigns[n]
        return ad["bid"] / 1000 if ad["bid_type"] == "cpm" else ad["rate"] * ad["bid"]

    def score(n):
        return weight(n) * value(n)

    def worth(n, pool):
        """Standard targeted ads become candidates by their score, with the value of an impression rounded."""
        is_bought = pool is targeted and campaigns[n]["priority"] == "standard"
        return weight(n) * 1.5 ** round(math.log(value(n), 1.5)) if is_bought else 0

    def has_room(n):
        def alike(name):
            own = campaigns[n][name]
            return sum(bool(own) and own.lower() == (campaigns[other][name] or "").lower() for other in placed)

        is_copy = TITLES[n] in [TITLES[other] for other in placed]
        crowded = is_copy or alike("exclusive_group") or alike("advertiser") >= (settings.max_per_advertiser or 99)
        return len(placed) < settings.top_k and not crowded

    def by_score(ads):
        return sorted(ads, key=lambda n: (-score(n), -relevance[n], n))

    def candidates(pool):
        waiting = sorted(filter(has_room, pool), key=lambda n: (-worth(n, pool), -relevance[n]))
        texts = list(dict.fromkeys(TITLES[n] for n in waiting))[: max(settings.candidates, settings.top_k)]
        return list(takewhile(lambda n: TITLES[n] in texts, waiting))

    def serve(**pools):
        first = len(placed)
        while competing := [n for pool in pools.values() for n in candidates(pool)]:
            for n in by_score(competing):
                placed.extend([n] if has_room(n) else [])
        return [(n, how) for n in by_score(placed[first:]) for how in pools if n in pools[how]]

    def eligible(pinned, as_house=False):
        is_safe = overrides.get((page["page"], None))
        said = [n for n in range(len(campaigns)) if overrides.get((page["page"], str(n))) is (pinned or None)]
        return [n for n in said if may_go(campaigns[n], page, is_safe, pinned, as_house)]

    placed, targeted = [], []
    served = serve(pin=eligible(True))
    for priority in ("sponsorship", "standard"):
        own = [n for n in eligible(False) if campaigns[n]["priority"] == priority]
        targeted = [n for n in own if is_targeted(campaigns[n])]
        served += serve(target=targeted, relevance=[n for n in own if n not in targeted and relevance[n] >= floor])
    house = [n for n in eligible(False, True) if campaigns[n]["priority"] == "house" or str(n) == settings.fallback_ad]
    served = served or serve(house=house)
    return [(page["page"], rank, str(n), how, pytest.approx(score(n))) for rank, (n, how) in enumerate(served, 1)]


@hypothesis.settings(max_examples=60)
@given(st.lists(CAMPAIGN, min_size=len(TITLES), max_size=len(TITLES)), SETTINGS, st.sampled_from([0, 0.4]), OVERRIDES)
def test_any_campaigns_and_overrides_give_what_the_slow_ranker_gives(site, campaigns, settings, floor, overrides):
    model, pages = site
    ranker = ranker_for(model, campaigns, settings, floor, overrides)
    expected = []
    for row, page in enumerate(pages.frame.iter_rows(named=True)):
        pairs = [row] * len(TITLES), range(len(TITLES))
        relevance = pair_relevance(pages.descriptions, ranker.described_ads, *pairs, ranker.relevance)["relevance"]
        expected += slow_ranking(campaigns, page, relevance, settings, floor, overrides)
    assignments, unassigned, *_ = ranker.rank(pages)
    assert assignments.select("page", "rank", "ad_id", "placed_by", "score").rows() == expected
    assert sorted([*assignments["page"].unique(), *unassigned["page"]]) == pages.frame["page"].to_list()


def test_ranked_pages_are_freed_without_the_garbage_collector(site):
    """The command seldom collects, so a cycle would keep every shard of pages to the end of the run."""
    model, pages = site
    ranker, shard = ranker_for(model, [{"negative_keywords": ["golf"]}] * len(TITLES), RankingSettings()), pages[:3]
    gc.disable()
    try:
        search = ranker.search(shard)
        search.best(Pool.RELEVANT, search.eligibility.open_rows, ranker.running(), 3)
        frame = weakref.ref(shard.frame)
        del shard, search
        assert frame() is None
    finally:
        gc.enable()


def test_places_are_filled_even_when_all_candidates_are_rivals(site):
    model, pages = site
    campaigns = [{"exclusive_group": "golf" if "Golf" in title else None} for title in TITLES]
    assignments, *_ = ranker_for(model, campaigns, RankingSettings(candidates=3)).rank(pages[[3]])
    assert ["Golf" in TITLES[int(ad_id)] for ad_id in assignments["ad_id"]] == [True, False, False]


def test_the_rule_that_bars_a_pair_is_named(site):
    model, pages = site
    barred = [{"status": "paused"}, {"end": "2026-03-14"}, {"start": "2026-03-16"}, {"max_impressions": "0"}]
    barred += [{"negative_keywords": "free fitting"}, {"blocked_categories": "sports"}, {"size": "728x90"}]
    ranker = ranker_for(model, [*barred, *[{"exclusive_group": "food"}] * 2], RankingSettings())
    assert ranker.eligibility(pages).exclusions([0] * 8, range(8), DAY).to_list() == [
        *("paused", "ended", "not_started", "capped", "negative_keyword", "blocked_category", "size", None)
    ]
    assert ranker.slots.crowding(8, [0]) is None
    assert ranker.slots.crowding(8, [0, 7]).name == "exclusive_group"


def test_no_pages_give_empty_tables_with_the_usual_columns(site):
    model, pages = site
    ranker = ranker_for(model, [{}] * len(TITLES), RankingSettings(fallback_ad="8"))
    for empty, usual in zip(ranker.rank(pages[:0])[:3], ranker.rank(pages)[:3], strict=True):
        assert (empty.height, empty.schema) == (0, usual.schema)
