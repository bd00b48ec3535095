"""The default floor rises with the number of ads that compete, and with nothing else of theirs."""

from datetime import date

import polars as pl
import pytest

from matching.content.model import fit_content
from matching.content.pages import as_listed, with_traffic
from matching.content.settings import ContentSettings
from matching.ranking.inputs import AdInputs
from matching.ranking.patterns import PagePatterns
from matching.ranking.ranker import Ranker
from matching.ranking.settings import RankingSettings, RelevanceSettings
from matching.ranking.stored import classify_again, load_ranker
from matching.sources.ads import conform_ads
from matching.sources.pages import conform_pages
from matching.storage.runs import open_run

DISHES = "soup", "stew", "curry", "pasta", "salad", "pie"
RECIPES = pl.DataFrame(
    {
        "url": [f"/{dish}" for dish in DISHES],
        "text": [f"A {dish} recipe for dinner: fry the onions and garlic, add salt, and simmer." for dish in DISHES],
    }
)
GENERAL = [
    {"ad_id": "box", "title": "Meal kits: a recipe box with fresh ingredients for dinner"},
    {"ad_id": "flights", "title": "Cheap flights and airline tickets"},
    {"ad_id": "vague", "title": "Go further than ever"},
]


def others(count=600, title="Forklifts for hire in district {}", **cells):
    return [{"ad_id": f"other-{number}", "title": title.format(number), **cells} for number in range(count)]


@pytest.fixture(scope="module")
def floors():
    pages = with_traffic(as_listed(conform_pages(RECIPES, "pages")), has_logs=False)
    model = fit_content(pages, None, taxonomy=None, labels=None, settings=ContentSettings(), seed=0, keep_builtin=True)

    def of_the_general_ads(beside, **settings):
        ads = conform_ads(pl.DataFrame(GENERAL + beside), "ads")
        inputs = AdInputs(ads, None, PagePatterns(), RelevanceSettings(**settings), RankingSettings(), None)
        ranker = Ranker.of(model, inputs, date(2026, 3, 15))
        return [ranker.least_relevance[ranker.ads["ad_id"].index_of(ad["ad_id"])] for ad in GENERAL]

    return of_the_general_ads


def test_many_ads_raise_the_floor_but_not_that_of_an_ad_for_the_whole_site(floors):
    box, flights, vague = floors(others())
    assert box == 0.5
    assert flights == pytest.approx(0.5 + (1 - 60 / 603) * 0.35, abs=0.02)
    assert flights < vague < 0.95


@pytest.mark.parametrize(
    "beside",
    [
        others(57),
        others(status="paused"),
        others(end="2001-01-01"),
        others(priority="house"),
        others(target_pages="/soup"),
        others(title="Forklifts for hire"),
        others(title="Acme Forklift Model X{} Yellow"),
    ],
    ids=["few", "paused", "ended", "house", "targeted", "copies", "items"],
)
def test_ads_that_raise_no_floor(floors, beside):
    assert floors(beside) == [0.5] * 3


def test_the_categories_of_other_ads_move_no_floor(floors):
    assert floors(others(200, category="Flights")) == floors(others(200))


@pytest.mark.parametrize(("settings", "floor"), [({"min_relevance": 0.3}, 0.3), ({"scoring": "paper"}, 0.25)])
def test_a_given_floor_and_the_papers_hold_for_every_ad(floors, settings, floor):
    assert floors(others(), **settings) == [floor] * 3


def test_a_run_keeps_its_floors_and_says_that_they_are_raised(admatch, tmp_path):
    near_miss = {"url": "/near", "text": "A guide to hotels and hostels by the beach, with rooms for a family holiday."}
    pl.concat([RECIPES, pl.DataFrame([near_miss])]).write_csv(tmp_path / "pages.csv")
    pl.DataFrame(GENERAL + others()).write_csv(tmp_path / "ads.csv")
    admatch("match", "--pages", tmp_path / "pages.csv", "--ads", tmp_path / "ads.csv", "--out", tmp_path / "out")
    run = open_run(str(tmp_path / "out"))
    assert any("by luck" in note for note in run.manifest["notes"])
    assert run.frame("assignments").filter(rank=1)["ad_id"].to_list() == ["box"] * len(DISHES)
    [(reason, detail)] = run.frame("unassigned", ["reason", "detail"]).rows()
    assert reason == "no_relevant_ad"
    assert float(detail.split()[-1]) > 0.5
    ranker = load_ranker(run)
    assert ranker.rank(classify_again(ranker.model, run.frame("pages"))).assignments.equals(run.frame("assignments"))
