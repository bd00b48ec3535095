"""`admatch update` gives new and changed pages what a whole run would have given them."""

import json
import shutil
import threading

import pandas as pd
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import matching
from beam_jobs.cli import main
from matching.steps import update
from matching.storage.locks import brief_writer, sole_writer
from matching.storage.runs import open_run

GOLF = (
    "Curing a slice off the tee. Turn both hands on the grip of the golf club, and swing the driver out to the right."
)
BREAD = "A first sourdough loaf. Feed the starter, mix flour, water and salt into a dough, and bake the bread in a pot."
MURDER = "Golfer shot dead. A man was killed at the golf club on Monday, and police have charged a suspect with murder."
PAGES = {"/golf/first-slice": GOLF, "/golf/second-slice": GOLF + " Then putt.", "/food/first-loaf": BREAD}
ONLY_IN_THE_LOGS = ["/golf/first-slice/2", "/golf/breaking-news", "/amp/golf/breaking-news"]
ADS = """ad_id,title,bid,bid_type,target_pages,impression_goal,end
golf,Golf lessons with a club coach,5,cpm,,,
bread,Sourdough baking kit,5,cpm,,,
watch,Swiss wristwatches,5,cpm,/golf/*,1000,2026-03-05
"""


def pages_file(path, texts, **columns):
    pd.DataFrame({"url": list(texts), "text": list(texts.values()), **columns}).to_csv(path, index=False)
    return path


def nightly(site, out, *options):
    files = [f"--logs={site}/access.log", f"--pages={site}/pages.csv", f"--ads={site}/ads.csv"]
    assert main(["run", *files, "--date=2026-03-03", f"--out={out}", *options]) == 0


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    requests = [*((page, 200) for page in [*PAGES, *ONLY_IN_THE_LOGS]), ("/members/golf", 401)]
    (folder / "access.log").write_text(
        "".join(
            f'10.{row}.0.{n} - - [02/Mar/2026:{n // 6:02}:{n % 6}5:00 +0000] "GET {page} HTTP/1.1" {status} 5\n'
            for n in range(144)
            for row, (page, status) in enumerate(requests)
        )
    )
    (folder / "ads.csv").write_text(ADS)
    pages_file(folder / "pages.csv", PAGES)
    nightly(folder, folder / "out")
    return folder


@pytest.fixture
def out(site, tmp_path):
    return shutil.copytree(site / "out", tmp_path / "out")


@pytest.fixture
def updated(admatch, out, tmp_path):
    def run(texts, *options, **columns):
        admatch("update", out, "--pages", pages_file(tmp_path / "new.csv", texts, **columns), *options)
        return open_run(str(out))

    return run


def ads_on(run, page, table="allocations"):
    return set(run.frame(table).filter(page=page)["ad_id"])


def test_a_new_page_gets_its_ads_and_its_sections_share_of_a_paced_campaign(updated, out):
    before, run = (
        open_run(str(out)),
        updated({"/golf/new": GOLF + " Again.", "/golf/shooting": MURDER, "/food/new": BREAD + " Eat."}),
    )

    shares = dict(run.frame("allocations").filter(page="/golf/new").select("ad_id", "share").rows())
    assert shares.keys() == {"golf", "watch"}
    assert 0 < shares["watch"] < 1 == pytest.approx(sum(shares.values()))
    assert ads_on(run, "/food/new") == {"bread"}
    assert run.frame("unassigned").filter(page="/golf/shooting")["reason"].item() == "brand_safety"
    assert matching.load_run(out).recommend("/food/new", day="2026-03-03")[0].ad_id == "bread"
    assert "/food/new" in (out / "assignments.csv").read_text()
    assert_frame_equal(run.frame("sessions"), before.frame("sessions"))


def test_a_story_that_turns_grim_loses_its_ads_at_all_its_addresses(updated):
    run = updated({"/golf/first-slice": MURDER, "/golf/breaking-news": MURDER + " Tributes."}, "--force")

    for table in ("allocations", "assignments", "candidates", "segment_assignments"):
        assert not {"/golf/first-slice", *ONLY_IN_THE_LOGS} & set(run.frame(table)["page"]), table
    assert run.frame("pages").filter(page="/golf/breaking-news")["views"].item() == 144


def test_the_counts_and_the_tables_agree_after_several_updates(updated):
    updated({"/golf/new": GOLF + " Again.", "/golf/breaking-news": BREAD + " Slice it."})
    run = updated({"/golf/new": MURDER, "/golf/newer": GOLF + " More."})

    counts, pages = run.manifest["counts"], run.frame("pages")
    assert {table: run.frame(table).height for table in run.manifest["tables"]} == run.manifest["tables"]
    assert counts["pages"] == pages["page"].n_unique() == pages.height == 8
    assert counts["assigned_pages"] == run.frame("assignments")["page"].n_unique()
    assert counts["unassigned"] == dict(run.frame("unassigned")["reason"].value_counts().rows())
    assert counts["allocated"]["pages"] == run.frame("allocations")["page"].n_unique()
    assert counts["views_with_text"] == pages.filter("has_text")["views"].sum()


def test_an_edited_page_keeps_its_part_in_the_plan(updated, out):
    def planned(run):
        return run.frame("allocations").filter(pl.col("page").str.ends_with("second-slice"))

    before = planned(open_run(str(out)))
    assert "watch" in before["ad_id"]
    assert_frame_equal(planned(updated({"/golf/second-slice": GOLF + " Then chip."})), before)


def test_pages_that_have_not_changed_publish_nothing(admatch, site, out):
    before = (out / "run.json").read_text()
    assert "no page is new or changed" in admatch("update", out, "--pages", site / "pages.csv").out
    assert (out / "run.json").read_text() == before


def test_drafts_and_pages_behind_a_password_stay_out_and_a_withdrawn_page_goes(updated, out):
    texts = {"/members/golf": GOLF, "/golf/next-week": GOLF, "/food/first-loaf": BREAD}
    run = updated(texts, status=["published", "draft", "private"])

    assert not set(texts) & set(run.frame("allocations")["page"])
    assert set(texts) & set(run.frame("pages")["page"]) == {"/food/first-loaf"}
    assert "first-loaf" not in (out / "assignments.csv").read_text()


def test_updates_do_not_push_the_nightly_runs_out(updated, site, out):
    first = open_run(str(out)).manifest["id"]
    updates = [updated({f"/golf/new-{n}": f"{GOLF} Hole {n}."}).manifest["id"] for n in range(3)]
    assert {folder.name for folder in (out / "runs").iterdir()} == {first, *updates[1:]}

    nightly(site, out)
    assert json.loads((out / "run.json").read_text())["earlier_runs"] == [first]


def test_a_failed_update_leaves_the_run_as_it_was(admatch, out, tmp_path, monkeypatch):
    def contents():
        return {path: path.read_bytes() for path in out.rglob("*") if path.is_file() and path.suffix != ".lock"}

    def fail(*_):
        raise OSError("No space left on device")

    before = contents()
    monkeypatch.setattr(update.StoredRun, "file_names", fail)
    admatch("update", out, "--pages", pages_file(tmp_path / "new.csv", {"/golf/new": GOLF}), expect=1)
    assert contents() == before


def test_the_nights_run_waits_for_an_update_but_an_update_not_for_the_run(admatch, site, out):
    order = []

    def night():
        with sole_writer(str(out)):
            order.append("night")

    with brief_writer(str(out)):
        (waiting := threading.Thread(target=night)).start()
        waiting.join(0.2)
        order.append("update")
    waiting.join()
    assert order == ["update", "night"]
    with sole_writer(str(out)):
        assert "another admatch is writing" in admatch("update", out, "--pages", site / "pages.csv", expect=2).err
