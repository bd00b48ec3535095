"""Pages that the run never saw, beside those that it saw and may not name."""

import re

import pytest

from beam_jobs.cli import main
from tests.browser import browser_with
from tests.exports.written import contents

GOLF = "Curing a slice off the tee: turn both hands on the grip and swing the golf driver out to the right."
MURDER = "A guard was shot dead as armed men robbed a bank. Police charged two suspects with his murder."
KNOWN = {
    "/golf/fixing-a-slice": GOLF,
    "/news/guard-killed": MURDER,
    "/golf/our-lawsuit": GOLF,
    **{f"/obituaries/person-{number}": GOLF for number in range(40)},
}
ADS = """ad_id,title,priority,accepts,target_pages,negative_keywords,max_impressions
golf,Golf lessons for your swing and driver,,,,,
wary,Our newsletter,house,,,,
house,Our podcast,house,unread,,,
cups,Cup final tickets,,unread,/football/*,,
fussy,Running shoes,,unread,*,injury,
capped,Limited offer,,unread,*,,100
"""


def export_of(folder, ads):
    (folder / "pages.csv").write_text("url,text\n" + "".join(f'{page},"{text}"\n' for page, text in KNOWN.items()))
    (folder / "ads.csv").write_text(ads)
    (folder / "blocklist.txt").write_text("/obituaries/*\n/golf/our-lawsuit\n*paid-post*\n/*/drafts\n")
    (folder / "overrides.csv").write_text("url,action,value\n/football/rumours/*,ban,cups\n/inquests/*,unsafe,\n")
    inputs = [f"--{file.stem}={file}" for file in folder.iterdir()]
    assert main(["match", *inputs, "--unsafe-words=food recall", f"--out={folder}/out"]) == 0
    assert main(["export", f"{folder}/out", "--format=json", f"--out={folder}/cdn"]) == 0
    return folder / "cdn"


@pytest.fixture(scope="module")
def cdn(tmp_path_factory):
    return export_of(tmp_path_factory.mktemp("unread"), ADS)


@pytest.fixture(scope="module")
def ads_on(cdn):
    with browser_with(cdn / "admatch.js") as evaluate:
        call = "Promise.all(%s.map(async (url) => (await admatch.page({url})).pick()?.ad_id ?? null))"
        yield lambda *pages: evaluate(call, pages)


def usual(ads_on, pattern):
    """What most such pages get, since a few share a withheld page's mark."""
    found = ads_on(*(pattern.format(number) for number in range(9)))
    return max(found, key=found.count)


@pytest.mark.parametrize(
    ("pattern", "ad"),
    [
        ("/golf/new-story-{}", "house"),
        ("/football/final-{}", "cups"),
        ("/footballers/{}", "house"),
        ("/football/rumours/{}", "house"),
        ("/obituaries-of-words/{}", "house"),
    ],
)
def test_a_new_page_gets_only_an_ad_that_accepts_unread_and_needs_no_text(ads_on, pattern, ad):
    assert usual(ads_on, pattern) == ad


def test_no_withheld_page_passes_for_a_new_one_in_any_spelling(ads_on):
    pages = [*list(KNOWN)[1:], "/News/Guard-Killed.html", "/news/guard-killed/2", "/amp/news/guard-killed?x=1"]

    assert set(ads_on(*pages)) == {None}


@pytest.mark.parametrize(
    "pattern",
    """/obituaries/new-{} /Inquests/{} /a/my-paid-post-{} /golf/drafts/{} /big-food-recall-{} /account/{}
    /contact?x={}""".split(),
)
def test_the_publishers_patterns_and_private_addresses_hold_on_new_pages(ads_on, pattern):
    assert set(ads_on(*(pattern.format(number) for number in range(9)))) == {None}


def test_the_files_name_nothing_withheld_and_a_guesser_mostly_finds_pages_that_do_not_exist(cdn, ads_on):
    assert not re.search(b"guard|lawsuit|obituar|paid-post|inquest|rumour|recall", b"".join(contents(cdn).values()))
    assert 1 / 80 < ads_on(*(f"/receipts/{number}" for number in range(2000))).count(None) / 2000 < 1 / 25


def test_where_no_ad_accepts_unread_nothing_at_all_is_said_of_withheld_pages(tmp_path):
    files = contents(export_of(tmp_path, ADS.replace("unread", "")))

    assert b"unread" not in files["index.json"]
    assert len([name for name in files if name.startswith("data")]) == 1
