"""The snippet, in Node, against the tables and the Python lookup of the same run."""

import json
import random
import shutil
from collections import Counter
from pathlib import Path

import polars as pl
import pytest

import matching
from matching.ranking.offers import IS_PACED
from matching.ranking.stored import classify_again, load_ranker
from matching.segments.visitors import VisitorModel
from matching.storage.runs import open_run
from matching.urls import page_key
from tests.browser import browser_with
from tests.exports.conftest import small_tables

DRAWS = 400
SHARES = f"""Promise.all(%s.map(async (url) => {{
  const {{ pick }} = await admatch.page({{ url, now: new Date(%s + "T17:00Z") }});
  return Array.from({{ length: {DRAWS} }}, (_, draw) => pick((draw + 0.5) / {DRAWS})?.ad_id ?? null);
}}))""".replace("\n", "")
GOLF, BUDGET, HOME = "/sports/fixing-a-golf-slice", "/finance/a-budget-that-lasts", "/"
HISTORIES = [
    (HOME, [], None),
    (HOME, [HOME], None),
    (HOME, ["/never-seen", "/news/never-seen"], None),
    (HOME, [GOLF], "Sports"),
    (HOME, [f"https://www.example.com{GOLF}/?utm_source=mail#top"], "Sports"),
    (HOME, [GOLF, BUDGET], "Personal Finance"),
    (HOME, [BUDGET, BUDGET, BUDGET, GOLF], "Sports"),
    (HOME, [BUDGET, *(f"/never-seen/{number}" for number in range(30))], "Personal Finance"),
    (GOLF, [BUDGET], "Sports"),
    ("/never-seen", [BUDGET], "Personal Finance"),
]


@pytest.fixture(scope="module")
def run(sample):
    return open_run(str(sample / "run"))


@pytest.fixture(scope="module")
def evaluate(sample):
    with browser_with(sample / "site" / "ads" / "admatch.js") as evaluate:
        yield evaluate


def test_every_page_is_served_as_allocations_says(run, evaluate):
    pages, planned = run.frame("pages")["page"].to_list(), run.frame("allocations")

    for page, picks in zip(pages, evaluate(SHARES, pages, "2026-03-08"), strict=True):
        served = {ad: count / DRAWS for ad, count in Counter(filter(None, picks)).items()}
        shares = dict(planned.filter(page=page)["ad_id", "share"].rows())
        assert served.keys() <= shares.keys()
        assert {ad: served.get(ad, 0) for ad in shares} == pytest.approx(shares, abs=1.01 / DRAWS)


def test_long_after_the_plan_no_ad_with_a_goal_or_cap_is_served(run, evaluate):
    picks = evaluate(SHARES, run.frame("pages")["page"].to_list(), "2031-01-01")

    served = {ad for own in picks for ad in own}
    assert len(served) > 10
    assert served.isdisjoint(run.frame("ads").filter(IS_PACED)["ad_id"])


def test_ad_manager_is_told_of_each_ad_that_has_a_share_and_of_no_paced_one_without(admatch, sample, run, tmp_path):
    admatch("export", sample / "run", "--format=gam", "--out", tmp_path / "gam.csv")
    told = set(pl.read_csv(tmp_path / "gam.csv").filter(key="am_ad")["page", "name"].rows())
    planned, paced = set(run.frame("allocations")["page", "ad_id"].rows()), run.frame("ads").filter(IS_PACED)["ad_id"]

    assert planned < told
    assert not [ad for _, ad in told - planned if ad in paced]


def segment_in_python(model, page, history):
    seen = list(map(page_key, history))
    return model.segment([*seen, page]) if any(key != page and key in model.rows for key in seen) else None


@pytest.mark.parametrize(("page", "history", "label"), HISTORIES)
def test_both_languages_give_each_case_its_segment(run, evaluate, page, history, label):
    segment = {name: number for number, name in run.frame("segments")["segment", "label"].rows()}.get(label)

    assert segment_in_python(VisitorModel.load(run), page, history) == segment
    assert evaluate("(await admatch.page({url: %s, history: %s})).segment", page, history) == segment


def test_both_languages_place_random_visitors_alike(run, evaluate):
    model, draw = VisitorModel.load(run), random.Random(0)
    pages = sorted(set(run.frame("pages")["page"]) - set(run.frame("page_risks")["page"]))
    visits = [(draw.choice(pages), draw.choices(pages, k=draw.randrange(40))) for _ in range(150)]

    found = evaluate(
        "Promise.all(%s.map(async ([url, history]) => (await admatch.page({url, history})).segment))", visits
    )
    assert found == [segment_in_python(model, *visit) for visit in visits]
    assert len(set(found)) > 4


def test_a_history_brings_the_segments_ad_to_a_page_that_has_none(sample, evaluate):
    found = evaluate("(await admatch.page({url: '/', history: %s, now: new Date('2026-03-08')})).pick().ad_id", [GOLF])

    assert found in [ad.ad_id for ad in matching.load_run(sample / "run").recommend("/", [GOLF], day="2026-03-08")]


def test_the_holdouts_ads_pass_every_rule_and_have_no_goal_or_cap(run):
    ranker, held = load_ranker(run), run.frame("holdout_ads")
    pages = classify_again(ranker.model, run.frame("pages"))
    rows = held["page"].cast(pl.Enum(pages.frame["page"])).to_physical()
    ads = held["ad_id"].cast(pl.Enum(ranker.ads["ad_id"])).to_physical()

    assert ranker.eligibility(pages).exclusions(rows, ads, ranker.day).null_count() == held.height > 150
    assert ranker.ads[ads].filter(IS_PACED | (pl.col("priority") != "standard")).is_empty()
    assert {"forklifts", "bridal-gowns"} <= set(held["ad_id"])  # which suit no page


def test_a_run_of_format_1_is_served_on_every_page_that_has_an_ad_with_no_cap(admatch, tmp_path):
    shutil.copytree(Path(__file__).parents[1] / "storage" / "data" / "format-1" / "out", tmp_path / "old")
    old = open_run(str(tmp_path / "old"))
    admatch("export", tmp_path / "old", "--format=json", "--out", tmp_path / "ads")
    free = old.frame("assignments").join(old.frame("ads").filter(~IS_PACED), on="ad_id", how="semi")
    pages = free["page"].unique().to_list()

    with browser_with(tmp_path / "ads" / "admatch.js") as evaluate:
        picks = evaluate(SHARES, pages, old.manifest["findings"]["date"])
    assert pages
    assert all(map(all, picks))


@pytest.mark.parametrize(
    ("written", "link"),
    [
        ("shop.example/sale", "https://shop.example/sale"),
        ("/subscribe?at=12:00", "/subscribe?at=12:00"),
        ("banner.png", "banner.png"),
        ("data:text/html,hi", None),
        ("JaVa\nscript://shop.example/%0Ago()", None),
        (" ", None),
    ],
)
def test_an_ads_link_leads_where_it_was_meant_to_or_is_left_out(export, make_run, written, link):
    run = make_run(ads=small_tables("/golf")["ads"].with_columns(url=pl.lit(written)))

    assert json.loads(export("ads.json", run=run).read_text())["ads"]["007"].get("url") == link
