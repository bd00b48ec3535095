"""Pages with opaque addresses, in a run with logs and few texts."""

from datetime import date

import pytest
from polars.testing import assert_frame_equal

import matching
from beam_jobs.cli import main
from beam_jobs.transforms import pages as page_steps
from matching.ranking.stored import classify_again, load_ranker
from matching.storage.runs import open_run

GOLF = ["/golf-putter-and-swing-tips", "/golf-course-bunker-shots"]
STARS = ["/telescope-for-planets-galaxies", "/astronomy-saturn-nebula"]
FOOD = ["/onion-soup-recipe-cooking", "/baking-sourdough-bread-recipe"]
ILLNESS = ["/diabetes-insulin-symptoms", "/chemotherapy-cancer-tumor"]
GRIM = "/golf-club-murder-gunman-homicide"
VISITS = [
    (8, [GOLF[0], "/p/101", GOLF[1]]),
    (8, [STARS[0], "/p/102", STARS[1]]),
    (8, [ILLNESS[0], "/p/103", ILLNESS[1]]),
    (8, [GOLF[0], "/p/104", GRIM]),
    (8, [GOLF[0], "/p/105", ILLNESS[0]]),
    (8, [GOLF[0], "/p/blocked/106", GOLF[1]]),
    (8, ["/members/golf-putter-lessons", "/p/107"]),
    (3, [GOLF[0], "/p/108", GOLF[1]]),
    (8, [GOLF[0], "/diabetes", GOLF[1]]),
    *((8, [topic[0], "/", topic[1]]) for topic in (GOLF, STARS, FOOD)),
    (8, ["/mortgage-loan-interest-rates", "/", "/horror-movie-film-trailer"]),
]
ADS = """ad_id,title,negative_keywords
putters,Golf putters and clubs for your swing,
shy,Golf lessons for your swing on the course,bunker
scopes,A telescope for planets and galaxies,
meters,Insulin and glucose meters for diabetes,
"""


def run_on(folder, out, options=("--allow=unread",)):
    files = [f"--{name}={folder / name}" for name in ("logs", "ads", "blocklist")]
    assert main(["run", *files, *options, "--date=2026-03-08", f"--out={folder / out}"]) == 0
    return open_run(str(folder / out))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("opaque")
    readers = [pages for count, pages in VISITS for _ in range(count)]
    lines = [
        f'192.0.2.{user} - - [01/Mar/2026:10:{step:02}:00 +0000] "GET {page} HTTP/1.1" 200 900\n'
        for user, pages in enumerate(readers, 1)
        for step, page in enumerate(pages)
    ]
    (folder / "logs").write_text("".join(lines))
    (folder / "ads").write_text(ADS)
    (folder / "blocklist").write_text("/members\n/p/blocked\n")
    run_on(folder, "out")
    return folder


@pytest.fixture(scope="module")
def run(folder):
    return open_run(str(folder / "out"))


def ads_on(run, page):
    return run.frame("assignments").filter(page=page)["ad_id"].to_list()


def lenders_of(run, page):
    return run.frame("pages").filter(page=page).row(0, named=True)["context_pages"]


def test_an_opaque_page_gets_the_ads_of_the_pages_read_with_it(run):
    assert sorted(lenders_of(run, "/p/101")) == sorted(GOLF)
    assert ads_on(run, "/p/102") == ["scopes"]
    assert "putters" in ads_on(run, "/p/101")


def test_by_default_only_a_page_that_brand_safety_has_read_borrows(folder):
    (folder / "pages.csv").write_text("url,title\n/p/102,Part 102\n")
    run = run_on(folder, "default", [f"--pages={folder / 'pages.csv'}"])
    assert (lenders_of(run, "/p/101"), ads_on(run, "/p/101")) == (None, [])
    assert ads_on(run, "/p/102") == ["scopes"]


def test_a_negative_keyword_in_the_borrowed_words_counts(run):
    assert "shy" in ads_on(run, GOLF[0])
    assert "shy" not in ads_on(run, "/p/101")


@pytest.mark.parametrize(
    "page",
    [
        pytest.param("/p/103", id="read with sensitive pages"),
        pytest.param("/p/105", id="read with a sensitive page and another"),
        pytest.param("/p/104", id="read with an unsafe page"),
        pytest.param("/p/107", id="read with a blocked page"),
        pytest.param("/p/108", id="read by few"),
        pytest.param("/", id="read with everything"),
    ],
)
def test_some_pages_borrow_nothing_and_get_no_ad(run, page):
    assert (lenders_of(run, page), ads_on(run, page)) == (None, [])


def test_a_sensitive_page_keeps_to_its_own_words_and_a_blocked_one_stays_blocked(run):
    assert (lenders_of(run, "/diabetes"), ads_on(run, "/diabetes")) == (None, ["meters"])
    assert ads_on(run, "/p/blocked/106") == []


def test_explain_says_that_context_was_borrowed(admatch, folder):
    assert f"borrows from pages read with it: {STARS[1]}" in admatch("explain", folder / "out", "--page=/p/102").out


def test_the_stored_ranker_and_the_lookup_know_the_context(folder, run):
    ranker = load_ranker(run)
    again = ranker.rank(classify_again(ranker.model, run.frame("pages")))
    assert_frame_equal(again.assignments, run.frame("assignments"))
    lookup = matching.load_run(folder / "out")
    assert [ad.ad_id for ad in lookup.recommend("/p/102", day=date(2026, 3, 8))] == ["scopes"]
    assert lookup.recommend("/p/102", text="Golf putters and clubs")[0].ad_id == "putters"


def test_any_sharding_of_the_pages_gives_the_same_tables(folder, run, monkeypatch):
    monkeypatch.setattr(page_steps, "LOG_BYTES_PER_SHARD", 4_000)
    sharded = run_on(folder, "sharded")
    assert len(list(sharded.parts("pages"))) > 3
    assert run.frame("segment_assignments").height
    for table in ("pages", "assignments", "segment_interests", "segment_assignments"):
        assert_frame_equal(sharded.frame(table), run.frame(table), check_row_order=False, check_exact=True)
