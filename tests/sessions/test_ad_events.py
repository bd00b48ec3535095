"""Ad events in the access log, through `admatch run`."""

from datetime import datetime, timedelta

import polars as pl
import pytest

from beam_jobs.cli import main
from matching.logs.ad_urls import judge_ad_urls
from matching.logs.settings import ViewSettings
from matching.storage.runs import open_run

BROWSER = "Mozilla/5.0 (X11; Linux x86_64; rv:148.0) Gecko/20100101 Firefox/148.0"
PATTERNS = ["--impression-url", "/seen?ad={ad_id}", "--click-url", "/go/{ad_id}"]
GOLF, PUTT = "https://example.com/golf", "https://example.com/putting?utm_source=x"


def line(user, second, target, referrer="-", status=200, agent=BROWSER, method="GET"):
    time = f"{datetime(2026, 3, 1) + timedelta(seconds=second):%d/%b/%Y:%H:%M:%S} +0000"
    return f'192.0.2.{user} - - [{time}] "{method} {target} HTTP/1.1" {status} 43 "{referrer}" "{agent}"\n'


def visit(user, second, **how):
    return [line(user, second, "/golf", **how), line(user, second + 1, f"/seen?r={second}&ad=clubs", GOLF, **how)]


LOG = [
    *visit(1, 0),
    line(1, 20, "/go/clubs", GOLF, 302),
    line(1, 21, "/go/clubs", GOLF, 302),  # a double click
    line(1, 500, "/go/clubs", GOLF, 302),  # the same impression again
    *visit(2, 100),
    line(2, 110, "/putting", GOLF),
    line(2, 111, "/seen?ad=clubs", PUTT, 204, method="POST"),
    line(2, 112, "/seen?ad=balls", PUTT),
    line(2, 130, "/go/clubs", GOLF, 302),  # in the first tab
    line(2, 140, "/go/balls", "-", 302),
    line(3, 200, "/go/balls", GOLF, 302),  # never saw it
    line(3, 201, "/seen?ad=balls", GOLF, 500),
    line(4, 300, "/seen?ad=balls", "https://elsewhere.example/golf"),
    *visit(5, 400, agent="Googlebot/2.1"),
    line(6, 499, "/robots.txt"),
    *visit(6, 500),
    line(6, 505, "/go/clubs", GOLF, 302),
    *(each for n in range(10) for each in [*visit(7, 60 * n), line(7, 60 * n + 5, "/go/clubs", GOLF, 302)]),
    *(line(8, second, "/seen?ad=clubs", GOLF) for second in range(1_000)),  # no page, no pause
]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    (folder / "access.log").write_text("".join(LOG))
    (folder / "pages.csv").write_text("url,title\n/golf,Golf clubs and golf balls\n/putting,Putting golf balls\n")
    (folder / "ads.csv").write_text("ad_id,title\nclubs,Golf clubs\nballs,Golf balls\n")
    (folder / "key").write_text("a key of the site's own")
    return folder


def command(folder, out):
    return [
        "run",
        f"--logs={folder}/access.log",
        f"--pages={folder}/pages.csv",
        f"--ads={folder}/ads.csv",
        f"--out={out}",
    ]


@pytest.fixture(scope="module")
def run(folder):
    assert main([*command(folder, folder / "out"), *PATTERNS, f"--key-file={folder}/key"]) == 0
    return open_run(str(folder / "out"))


def test_each_click_of_a_person_goes_to_the_impression_that_it_answers(run):
    impressions = run.frame("impressions").sort("time")
    assert impressions["page", "ad_id", "clicked"].rows() == [
        ("/golf", "clubs", True),
        ("/golf", "clubs", True),
        ("/putting", "clubs", False),
        ("/putting", "balls", True),
        (None, "balls", False),
    ]
    assert set(impressions["user_id"][:4]) <= set(run.frame("user_pages")["user_id"])


def test_every_ad_request_is_used_or_counted_with_its_reason_and_none_is_a_page_view(run):
    counts = run.manifest["counts"]
    assert counts["dropped_ad_events"] == {
        "crawler": 1,
        "error": 1,
        "robot_behaviour": 2 + 20 + 1_000,
        "double_click": 2,
        "click_without_impression": 1,
    }
    used = counts["clicks"]["impressions"] + counts["clicks"]["clicks"]
    assert counts["dropped"]["ad_event"] == used + sum(counts["dropped_ad_events"].values())
    assert counts["requests"] == counts["pageviews"] + sum(counts["dropped"].values())
    assert set(run.frame("page_stats")["page"]) == {"/golf", "/putting"}


@pytest.mark.slow
def test_a_runs_impressions_serve_a_later_run_only_under_the_same_key(admatch, folder, run, tmp_path):
    later = [*command(folder, tmp_path / "out"), *PATTERNS, "--clicks"]
    assert "another key" in admatch(*later, f"{run.folder}/impressions", expect=2).err
    run.frame("impressions").write_csv(tmp_path / "copy.csv")
    assert "another key" in admatch(*later, tmp_path / "copy.csv", expect=2).err
    admatch(*later, tmp_path / "copy.csv", "--key-file", folder / "key")
    assert open_run(str(tmp_path / "out")).frame("click_counts").equals(run.frame("click_counts"))


@pytest.mark.slow
def test_a_pixels_referrer_gives_the_page_where_no_page_view_has_one(admatch, folder, tmp_path):
    (tmp_path / "access.log").write_text("".join([*visit(1, 0), line(2, 9, "/seen?ad=balls", "https://example.com/")]))
    arguments = [each.replace(f"{folder}/access", f"{tmp_path}/access") for each in command(folder, tmp_path / "out")]
    assert "0 on 2 impressions" in admatch(*arguments, *PATTERNS).out
    assert open_run(str(tmp_path / "out")).frame("impressions").sort("time")["page"].to_list() == ["/golf", None]


def test_patterns_that_fit_no_request_fail_the_run(admatch, folder, tmp_path):
    wrong = "--impression-url", "/pixel/{ad_id}", "--click-url", "/go/{ad_id}"
    assert "fits '/pixel/{ad_id}'" in admatch(*command(folder, tmp_path), *wrong, expect=2).err


@pytest.mark.slow
def test_a_click_pattern_that_fits_nothing_beside_many_impressions_fails_the_run(admatch, folder, tmp_path):
    log = [each for user in range(1, 251) for turn in range(4) for each in visit(user, user + 100 * turn**2)]
    (tmp_path / "access.log").write_text("".join([*log, line(1, 20, "/go/clubs", GOLF, 302)]))
    arguments = [each.replace(f"{folder}/access", f"{tmp_path}/access") for each in command(folder, tmp_path / "out")]
    error = admatch(*arguments, *PATTERNS[:3], "/click/{ad_id}", expect=2).err
    assert "1,000 impressions and not one click" in error
    assert "--click-url '/click/{ad_id}'" in error
    assert not (tmp_path / "out" / "run.json").exists()


@pytest.mark.parametrize(
    ("patterns", "message"),
    [(PATTERNS[:2], "takes both"), ([*PATTERNS[:3], "/go/*"], "--click-url /go/*: mark the ad's id")],
)
def test_a_pattern_that_cannot_work_is_refused_before_any_work(admatch, folder, tmp_path, patterns, message):
    assert message in admatch(*command(folder, tmp_path), *patterns, expect=2).err


@pytest.mark.parametrize(
    ("pattern", "address", "found"),
    [
        ("/t?e=view&ad={ad_id}&p={page}", "/t?p=%2Fa%3Fid%3D1&ad=a+b%26c&x=1&e=view", (1, "a b&c", "/a?id=1")),
        ("/t?e=view&ad={ad_id}&p={page}", "/t?ad=007&e=view", (1, "007", None)),
        ("/t?e=view&ad={ad_id}&p={page}", "/t?ad=007&e=viewable&p=/a", (0, None, None)),
        ("/?ad={ad_id}", "/?load=7", (0, None, None)),
        ("https://example.com/px/*/{ad_id}.gif", "/px/3/caf%C3%A9.gif?r=1", (1, "café", None)),
        ("/px/{ad_id}.gif", "/px/7_gif", (0, None, None)),
        ("/{ad_id}/*", "/click/9/", (2, "9", None)),
    ],
)
def test_a_pattern_finds_the_ad_and_the_page_in_an_address(pattern, address, found):
    path, _, query = address.partition("?")
    settings = ViewSettings(impression_url=pattern, click_url="/click/{ad_id}")
    assert judge_ad_urls(pl.Series([path]), pl.Series([query or None], dtype=pl.String), settings).row(0) == found
