"""Pacing, results and the forecast through the command line, on a site of three pages."""

import shutil
from datetime import date, datetime, timedelta
from pathlib import Path

import polars as pl
import pytest

from beam_jobs.cli import main
from matching.storage.runs import open_run

MONDAY = datetime(2026, 3, 2)
TEXTS = {
    "/golf/slice": "Cure a golf slice: turn the grip, and swing the driver out to the right on the practice range.",
    "/food/bread": "Mix flour, water, salt and a starter, prove the dough overnight, and bake the loaf in a hot pot.",
    "/staff/rota": "Who works when, and who to call at the weekend if the office is shut.",
}
GOLF = {"ad_id": "golf", "title": "Golf lessons", "target_pages": "/golf/*", "cpm": 5}


def log(first_hour, hours, pixels=False):
    """Ten views an hour of each page, or five at weekends. With `pixels`, every other one of golf shows its ad."""
    lines = []
    for view in range(10 * first_hour, 10 * (first_hour + hours)):
        time = MONDAY + timedelta(minutes=6 * view + 3)
        for number, page in enumerate(TEXTS if time.weekday() < 5 or view % 2 else ()):
            seen = [page, *[f"/px?ad=golf&page={page}"] * (pixels and number == 0 and view % 2)]
            start = f"10.{number}.{view // 250}.{view % 250} - - [{time:%d/%b/%Y:%H:%M:%S} -0500]"
            lines += [f'{start} "GET {url} HTTP/1.1" 200 9 "-" "Mozilla/5.0 Firefox/130.0"\n' for url in seen]
    return "".join(lines)


def nightly(folder, day, text, *ads):
    pl.DataFrame({"url": TEXTS.keys(), "text": TEXTS.values()}).write_csv(folder / "pages.csv")
    pl.DataFrame(ads, infer_schema_length=None).write_csv(folder / "ads.csv")
    (folder / "access.log").write_text(text)
    (folder / "blocked.txt").write_text("/staff\n")
    files = {"logs": "access.log", "pages": "pages.csv", "ads": "ads.csv", "blocklist": "blocked.txt", "out": "out"}
    return ["run", f"--date={day}", *(f"--{name}={folder / file}" for name, file in files.items())]


@pytest.mark.slow
def test_impressions_in_overlapping_logs_are_counted_once_on_the_sites_days(admatch, tmp_path):
    ad = GOLF | {"goal": 600, "start": "2026-03-02", "end": "2026-03-06"}
    events = "--impression-url=/px?ad={ad_id}&page={page}", "--click-url=/go?ad={ad_id}&page={page}"
    admatch(*nightly(tmp_path, "2026-03-03", log(0, 27, pixels=True), ad), *events)
    printed = admatch(*nightly(tmp_path, "2026-03-04", log(20, 28, pixels=True), ad), *events).out
    run = open_run(str(tmp_path / "out"))
    assert run.frame("results")["date", "impressions", "revenue"].rows() == [
        (date(2026, 3, day), 120, 0.6) for day in (2, 3)
    ]
    assert run.frame("delivered")["impressions", "source"].rows() == [
        (120, "counted"),
        (120, "counted"),
        (157, "planned"),
    ]
    assert "2026-03-02 to 2026-03-03: 240 impressions, 0 clicks, revenue 1.20" in printed


def test_the_night_after_a_run_of_format_1_takes_its_plan_as_delivered(admatch, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(Path(__file__).parents[1] / "storage/data/format-1", tmp_path / "site"))
    before = open_run("out")
    day = date.fromisoformat(before.manifest["findings"]["date"])
    admatch(
        "run",
        "--logs=access.log",
        "--pages=pages.csv",
        "--ads=ads.csv",
        "--clicks=clicks.csv",
        "--taxonomy=taxonomy.csv",
        f"--date={day + timedelta(1)}",
        "--out=out",
    )
    delivered = open_run("out").frame("delivered").filter(date=day, source="planned")
    # Each of its two ads had one of its three equally busy pages.
    third = open_run("out").manifest["findings"]["delivery"]["forecast"]["views"] / 3
    assert dict(delivered["ad_id", "impressions"].rows()) == pytest.approx({"putters": third, "scopes": third}, abs=1)


@pytest.fixture(scope="module")
def booked(tmp_path_factory):
    """Two weeks of logs, a goal for the next weekend, and a sponsorship of the Monday after."""
    folder = tmp_path_factory.mktemp("booked")
    goal = GOLF | {"goal": 100, "start": "2026-03-21", "end": "2026-03-22"}
    sponsor = {
        "ad_id": "flour",
        "title": "Flour",
        "target_pages": "/food/*",
        "priority": "sponsorship",
        "start": "2026-03-23",
        "end": "2026-03-23",
    }
    assert main(nightly(folder, "2026-03-16", log(0, 14 * 24), goal, sponsor, GOLF | {"ad_id": "open"})) == 0
    return folder / "out"


def test_the_forecast_knows_weekends_blocked_pages_and_what_is_booked(admatch, booked, tmp_path):
    printed = admatch("forecast", booked, "--start=2026-03-20", "--end=2026-03-23", "--out", tmp_path / "days.csv").out
    days = pl.read_csv(tmp_path / "days.csv")
    assert days["available"].to_list() == pytest.approx([480, 240, 240, 480], abs=1)
    assert days["booked"].to_list() == pytest.approx([0, 50, 50, 240], abs=1)
    assert days["free"].to_list() == (days["available"] - days["booked"]).to_list()
    assert days.filter(pl.col("free_low") < pl.col("free"), pl.col("free") < pl.col("free_high")).height == 4
    assert "Booked     340: flour 240, golf 100" in printed


@pytest.mark.parametrize(
    ("target", "free"),
    [("--target-pages=/golf/*", 140), ("--target-keywords=dough", 240), ("--target-pages=/staff/*", 0)],
)
def test_a_target_has_its_own_views_and_bookings(admatch, booked, target, free):
    assert (
        f"Free       {free} page views"
        in admatch("forecast", booked, target, "--start=2026-03-21", "--end=2026-03-22").out
    )


@pytest.mark.parametrize(
    ("options", "said"),
    [
        (["--start=2026-04-02", "--end=2026-04-01"], "is before --start"),
        (["--start=2026-01-01", "--end=2026-01-31"], "is before the run's day"),
        (["--start=2026-04-01", "--end=2062-04-01"], "two years at most"),
        (["--start=2026-04-01", "--end=2026-04-02", "--target-categories=Glof"], "Golf"),
        (["--start=2026-04-01", "--end=2026-04-02", "--out=days.docx"], "days.docx"),
    ],
)
def test_a_question_that_cannot_be_answered_is_refused(admatch, booked, options, said):
    assert said in admatch("forecast", booked, *options, expect=2).err
