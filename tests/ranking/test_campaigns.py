"""Targeting, priorities, suitability and copies, as an ads file states them."""

import pandas as pd
import polars as pl
import pytest

import matching
from matching.ranking import offers
from matching.ranking.stored import classify_again, load_ranker, pages_in_target
from matching.storage.runs import open_run

DAY = "2026-03-08"
PAGES = {
    "/golf/putting": "How to choose a golf putter, and golf clubs that suit your swing on the course.",
    "/food/soup": "A recipe for onion soup with garlic, to simmer slowly and serve in a café.",
    "/politics/vote": "Ministers and the opposition debated the election bill in parliament.",
    "/news/quake": "Death toll rises after earthquake. Rescuers searched the rubble for survivors.",
    "/privacy-policy": "How we use your data.",
    "/p/48213": "",
}
GOLF = {"ad_id": "golf", "title": "Golf putters and golf clubs"}
BRAND = {"ad_id": "brand", "title": "Time, kept beautifully"}


def match(*ads, pages=PAGES, **options):
    table = pd.DataFrame({"url": list(pages), "text": list(pages.values())})
    return matching.match(table, pd.DataFrame(ads), date=DAY, **options)


def pages_of(matched, ad_id):
    return matched.assignments.query("ad_id == @ad_id").page.tolist()


def ids(ads):
    return [ad.ad_id for ad in ads]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("campaigns") / "out"


@pytest.fixture(scope="module")
def book(folder):
    ads = {
        "everywhere": {"target_pages": "*"},
        "section": {"target_pages": "/politics/*, /politcs/*"},
        "category": {"target_categories": "Sports", "priority": "4"},
        "keyword": {"target_keywords": "cafe"},
        "both": {"target_pages": "/golf/*", "target_keywords": "soup"},
        "appeal": {"target_pages": "/news/*", "accepts": "Disaster, death"},
        "wary": {"target_pages": "/news/*"},
        "bold": {"target_pages": "*", "accepts": "unread"},
        "later": {"target_pages": "/politics/*", "priority": "sponsorship", "start": "2026-03-10"},
        "house": {"priority": "house"},
    }
    return match(
        GOLF, *({"ad_id": name, "title": f"Buy {name}", **ad} for name, ad in ads.items()), top_k=5, out=folder
    )


@pytest.mark.parametrize(
    ("ad_id", "pages"),
    [
        ("everywhere", ["/food/soup", "/golf/putting", "/politics/vote"]),
        ("section", ["/politics/vote"]),
        ("category", ["/golf/putting"]),
        ("keyword", ["/food/soup"]),
        ("both", []),
        ("appeal", ["/news/quake"]),
        ("wary", []),
        ("bold", ["/food/soup", "/golf/putting", "/p/48213", "/politics/vote"]),
        ("house", []),
    ],
)
def test_an_ad_runs_in_its_target_as_far_as_it_accepts_the_pages(book, ad_id, pages):
    assert pages_of(book, ad_id) == pages


def test_a_sponsorship_comes_before_a_relevant_ad(book):
    first = book.assignments.query("page == '/golf/putting' and rank <= 2")
    assert first[["ad_id", "placed_by"]].values.tolist() == [["category", "target"], ["golf", "relevance"]]
    assert ids(book.run.candidates("/golf/putting", DAY)) == ["category"]


def test_the_notes_name_what_comes_to_nothing(book):
    notes = " ".join(book.notes)
    assert "match no page: all targets together of both; target_pages '/politcs/*' of section." in notes
    assert "every page of their target or pin: wary (brand_safety)." in notes


def test_the_lookup_agrees_on_known_pages_later_days_and_new_pages(book):
    for page, rows in book.assignments.groupby("page"):
        assert ids(book.recommend(page, day=DAY)) == rows.ad_id.tolist()
    assert ids(book.recommend("/politics/vote", k=1, day="2026-03-10")) == ["later"]
    assert "section" in ids(book.recommend("/politics/new", text=PAGES["/politics/vote"], day=DAY))
    assert ids(book.recommend("/news/new", text=PAGES["/news/quake"], day=DAY)) == ["appeal"]
    assert ids(book.recommend("/politics/never-seen", day=DAY)) == ["bold"]


def test_a_picture_of_an_unsafe_page_gets_only_the_ads_that_accept_the_page(book):
    assert ids(book.recommend("/news/quake/img_4", text=PAGES["/golf/putting"], day=DAY)) == ["appeal"]


@pytest.mark.parametrize(
    ("target", "pages"),
    [
        ({}, ["/food/soup", "/golf/putting", "/politics/vote"]),
        ({"categories": ["Sports"]}, ["/golf/putting"]),
        ({"pages": ["/food/*", "/golf/*", "/news/*"], "keywords": ["cafe", "rubble"]}, ["/food/soup"]),
    ],
)
def test_a_finished_run_tells_the_safe_pages_of_any_target(book, folder, target, pages):
    assert pages_in_target(open_run(str(folder)), **target)["page"].to_list() == pages


def test_house_ads_share_the_pages_that_get_nothing_else_and_need_no_bid():
    house = (
        {"ad_id": name, "title": f"Our {name}", "priority": "house", "bid_type": "cpm"} for name in ("app", "shop")
    )
    matched = match({**GOLF, "bid": 1}, *house)
    assert pages_of(matched, "app") == pages_of(matched, "shop") == ["/food/soup", "/p/48213", "/politics/vote"]
    assert not any("blank bid" in note for note in matched.notes)
    assert matched.recommend("/never-seen") == []
    for page, text in (("/food/soup", ""), ("/new", PAGES["/food/soup"])):
        drawn = [matched.run.pick(page, text=text, draw=n / 100).ad_id for n in range(100)]
        assert drawn.count("app") == drawn.count("shop")


def test_of_two_buys_that_suit_no_page_the_higher_bid_wins():
    ads = [{**BRAND, "target_pages": "*", "bid": 8}, {**GOLF, "target_pages": "/food/*", "bid": 2}]
    ads += [{"ad_id": f"cheap-{n}", "title": f"Onion soup {n}", "target_pages": "*", "bid": 1} for n in range(40)]
    assert match(*ads).assignments.query("page == '/food/soup' and rank == 1").ad_id.item() == "brand"


def test_of_many_copies_the_highest_bid_that_may_run_there_gets_the_one_place():
    spellings = [GOLF["title"], GOLF["title"].upper() + "!"]
    ads = [{"ad_id": f"{n:03}", "title": spellings[n % 2], "bid": 1 + n / 10} for n in range(200)]
    ads[-1]["negative_keywords"], ads[-2]["end"] = "swing", DAY
    matched = match(*ads, {"ad_id": "other", "title": "Golf lessons for your swing", "bid": 1})
    assert matched.assignments.ad_id.tolist() == ["198", "other"]
    assert ids(matched.recommend("/golf/putting", day="2026-03-09")) == ["197", "other"]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ({"accepts": "disasters"}, "'brand' accepts 'disasters', which is no risk. Is it 'disaster'?"),
        ({"target_categories": "Sprots"}, "'brand' targets a category, but 'Sprots' is not in the taxonomy. Is it"),
    ],
)
def test_an_unknown_risk_or_category_is_refused(cells, message):
    with pytest.raises(matching.InputError, match=message):
        match(BRAND | cells)


def test_the_plan_is_offered_few_ads_for_each_page_and_every_campaign_on_enough_pages(tmp_path, monkeypatch):
    monkeypatch.setattr(offers, "TARGETED_PER_PAGE", 4)
    pages = {f"/story/{n}": f"Golf putters and golf clubs, part {n}" for n in range(100)}
    ads = [
        {"ad_id": f"{n:02}", "title": f"Golf clubs {n}", "target_pages": "*", "impression_goal": 9} for n in range(40)
    ]
    narrow = {**BRAND, "target_pages": "/story/1*", "impression_goal": 9, "start": "2026-03-20"}
    open_ad = {"ad_id": "open", "title": "Golf holidays"}
    match(*ads, narrow, open_ad, pages=pages, min_relevance=0.01, out=tmp_path / "out")
    run = open_run(str(tmp_path / "out"))
    ranker = load_ranker(run)
    classified = classify_again(ranker.model, run.frame("pages"))
    whole, *halves = (
        offers.plan_offers(ranker, some, ranker.rank(some)) for some in (classified, classified[:50], classified[50:])
    )
    assert whole.equals(pl.concat(halves))
    assert whole["page"].value_counts()["count"].max() <= 4 + 4 + 3 + 1
    reach = dict(whole["ad_id"].value_counts().rows())
    assert (len(reach), reach["open"]) == (42, 100)
    assert reach["brand"] >= 9  # of its 11 pages
    assert min(reach.values()) >= 3
