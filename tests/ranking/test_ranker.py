"""The ranker against a slow and obvious one, which looks at every pair by itself."""

import re
from datetime import date, timedelta
from itertools import takewhile

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from matching.content.model import fit_content
from matching.content.pages import as_listed, with_traffic
from matching.content.settings import ContentSettings
from matching.content.taxonomy import Taxonomy
from matching.ranking.inputs import AdInputs
from matching.ranking.patterns import PagePatterns
from matching.ranking.ranker import Ranker
from matching.ranking.relevance import pair_relevance
from matching.ranking.relevance_settings import RelevanceSettings
from matching.ranking.settings import RankingSettings
from matching.safety.pages import judge_pages
from matching.sources.ads import conform_ads
from matching.sources.pages import conform_pages

DAY = date(2026, 3, 15)
PAGES = [
    ("/1", "Golf clubs and putters: a FREE fitting helps your swing on the course.", "Sports > Golf", "300x250"),
    ("/2", "Tennis rackets and strings for a faster serve, with freedom to swing.", "Sports > Tennis", "728x90"),
    ("/3", "A soup recipe with garlic and onions, gluten-free and quick to cook.", "Food", ""),
    ("/4", "Golf balls, tees and putters for beginners on the green.", "Sports > Golf", "300x250;728x90"),
]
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
    return model, judge_pages(model, pages)


def ranker_for(model, campaigns, settings, floor=0):
    rates = [(str(n), None, None, None, campaign.get("rate", 0.01), 1) for n, campaign in enumerate(campaigns)]
    schema = {**dict.fromkeys(["ad_id", "page", "category", "segment"], pl.String), "pctr": float, "rows": int}
    ctr, relevance = pl.DataFrame(rates, schema, orient="row"), RelevanceSettings(min_relevance=floor)
    return Ranker.of(model, AdInputs(catalogue(campaigns), ctr, PagePatterns(), relevance, settings, None), DAY)


def may_go(ad, page):
    def listed(name):
        return [item for item in ad[name].split(";") if item]

    def said(phrase):
        return re.search(r"\b" + r"\W+".join(phrase.split()) + r"\b", page["text"], re.IGNORECASE)

    return (
        ad["status"] == "active"
        and (ad["start"] or DAY) <= DAY <= (ad["end"] or DAY)
        and not any(map(said, listed("negative_keywords")))
        and not any(path.startswith(name) for name in listed("blocked_categories") for path in page["likely"])
        and (not ad["size"] or not page["sizes"] or bool(set(listed("size")) & set(page["sizes"])))
    )


def slow_ranking(campaigns, page, relevance, settings, floor):
    def score(n):
        ad = campaigns[n]
        return relevance[n] * (ad["bid"] / 1000 if ad["bid_type"] == "cpm" else ad["rate"] * ad["bid"])

    def has_room(n):
        def alike(name):
            own = campaigns[n][name]
            return sum(bool(own) and own.lower() == (campaigns[other][name] or "").lower() for other in placed)

        is_copy = TITLES[n] in [TITLES[other] for other in placed]
        crowded = is_copy or alike("exclusive_group") or alike("advertiser") >= (settings.max_per_advertiser or 99)
        return len(placed) < settings.top_k and n not in placed and not crowded

    def by_score(ads):
        return sorted(ads, key=lambda n: (-score(n), -relevance[n], n))

    placed = []
    relevant = [n for n, ad in enumerate(campaigns) if may_go(ad, page) and relevance[n] >= floor]
    while waiting := sorted(filter(has_room, relevant), key=lambda n: -relevance[n]):
        texts = list(dict.fromkeys(TITLES[n] for n in waiting))[: max(settings.candidates, settings.top_k)]
        for n in by_score(takewhile(lambda n: TITLES[n] in texts, waiting)):  # noqa: B023
            if has_room(n):
                placed.append(n)
    if not placed and settings.fallback_ad and may_go(campaigns[8], page):
        placed = [8]
    return [(page["page"], rank, str(n), pytest.approx(score(n))) for rank, n in enumerate(by_score(placed), 1)]


@given(st.lists(CAMPAIGN, min_size=len(TITLES), max_size=len(TITLES)), SETTINGS, st.sampled_from([0, 0.4]))
def test_any_rules_bids_and_limits_give_what_the_slow_ranker_gives(site, campaigns, settings, floor):
    model, pages = site
    ranker = ranker_for(model, campaigns, settings, floor)
    expected = []
    for row, page in enumerate(pages.frame.iter_rows(named=True)):
        pairs = [row] * len(TITLES), range(len(TITLES))
        relevance = pair_relevance(pages.descriptions, ranker.described_ads, *pairs, ranker.relevance)["relevance"]
        expected += slow_ranking(campaigns, page, relevance, settings, floor)
    assignments, unassigned, *_ = ranker.rank(pages)
    assert assignments.select("page", "rank", "ad_id", "score").rows() == expected
    assert sorted([*assignments["page"].unique(), *unassigned["page"]]) == pages.frame["page"].to_list()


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
