"""Results in the report and on an advertiser's page, against figures that can be worked out on paper."""

import json
import re
from dataclasses import replace
from datetime import date, timedelta

import polars as pl
import pytest

from matching.delivery.holdout import Lift
from matching.delivery.results import PAGE_RESULTS, RESULTS
from matching.report.document import report_html
from tests.report.reports import MARKUP, lookup_of, rows_of, text_of, with_suffix, with_tables

LAST = date(2026, 3, 7)


def counted(ad_id, days_ago, impressions, clicks, cpc, covered=1.0):
    return [
        (LAST - timedelta(ago), ad_id, impressions, clicks, cpc and clicks * cpc, cpc, "cpc", covered)
        for ago in days_ago
    ]


def as_results(*rows):
    return pl.DataFrame([row for some in rows for row in some], RESULTS, orient="row")


def published(run):
    """So that the command line opens it."""
    with open(f"{run.folder}/run.json", "w") as manifest:
        json.dump(run.manifest | {"folder": run.folder.rpartition("/")[2]}, manifest)
    return run.folder


@pytest.fixture(scope="module")
def run(sample_run, tmp_path_factory):
    results = as_results(
        counted("golf-lessons", range(7), 1000, 20, 0.5),
        counted("golf-lessons", range(7, 14), 800, 8, 0.5),
        counted("fly-rods", range(7), 100, 1, None),
        counted("withdrawn", range(7, 14), 200, 2, 7.77),
    )
    seen = [
        ("golf-lessons", page) for page in ("/sports/choosing-a-putter", "/orders/zelda", "/sports/killer-backhand")
    ]
    rows = [(LAST, *pair, 300, 6) for pair in [*seen, ("fly-rods", "/movies")]]
    is_rods, is_hidden = pl.col("ad_id") == "fly-rods", pl.col("page") == "/sports/killer-backhand"
    flight = {"start": date(2026, 3, 1), "end": date(2026, 3, 10), "delivered": 700}
    campaigns = sample_run.frame("campaigns").with_columns(
        **{name: pl.when(is_rods).then(value).otherwise(name) for name, value in flight.items()}
    )
    return with_tables(
        sample_run,
        tmp_path_factory.mktemp("results") / "run",
        results=results,
        campaigns=campaigns,
        page_results=pl.DataFrame(rows, PAGE_RESULTS, orient="row"),
        pages=sample_run.frame("pages").with_columns(restricted=is_hidden, url=pl.when(~is_hidden).then("url")),
    )


@pytest.fixture(scope="module")
def report(run):
    return report_html(run, None)


def test_each_campaign_is_set_against_the_week_before(report):
    golf, rods, withdrawn = rows_of(report, "campaigns")
    assert golf[1:] == ["No goal or cap", "7,000 +25%", "140 +150%", "2.00% +100%", "70.00 +150%", "10.00 +100%"]
    assert rods[2:] == ["700", "7", "1.00%", "–", "–"]
    assert "700 of 5,000 delivered, 20% of an even pace" in rods[1]  # 7 of 10 days would be 3,500
    assert withdrawn[0] == "withdrawn No longer in the ads file"
    assert withdrawn[2] == "0 −100%"


def test_an_ad_with_no_bid_does_not_lower_the_ecpm(report):
    assert re.search(r"Impressions \+10%7,700 .*eCPM −\d+%10\.00", text_of(report, "latest-period"))


def test_the_site_and_each_ad_have_their_days(report):
    days = rows_of(report, "days")
    assert (len(days), days[0]) == (14, ["Sat 7 March 2026", "", "1,100", "21", "1.91%", "10.00", "10.00"])
    lookup = lookup_of(report)
    (own,) = (view[-1] for view in lookup["views"] if lookup["ads"][view[0]][0] == "golf-lessons")
    assert [lookup["texts"][own[-1][0]], *own[-1][1:]] == ["22 February 2026", "800", "8", "1.00%", "4.00", "5.00"]


def test_a_missed_night_or_a_morning_is_no_fall(sample_run, tmp_path):
    steady = (
        counted("golf-lessons", [1, 2, 5, *range(7, 14)], 1000, 10, 1),
        counted("golf-lessons", [0], 100, 1, 1, 0.25),
    )
    report = report_html(with_tables(sample_run, tmp_path / "run", results=as_results(*steady)), None)
    assert rows_of(report, "campaigns")[0][2:4] == ["3,100 0%", "31 0%"]
    assert rows_of(report, "days")[0][0].endswith("Part of the day")


def test_with_nothing_counted_it_says_how_to_count(sample_run):
    assert "Show the ads with admatch’s snippet" in text_of(sample_run.read("report.html"), "results")


@pytest.mark.parametrize(
    ("lift", "said"),
    [
        (Lift(9000, 90, 4000, 25, 0.6, 0.03, 1.49), "+60% (95% interval +3% to +149%). Matching is clearly better"),
        (Lift(9000, 70, 4000, 25, 0.24, -0.21, 0.96), "+24% (95% interval −21% to +96%). That may be chance"),
        (Lift(900, 9, 0, 0, impressions_needed=12_000), "About 12,000 more impressions are needed"),
    ],
)
def test_the_lift_has_its_interval_or_the_impressions_that_it_needs(sample_run, lift, said):
    findings = sample_run.manifest["findings"] | {"holdout": lift._asdict()}
    report = report_html(replace(sample_run, manifest=sample_run.manifest | {"findings": findings}), None)
    assert said in text_of(report, "lift")


def test_an_advertiser_sees_their_own_campaigns_and_nothing_else(admatch, run, tmp_path):
    out = tmp_path / "golf.html"
    admatch("export", published(run), "--format=advertiser", "--advertiser", " straightaway  GOLF", "--out", out)
    page = out.read_bytes()
    assert [row[2:] for row in rows_of(page, "campaigns")] == [["12,600", "196", "1.56%", "98.00", "7.78"]]
    assert text_of(page, "latest-period").startswith("Impressions +25%7,000")
    assert [(row[0].split()[-1], *row[1:]) for row in rows_of(page, "ran-on")] == [
        ("/sports/choosing-a-putter", "300", "6", "2.00%")
    ]
    placed = set(run.frame("allocations").filter(ad_id="golf-lessons")["page"]) - {"/sports/killer-backhand"}
    assert {row[0].split()[-1] for row in rows_of(page, "placed")} == placed
    others = run.frame("ads").filter(pl.col("ad_id") != "golf-lessons")
    for secret in [*others["ad_id"], *others["title"], *others["advertiser"].drop_nulls(), "zelda", "backhand", "7.77"]:
        assert secret not in page.decode()


def test_markup_in_an_advertisers_page_stays_text(admatch, opened, run, tmp_path):
    folder = published(with_suffix(run, tmp_path / "run", MARKUP))
    admatch("export", folder, "--advertiser", "Straightaway Golf" + MARKUP, "--out", tmp_path / "golf.html")
    page = opened((tmp_path / "golf.html").read_bytes(), width=390)
    assert page.locator("script, img, #planted").count() == 0
    assert MARKUP in page.title()
    assert page.evaluate("document.documentElement.scrollWidth") == 390


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (
            ["--advertiser=Straightaway Glof", "--out=a.html"],
            "no ad of this run has that advertiser. Is it 'Straightaway Golf'?",
        ),
        (["--out=a.html"], "Name which with --advertiser."),
        (["--advertiser=Straightaway Golf", "--out=a.csv"], "The format csv holds every advertiser's ads."),
    ],
)
def test_no_file_is_written_for_the_wrong_advertiser(admatch, run, tmp_path, monkeypatch, options, message):
    monkeypatch.chdir(tmp_path)
    assert message in " ".join(admatch("export", published(run), *options, expect=2).err.split())
    assert not list(tmp_path.iterdir())
