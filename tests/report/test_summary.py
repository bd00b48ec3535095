"""What a run, its report and its exports tell a user whose files are not quite right."""

import io
import json
import re
from contextlib import redirect_stdout
from types import SimpleNamespace

import polars as pl
import pytest

from beam_jobs.cli import main
from matching.content.taxonomy import builtin_taxonomy
from matching.report.summary import summary_lines
from tests.report.reports import main_job, rows_of

PAGES = """url,category,text
/cake,Baking,"A chocolate cake recipe: whisk the eggs and sugar, fold in flour, bake in the oven and add frosting."
/cookies,Baking,"Bake these cookies and brownies for dessert, with butter, sugar, flour and chocolate chips."
/golf,Fairway,"How to choose a golf putter, and golf clubs that suit your swing on the course."
/members/stars,,"A telescope shows the rings of Saturn, the moons of Jupiter and distant galaxies."
"""
ADS = """ad_id,title,bid,Negative KWs,Stop date,Owner
best,Golf putters and golf clubs,9,,,Sales
second,Golf clubs and putters for your swing,1,,,
fussy,Golf putters and clubs on sale,1,swing,,
expired,Golf putters and golf clubs,99,,2026-01-01,
scope,Telescopes to see Saturn and galaxies,1,,,
lorry,Forklift leasing for warehouses,1,,,
"""


def printed_by(arguments):
    with redirect_stdout(io.StringIO()) as printed:
        assert main(arguments) == 0
    return printed.getvalue()


@pytest.fixture(scope="module")
def blog(tmp_path_factory):
    folder = tmp_path_factory.mktemp("blog")
    files = {"pages": PAGES, "ads": ADS, "blocklist": "/MEMBERS\n/gol\n*stars, /members/*/old\n"}
    for name, text in files.items():
        (folder / f"{name}.csv").write_text(text)
    given = [f"--{name}={folder / name}.csv" for name in files]
    first = printed_by(["classify", given[0], f"--out={folder}/out"])
    options = ["--top-k=1", "--date=2026-03-08", f"--out={folder}/out"]
    return folder / "out", printed_by(["match", *given, *options]), first


def test_blocklist_entries_that_match_nothing_are_counted(blog):
    assert "Blocklist entries that match no page: 2 of 4, such as '/gol'." in blog[1]


def test_only_the_columns_that_nothing_reads_are_named(blog):
    assert "These columns of the ads are ignored: 'Owner'." in blog[1]
    assert "5 of 6 run on 2026-03-08; 1 ended" in blog[1]


def test_replacing_another_commands_run_is_noted(blog):
    assert "This `admatch match` replaces a run of `admatch classify`" in blog[1]
    assert "replaces" not in blog[2]


def test_tables_are_named_only_when_they_are_few(blog):
    assert re.search(r"Tables +\d+ in .*/out/runs/", blog[1])
    assert re.search(r"Tables .*page_categories.* in .*/out/runs/", blog[2])


def test_the_report_gives_each_idle_ad_its_true_cause(blog):
    rows = rows_of((blog[0] / "report.html").read_bytes(), "idle-ads")
    causes = {ad.split()[-1]: cause for ad, cause in rows}
    assert causes.keys() == {"second", "fussy", "scope", "lorry"}
    assert causes["second"].startswith("It gets no views on the one page that it competes for. Its main rival is best")
    assert re.search(r"Bid \d+\.\d\d a click to win a page", causes["second"])
    assert causes["fussy"].startswith("On 1 page that it suits, it has a negative keyword that is on the page. Ask")
    assert causes["scope"].startswith("On 1 page that it suits, it may not go on a page of the blocklist. Take")
    assert causes["lorry"].startswith("No page is relevant to it.")
    assert "4 running ads with no views: fussy, lorry, scope and 1 more" in blog[1]


def test_prebid_has_iab_ids_for_pages_under_the_sites_own_names(admatch, blog, tmp_path):
    printed = admatch("export", blog[0], "--format=prebid", "--out", tmp_path / "prebid.json").out
    paths = dict(zip(builtin_taxonomy().ids, builtin_taxonomy().paths, strict=True))
    stated = {
        page: [paths[category["id"]] for category in entry["ortb2"]["site"]["content"]["data"][0]["segment"]]
        for page, entry in json.loads((tmp_path / "prebid.json").read_text()).items()
    }
    baking = ["Food & Drink", "Food & Drink > Desserts and Baking"]
    assert stated == {"/cake": baking, "/cookies": baking, "/golf": ["Sports", "Sports > Golf"]}
    assert "Wrote 3 of 4 pages: 6 category ids\nLeft out 1 of them: 1 on the blocklist" in printed


@pytest.mark.parametrize(
    ("name", "file", "pages"),
    [
        ("csv", "a.csv", 1),
        ("jsonl", "a.jsonl", 1),
        ("xlsx", "a.xlsx", 1),
        ("sqlite", "a.db", 1),
        ("gam", "a.csv", 3),
        ("json", "cdn", 3),
    ],
)
def test_every_export_says_what_it_wrote_and_left_out(admatch, blog, tmp_path, name, file, pages):
    printed = admatch("export", blog[0], "--format", name, "--out", tmp_path / file).out
    assert re.search(rf"Wrote {pages} of 4 pages: \d+ .*\nLeft out {4 - pages} of them: .*1 on the blocklist", printed)


def test_the_summary_tells_the_fallback_ad_apart_as_the_report_does(admatch, tmp_path):
    printed = admatch(*main_job(tmp_path, fallback_ad="forklifts")).out
    share = re.search(r"pages show ads, on (\d+%) of page views\. House ads are alone on \d+ more", printed)
    report = " ".join(
        re.sub(r"(?s)<(style|script).*?</\1>|<[^>]+>", " ", (tmp_path / "report.html").read_text()).split()
    )
    assert f"{share[1]} of page views get a paying ad" in report
    rows = rows_of((tmp_path / "report.html").read_bytes(), "unpaid-pages")
    why = {page.split()[-1]: cause for page, cause, _ in rows}["/"]
    assert re.match(r"No ad is relevant enough The closest ad, “.+”, has a relevance of [\d.]+ House ads fill ", why)
    assert "to win a further page" not in admatch("explain", tmp_path, "--ad=forklifts").out
    assert re.search(r"fly-rods falls [\d,]+ short of [\d,]+ impressions in \d+ days", printed)


def test_a_log_with_no_page_view_gets_no_unrelated_advice(admatch, tmp_path):
    line = '192.0.2.1 - - [01/Mar/2026:10:00:00 +0000] "GET / HTTP/1.1" 200 5 "-" "Googlebot/2.1"\n'
    (tmp_path / "bots.log").write_text(line)
    message = admatch(*main_job(tmp_path / "out", logs=tmp_path / "bots.log"), expect=2).err
    assert message.strip().endswith("1 by crawlers. Check the logs, and any --include, --exclude, --since and --until.")


def test_one_page_and_many_segments_read_as_sentences():
    manifest = {
        "counts": {"segments": 7, "pages": 1, "pages_with_text": 1},
        "findings": {"segments": {"previous_run": "a", "appeared": [], "ended": []}},
        **{"inputs": {}, "notes": [], "folder": "runs/b", "copies": [], "tables": {}},
    }
    segments = pl.DataFrame({"label": list("ABCDEFG"), "users": 1})
    lines = dict(summary_lines(SimpleNamespace(manifest=manifest, folder="out/runs/b", frame=lambda _: segments)))
    assert lines["Pages"] == "1, of which 1 has a text"
    assert "E (1 user); and 2 more. Since" in lines["Segments"]
