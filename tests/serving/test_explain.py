"""`admatch explain`."""

import math
import re
import subprocess
import sys

import pytest

import matching
from beam_jobs.cli import main

PAGES = """url,title,text,sizes
/golf,Golf \x1b[2Jputters,"How to choose a golf putter, and free golf clubs that suit your swing on the course.",728x90
/soup,Onion soup,"A recipe for onion soup with garlic, to simmer slowly.",
/empty,,,
/members,Members,Golf putters for members.,
/crash,Golf tour bus,"Rescuers searched the wreckage of the golf team's bus, with their golf clubs and putters.",
"""
SAME = "Golf putters and golf clubs"
ADS = f"""ad_id,title,bid,status,start,end,negative_keywords,blocked_categories,size,exclusive_group,advertiser
first,{SAME},9,,,,,,,putters,Ace
rival,{SAME} 2,8,,,,,,,Putters,
sibling,{SAME} 3,7,,,,,,,,Ace
second,{SAME} 4,6,,,,,,,,
third,{SAME} 5,,,,,,,,,
unsung,Golf holidays in the sun,50,,,,,,,,
copy,{SAME},2,,,,,,,,
paused,{SAME},9,paused,,,,,,,
ended,{SAME},9,,,2026-03-07,,,,,
early,{SAME},9,,2026-03-09,,,,,,
wary,{SAME},9,,,,Free Golf;cheap,Sports,300x250,,
yacht,Charter a yacht,1,,,,,,,,
"""


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    folder = tmp_path_factory.mktemp("explain")
    for name, text in {"pages": PAGES, "ads": ADS, "blocklist": "/members"}.items():
        (folder / name).write_text(text)
    files = [f"--{name}={folder / name}" for name in ("pages", "ads", "blocklist")]
    limits = ["--top-k=2", "--candidates=5", "--max-per-advertiser=1", "--date=2026-03-08"]
    assert main(["match", *files, *limits, f"--out={folder / 'out'}"]) == 0
    return folder / "out"


@pytest.mark.parametrize(
    ("ad_id", "said"),
    [
        ("second", "is on the page, in place 2"),
        ("rival", "number 2 by score of 6 candidates, but the exclusive group 'Putters' already has first"),
        ("sibling", "the advertiser 'Ace' already has first on the page (rule max_per_advertiser)"),
        ("third", "number 6 by score of 6 candidates, and the page has 2 places"),
        ("third", "Its bid is blank"),
        ("unsung", "number 7 by relevance of 7 eligible ads, and only the first 5 compete"),
        ("paused", "It is paused (rule paused)"),
        ("ended", "its last day was 7 March 2026"),
        ("early", "its first day is 9 March 2026"),
        ("wary", "on the page: Free Golf (rule negative_keyword)"),
        ("wary", "Sports (rule blocked_category)"),
        ("wary", "it is 300x250, and the page has 728x90"),
        ("yacht", "It is not relevant enough"),
    ],
)
def test_an_ads_rule_or_rank_is_named(admatch, out, ad_id, said):
    assert said in admatch("explain", out, "--page", "https://example.com/golf/?utm_source=x", "--ad", ad_id).out


@pytest.mark.parametrize(
    ("page", "said", "of_an_ad"),
    [
        ("/soup", "No ad reaches --min-relevance: the closest ad, ", "not relevant enough"),
        ("/empty", "too little text", "too little text"),
        ("/members", "on the --blocklist", "on the --blocklist"),
        ("/crash", "Brand safety", "wreckage"),
    ],
)
def test_a_page_with_no_ad_says_why(admatch, out, page, said, of_an_ad):
    assert said in admatch("explain", out, "--page", page).out
    assert of_an_ad in admatch("explain", out, "--page", page, "--ad=first").out


def test_each_scores_terms_multiply_to_the_assignments_score(admatch, sample_out):
    assignments = matching.load_run(sample_out).table("assignments")
    for page in ("/sports/choosing-a-putter", "/movies/film-noir-where-to-start"):
        printed, rows = admatch("explain", sample_out, "--page", page).out, assignments[assignments.page == page]
        for row, terms in zip(rows.itertuples(), re.findall(r"Score .* = (.*)", printed), strict=True):
            factors = map(float, re.findall(r"[\d.]+", terms.replace("/ 1000", "0.001")))
            assert math.prod(factors) == pytest.approx(row.score, rel=0.002)
            assert f"{row.rank}. {row.ad_id}" in printed
            assert row.shared_words in printed
        assert "the rate from: this ad" in printed


def test_the_segments_of_a_page_and_their_ads_are_shown(admatch, sample_out):
    assert re.search(
        r'Sports, \d+ users: .*golf-lessons "Fix your golf slice for good" \(by interest\)',
        admatch("explain", sample_out, "--page=/").out,
    )
    of_one_ad = admatch("explain", sample_out, "--page=/", "--ad=golf-lessons").out
    assert re.findall(r"Segment \d+ +(\w+)", of_one_ad) == ["Sports"]


@pytest.mark.parametrize(
    ("options", "suggested"),
    [
        (["--page=/sports/chosing-puter"], "Is it '/sports/choosing-a-putter'"),
        (["--page=Putter"], "Is it '/sports/choosing-a-putter'"),
        (["--page=/", "--ad=Golf-lesson"], "Is it 'golf-lessons'"),
        (["--page=/qqqq"], "Name one like '/'"),
        (["--page=/news/published-today"], "`admatch update`"),
        (["--page=/", "--ad="], "no such ad"),
    ],
)
def test_an_unknown_page_or_ad_gets_a_suggestion(admatch, sample_out, options, suggested):
    assert suggested in admatch("explain", sample_out, *options, expect=2).err


def test_it_imports_no_beam_and_prints_no_control_character(out):
    program = f"""
import sys
from beam_jobs.cli import main
assert main(["explain", {str(out)!r}, "--page=/golf", "--ad=yacht"]) == 0
assert "apache_beam" not in sys.modules
"""
    printed = subprocess.run([sys.executable, "-c", program], check=True, capture_output=True, text=True).stdout
    assert "putters" in printed
    assert "\x1b" not in printed


def test_a_page_is_found_by_its_title(admatch, out):
    assert admatch("explain", out, "--page", "onion SOUP!").out == admatch("explain", out, "--page=/soup").out


def test_the_closest_ad_has_its_title_and_the_keyword_that_bars_it(admatch, tmp_path):
    (tmp_path / "pages").write_text("url,title\n/a,Free golf putters\n/b,Free golf putters\n/c,Golf putters\n")
    (tmp_path / "ads").write_text("ad_id,title,negative_keywords\n22,Golf putters,cheap;free\n")
    admatch("match", "--pages", tmp_path / "pages", "--ads", tmp_path / "ads", "--out", tmp_path / "out")
    assert re.search(r'22 "Golf putters".* on the page: free ', admatch("explain", tmp_path / "out", "--page=/a").out)
    assert re.search(
        r"Relevance +([\d.]+),.*\n +Score +\1, which is its relevance",
        admatch("explain", tmp_path / "out", "--page=/c").out,
    )
    assert "2 pages have this title" in admatch("explain", tmp_path / "out", "--page=Free golf putters", expect=2).err


def test_only_a_visited_page_with_no_text_is_told_of_allow_unread(admatch, out, tmp_path):
    line = '10.0.0.{} - - [08/Mar/2026:10:00:00 +0000] "GET /7 HTTP/1.1" 200 5 "-" "Mozilla/5.0 Firefox/140.0"\n'
    (tmp_path / "log").write_text("".join(map(line.format, range(6))))
    admatch("run", "--logs", tmp_path / "log", "--ads", out.parent / "ads", "--out", tmp_path / "out")
    assert "--allow unread" in admatch("explain", tmp_path / "out", "--page=/7").out
    assert "--allow unread" not in admatch("explain", out, "--page=/empty").out
