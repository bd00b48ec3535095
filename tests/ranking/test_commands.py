"""`classify`, `match` and the ranking side of `run`, as users call them."""

import csv
from pathlib import Path

import pytest
from polars.testing import assert_frame_equal

from beam_jobs.transforms import content, pages
from matching.storage.runs import open_run

SAMPLE = Path(__file__).parents[2] / "sample_logs"
SAMPLE_FILES = [f"--{name}={SAMPLE / name}.csv" for name in ("pages", "ads", "ctr")]
PAGES = """url,title,text
/golf,=Golf putters,"How to choose a golf putter, and golf clubs that suit your swing on the course."
/stars,Telescopes,"A telescope shows the rings of Saturn, the moons of Jupiter and distant galaxies."
/empty,,
/crash,Golf tour bus,"Rescuers searched the wreckage of the golf team's bus, with their golf clubs and putters."
/fraud,Golf pro jailed,"The golf coach pleaded guilty to selling fake golf clubs and putters."
/members/golf,Members,"Golf clubs and putters for the members of our golf course."
"""
ADS = """ad_id,title,bid
007,-50% on golf putters and golf clubs,2
lessons,Golf lessons to fix your swing on the course,
house,Subscribe to our newsletter,0.5
"""


@pytest.fixture
def saved(tmp_path):
    def save(**texts):
        for name, text in texts.items():
            (tmp_path / f"{name}.csv").write_text(text)
        return [f"--{name}={tmp_path / name}.csv" for name in texts]

    return save


@pytest.fixture(scope="module")
def sample_run(sample_out):
    return open_run(str(sample_out))


def test_every_page_gets_ads_or_a_reason(admatch, saved, tmp_path):
    printed = admatch("match", *saved(pages=PAGES, ads=ADS, blocklist="/members/*"), "--out", tmp_path / "out").out
    run = open_run(str(tmp_path / "out"))
    assert dict(run.frame("unassigned", ["page", "reason"]).rows()) == {
        "/stars": "no_relevant_ad",
        "/empty": "too_little_text",
        "/crash": "brand_safety",
        "/fraud": "brand_safety",
        "/members/golf": "blocklist",
    }
    assignments = run.frame("assignments")
    assert assignments["page", "ad_id", "bid", "pctr"].rows() == [
        ("/golf", "007", 2, None),
        ("/golf", "lessons", 0.5, None),
    ]
    assert assignments["score"].to_list() == pytest.approx(assignments["relevance"] * assignments["bid"])
    for phrase in ("1 of 6 (17%) pages show ads", "2 kept clear for brand safety", "A blank bid counts as the lowest"):
        assert phrase in printed
    with open(tmp_path / "out" / "assignments.csv", encoding="utf-8-sig", newline="") as file:
        best = next(csv.DictReader(file))
    assert (best["page_title"], best["ad_title"]) == ("'=Golf putters", "'-50% on golf putters and golf clubs")
    assert "golf" in best["shared_words"].split(", ")
    assert run.frame("ads")["title"][0] == "-50% on golf putters and golf clubs"


def test_the_fallback_ad_fills_empty_pages_but_not_unsafe_ones_unless_they_are_allowed(admatch, saved, tmp_path):
    options = "--fallback-ad", "house", "--allow", "crime", "--top-k", 1
    admatch("match", *saved(pages=PAGES, ads=ADS), *options, "--out", tmp_path / "out")
    run = open_run(str(tmp_path / "out"))
    assert run.frame("unassigned")["page"].to_list() == ["/crash"]
    assert run.frame("assignments").filter("fallback")["page", "ad_id"].rows() == [
        ("/empty", "house"),
        ("/stars", "house"),
    ]


def test_mistakes_in_all_files_are_reported_together_before_any_work(admatch, saved, tmp_path):
    files = saved(pages="name,text\na,b", ads="ad_id,title,cpc,cpm\na,x,1,\nb,y,,5", labels="text\na")
    error = admatch("match", *files, "--fallback-ad", "hous", "--out", tmp_path / "out", expect=2).err
    for phrase in ("pages.csv: There is no column `url`", "labels.csv", "--fallback-ad hous", "add --clicks or --ctr"):
        assert phrase in error
    assert not (tmp_path / "out").exists()


def test_a_ctr_file_with_other_ids_is_refused_with_an_example_of_each(admatch, saved, tmp_path):
    error = admatch(
        "match", *saved(pages=PAGES, ads=ADS, ctr="ad_id,pctr\n7,0.1"), "--out", tmp_path / "o", expect=2
    ).err
    assert "look like '7', and the ads' like '007'" in error


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("match --ads a --out o", "--pages is missing"),
        (
            "match --pages p --ads a --out o --top-k 0 --candidates 0",
            "--top-k 0: give a number from 1 to 1000.\n--cand",
        ),
        ("classify --pages p", "--out is missing"),
        ("classify --folds 10", "Name them with --labels"),
        ("classify --folds 10 --labels l --out o", "Leave out --out"),
    ],
)
def test_wrong_usage_names_the_option(admatch, arguments, message):
    assert message in admatch(*arguments.split(), expect=2).err


def test_classify_answers_in_the_labels_own_categories(admatch, saved, tmp_path):
    labels = "category,text\nFairway,golf clubs and putters\nNight sky,planets through a telescope\n"
    admatch("classify", *saved(pages=PAGES, labels=labels), "--out", tmp_path / "out")
    best = dict(open_run(str(tmp_path / "out")).frame("page_categories").filter(rank=1)["page", "category"].rows())
    assert (best["/golf"], best["/stars"], best.get("/empty")) == ("Fairway", "Night sky", None)


def test_folds_print_the_accuracy_the_confusion_matrix_and_each_category(admatch, saved):
    rows = [f"Golf,golf {word}" for word in ("putter", "swing", "course", "caddie")]
    rows += [f"Astronomy,telescope {word}" for word in ("planet", "galaxy")]
    printed = admatch("classify", *saved(labels="\n".join(["category,text", *rows])), "--folds", 2).out
    lines = [" ".join(line.split()) for line in printed.splitlines()]
    assert {"Accuracy 100.00%: 6 of 6 texts", "1 Astronomy 2 0", "2 Golf 0 4"} <= set(lines)
    assert "Golf 1.000 0.000 1.000 1.000 1.000" in lines


def test_the_sample_and_all_tables_are_the_same_however_the_pages_are_sharded(admatch, tmp_path, monkeypatch):
    monkeypatch.setattr(content, "FIT_PAGES", 25)
    admatch("match", *SAMPLE_FILES, "--out", tmp_path / "whole")
    monkeypatch.setattr(pages, "PAGE_BYTES_PER_SHARD", 5000)
    admatch("match", *SAMPLE_FILES, "--out", tmp_path / "split")
    whole, split = open_run(str(tmp_path / "whole")), open_run(str(tmp_path / "split"))
    assert len(list(split.parts("assignments"))) > 4
    assert split.manifest["counts"] == whole.manifest["counts"]
    assert split.read("assignments.csv") == whole.read("assignments.csv")
    for table in whole.manifest["tables"]:
        assert_frame_equal(split.frame(table), whole.frame(table), check_row_order=False, check_exact=True)


def test_an_ad_can_block_a_category_that_is_too_rare_to_be_sampled(admatch, saved, tmp_path, monkeypatch):
    monkeypatch.setattr(content, "FIT_PAGES", 1)
    rows = [*(f"/{number},Golf clubs and putters," for number in range(40)), "/ball,Rolling downhill,Desk > Zorbing"]
    ads = "ad_id,title,blocked_categories\na,Golf clubs and putters,zorbing"
    files = saved(pages="\n".join(["url,text,category", *rows]), ads=ads)
    admatch("match", *files, "--min-relevance", 0, "--out", tmp_path / "out")
    assert open_run(str(tmp_path / "out")).frame("unassigned", ["page", "reason", "detail"]).rows() == [
        ("/ball", "no_eligible_ad", "the closest ad, a, is excluded: blocked_category")
    ]


def test_a_page_that_only_the_logs_know_gets_ads_once_five_users_have_seen_it(admatch, saved, tmp_path):
    line = '10.0.0.{} - - [01/Mar/2026:10:00:00 +0000] "GET {} HTTP/1.1" 200 900\n'
    visits = {"/golf-clubs-and-putters": 5, "/golf-putters-and-golf-lessons": 4, "/golf": 1}
    (tmp_path / "log").write_text("".join(line.format(n, page) for page, users in visits.items() for n in range(users)))
    printed = admatch("run", "--logs", tmp_path / "log", *saved(pages=PAGES, ads=ADS), "--out", tmp_path / "out").out
    run = open_run(str(tmp_path / "out"))
    assert set(run.frame("assignments")["page"]) == {"/golf", "/golf-clubs-and-putters", "/members/golf"}
    assert run.frame("unassigned").filter(reason="too_few_users")["page"].to_list() == [
        "/golf-putters-and-golf-lessons"
    ]
    assert "1 of 10 (10%) page views are of a page with one" in printed
    assert run.manifest["counts"]["allocated"]["views"] == 6


def test_the_sample_sites_rules_hold_in_assignments_and_allocations(sample_run):
    barred = {
        ("/sports/running-after-shin-splints", "run-road"),
        ("/health/insomnia-and-caffeine", "coffee-club"),
        ("/sports/fixing-a-golf-slice", "golf-fitting"),
    }
    for table in ("assignments", "allocations"):
        pairs = sample_run.frame(table, ["page", "ad_id"])
        assert not barred & set(pairs.rows())
        assert not {"binoculars", "festival-2099"} & set(pairs["ad_id"])
        assert pairs.filter(pairs["page"].str.starts_with("/news/"))["ad_id"].to_list() == ["relief-appeal"]
        assert "/sports/killer-backhand" in pairs["page"]
    assert sample_run.manifest["findings"]["date"] == "2026-03-08"
