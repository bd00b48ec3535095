"""What becomes of a site's odd pages in a run, its exports and its lookup."""

import json

import polars as pl
import pytest

import matching
from beam_jobs.cli import main
from matching.report.summary import summary_lines
from matching.storage.runs import open_run
from tests.sources.sites import STORY, log_of, save

BREAD = "Feed the sourdough starter, mix flour, water and salt into a dough, and bake the bread in a hot pot. "
MURDER = "A golfer was shot dead on Monday. Police arrested two men and charged them with the murder of the victim. "
NOINDEX = '<meta name="robots" content="noindex">'
ADS = "ad_id,title\ngolf,Golf lessons for a steady grip and swing\nbread,Sourdough bread baking kit with flour\n"
READERS = {"/golf.html": 9, "/landing.html": 9, "/rare-x7f3k9.html": 2, "/golf-swing-lessons.html": 9}
READERS |= {"/show.php?ref=1": 6, "/show.php?ref=2": 7, "/show.php?utm_source=x&ref=3": 8, "/golf.html?ref=3": 1}


def html(title, text, head=""):
    return f"<html><head><title>{title}</title>{head}</head><body><p>{text}</p></body></html>"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    root = {
        "golf.html": html("Grip", STORY),
        "landing.html": html("Loaf", BREAD * 2, NOINDEX),
        "rare-x7f3k9.html": html("Grip", STORY * 2, NOINDEX),
        "unseen-x7f3k9.html": html("Grip", STORY * 3, NOINDEX),
        "clients/x7f3k9.html": html("Grip", STORY),
        "clients/.htaccess": "Require valid-user",
        "golf-swing-lessons.html": html("Shot", MURDER, '<link rel="canonical" href="https://wire.example/7">'),
        "app.html": html("App", "You need to enable JavaScript to run this app."),
    }
    texts = {"/show.php?ref=1": STORY * 2, "/show.php?ref=2": MURDER * 2, "/show.php?ref=3": BREAD}
    texts |= {"/#/golf": STORY * 3, "/#/bread": BREAD * 3}
    pl.DataFrame({"url": list(texts), "text": list(texts.values())}).write_csv(folder / "pages.csv")
    save(folder / "root", root)
    save(folder, {"access.log": log_of(READERS), "ads.csv": ADS})
    inputs = [
        "--logs",
        folder / "access.log",
        "--pages",
        folder / "root",
        folder / "pages.csv",
        "--ads",
        folder / "ads.csv",
    ]
    assert main(["run", *map(str, inputs), "--out", str(folder / "out")]) == 0
    assert main(["export", str(folder / "out"), "--format", "json", "--out", str(folder / "cdn")]) == 0
    return folder


def test_each_page_is_judged_by_its_own_text(folder):
    best = matching.load_run(folder / "out").table("assignments").query("rank == 1")
    assert dict(best[["page", "ad_id"]].to_numpy()) == {
        **dict.fromkeys(["/golf.html", "/show.php?ref=1", "/#/golf"], "golf"),
        **dict.fromkeys(["/landing.html", "/show.php?ref=3", "/#/bread"], "bread"),
    }


def test_hidden_pages_are_named_in_nothing_that_ships(folder):
    shipped = [folder / "out/report.html", folder / "out/assignments.csv", *(folder / "cdn").rglob("*.json")]
    assert not [file for file in shipped if "x7f3k9" in file.read_text()]


def test_views_the_lookup_and_the_snippet_tell_the_pages_of_one_path_apart(folder):
    run = matching.load_run(folder / "out")
    views = dict(run.table("pages")[["page", "views"]].to_numpy())
    assert [views[page] for page in ("/show.php?ref=1", "/show.php?ref=2", "/show.php?ref=3", "/golf.html")] == [
        6,
        7,
        8,
        10,
    ]
    found = [
        run.recommend(f"https://daily.example{page}") for page in ("/show.php?ref=3", "/show.php?ref=2", "/#!/golf")
    ]
    assert [[ad.ad_id for ad in ads][:1] for ads in found] == [["bread"], [], ["golf"]]
    assert json.loads((folder / "cdn/index.json").read_text())["kept"] == {"/": ["#"], "/show.php": ["ref"]}


def test_the_summary_tells_of_hidden_pages_and_of_boilerplate(folder):
    summary = " ".join(text for _, text in summary_lines(open_run(str(folder / "out"))))
    assert "behind a password get no ads: 1." in summary
    assert "1 of 8 (12%), such as /app.html" in summary
