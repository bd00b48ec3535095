"""What the report says, against figures worked out from the run's tables and the input files."""

import re
import shutil
from collections import Counter
from itertools import pairwise
from pathlib import Path

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.report import enlarged
from matching.report.coverage import unsold_topics
from matching.report.document import report_html
from matching.report.site import ReportedSite
from matching.serving.wording import share
from matching.storage.runs import open_run
from tests.report.reports import SAMPLE, main_job, parsed, rows_of, text_of, with_suffix, with_tables


@pytest.fixture
def report(sample_run):
    return sample_run.read("report.html")


def whole(cell):
    return int(cell.replace(",", ""))


def first_ads(run):
    return dict(run.frame("assignments").filter(rank=1).select("page", "ad_id").rows())


def test_it_leads_with_the_share_of_views_that_have_a_relevant_ad(sample_run, report):
    views, filled = sample_run.frame("pageviews").filter(inferred=False)["page"], sample_run.frame("allocations")
    covered = round(views.to_frame().join(filled.filter(pl.col("served_as") != "house"), on="page")["share"].sum())
    lead = f"{covered / len(views):.0%} of page views have a relevant ad {covered:,} of {len(views):,} page views"
    assert text_of(report, "actions").startswith(lead)


def test_pages_without_ads_come_busiest_first_with_the_reason_in_words(sample_run, report):
    rows = rows_of(report, "bare-pages")
    expected = sample_run.frame("unassigned").join(sample_run.frame("page_stats"), on="page").sort(-pl.col("views"))
    assert [(page.split()[-1], whole(views)) for page, _, views in rows] == expected.select("page", "views").rows()
    why = {page.split()[-1]: reason for page, reason, _ in rows}
    assert why["/news/guard-killed-in-bank-robbery"].startswith("Kept clear for brand safety About crime")
    assert why["/science/how-songbirds-navigate"].endswith("The closest ad, binoculars, is paused")


def test_topics_to_sell_leave_out_the_home_page_and_unsafe_pages(report):
    topics = " ".join(row[0] for row in rows_of(report, "topics"))
    assert "Birdwatching" in topics
    assert not re.search("Example Journal|earthquake|robbery", topics)


def test_a_topic_counts_the_ads_on_its_pages_though_their_own_topic_has_another_name(sample_run, tmp_path):
    pages = sample_run.frame("pages").with_columns(category=pl.lit("Our own"))
    (topic,) = unsold_topics(ReportedSite.of(with_tables(sample_run, tmp_path / "run", pages=pages))).rows
    placed = sample_run.frame("assignments").filter(~pl.col("fallback"), pl.col("page") != "/")
    assert topic["ads"] == placed["ad_id"].n_unique() > 0


def test_an_ad_that_matched_nothing_is_told_from_one_that_is_not_running(report):
    idle = " ".join(row[0] for row in rows_of(report, "idle-ads"))
    assert "forklifts" in idle
    assert not re.search("binoculars|golf-lessons", idle)
    assert "binoculars is paused" in text_of(report, "actions")


def test_the_goal_at_risk_comes_first_with_its_shortfall(sample_run, report):
    planned = round(sample_run.frame("allocations").filter(ad_id="fly-rods")["impressions"].sum())
    (ad, forecast, _), *others = rows_of(report, "goals")
    assert "fly-rods" in ad
    assert forecast.startswith(f"At risk: {5000 - planned:,} short")
    assert [row[2] for row in others] == ["100%"] * 5


def test_every_assignment_stands_under_its_page_in_rank_order(sample_run, report):
    listed = [
        (group.xpath("tr/th/small/bdi")[0].text, rank, row.find("td/small").text.split()[0], float(row[2].text))
        for group in parsed(report).xpath("//table[@id='pages']/tbody[not(@class)]")
        for rank, row in enumerate(group[1:], 1)
    ]
    expected = sample_run.frame("assignments").select("page", "rank", "ad_id", "relevance").rows()
    assert sorted(listed) == sorted((*key, round(relevance, 2)) for *key, relevance in expected)


def test_the_funnel_accounts_for_every_request(report):
    _, requests, views = (whole(row[2]) for row in rows_of(report, "From log lines to page views"))
    assert requests == views + sum(whole(row[2]) for row in rows_of(report, "Requests set aside"))


def test_sessions_are_counted_by_length_and_by_time(sample_run, report):
    sessions = sample_run.frame("sessions")
    lengths = {row[0]: whole(row[2]) for row in rows_of(report, "Sessions by length")}
    assert lengths["6–10 page views"] == sessions["views"].is_between(6, 10).sum()
    assert sum(lengths.values()) == sessions.height
    assert rows_of(report, "week")[2][::4] == ["Wed", str(sessions.filter(weekday="Wed", daypart="evening").height)]
    assert b"from 1 March 2026 to 7 March 2026" in report


def test_a_log_with_no_month_is_given_no_dates(sample_run, tmp_path):
    sessions = sample_run.frame("sessions").with_columns(weekday=pl.lit(None, pl.String))
    report = report_html(with_tables(sample_run, tmp_path / "run", sessions=sessions), None)
    ((label, *counts),) = rows_of(report, "week")
    assert (label, sum(map(whole, counts))) == ("Undated", sessions.height)
    assert b"7 March 2026" not in report


def test_common_paths_are_the_most_frequent_moves_however_the_table_is_split(sample_run, report, tmp_path):
    visits = sample_run.frame("pageviews").sort("step").group_by("session_id").agg(pl.struct("page", "inferred"))
    steps = (step for visit in visits["page"].to_list() for step in pairwise(visit))
    moves = Counter((a["page"], b["page"]) for a, b in steps if a["page"] != b["page"] and not b["inferred"])
    assert [whole(row[1]) for row in rows_of(report, "moves")] == [count for _, count in moves.most_common(8)]

    shuffled = sample_run.frame("transitions").sample(fraction=1, shuffle=True, seed=0)
    split = with_tables(sample_run, tmp_path / "split", transitions=shuffled.clear())
    for number, part in enumerate(shuffled.iter_slices(300), 1):
        part.write_parquet(f"{split.folder}/transitions/part-{number}.parquet")
        split.manifest["parts"]["transitions"] += 1
    assert report_html(split, None) == report


def test_a_segment_shows_its_ads_for_anywhere(sample_run, tmp_path):
    rows = [(1, None, 2, "forklifts", 0.1), (1, None, 1, "bridal-gowns", 0.2), (1, "/", 1, "dog-grooming", 0.9)]
    table = pl.DataFrame(rows, ["segment", "page", "rank", "ad_id", "score"], orient="row")
    report = report_html(with_tables(sample_run, tmp_path / "run", segment_assignments=table), None)
    assert parsed(report).xpath("//article//ol/li/bdi/text()") == [
        "Bridal gowns and bridesmaid dresses",
        "Forklift rental by the week",
    ]


def test_click_rate_coverage_counts_assignments_by_source(sample_run, report):
    sources = {row[0]: whole(row[2]) for row in rows_of(report, "Assignments by the source of their rate")}
    assert sources["This ad on this page"] == sample_run.frame("assignments").filter(ctr_source="page").height


def test_a_second_run_says_what_changed_and_the_summary_names_the_report_first(admatch, tmp_path):
    added = "/sports/choosing-a-putter"
    pages = pl.read_csv(SAMPLE / "pages.csv", infer_schema=False)
    pages.filter(~pl.col("url").str.contains(added)).write_csv(tmp_path / "pages.csv")
    admatch(*main_job(tmp_path / "out", logs=None, pages=tmp_path / "pages.csv"))
    before = open_run(str(tmp_path / "out"))
    ads = pl.read_csv(SAMPLE / "ads.csv", infer_schema=False).filter(pl.col("ad_id") != "telescopes")
    ads.with_columns(pl.col("status").replace("paused", "active")).write_csv(tmp_path / "ads.csv")
    printed = admatch(*main_job(tmp_path / "out", logs=None, ads=tmp_path / "ads.csv")).out
    report = Path(re.search(r"Open +(.*)", printed)[1]).read_bytes()

    old, new = first_ads(before), first_ads(open_run(str(tmp_path / "out")))
    changed = {page for page in old | new if old.get(page) != new.get(page)} - {added}
    assert "/science/how-songbirds-navigate" in changed
    said = text_of(report, "changes")
    for kind, label, expected in [
        ("lost", "lost all ads", changed - new.keys()),
        ("swapped", "a new first ad", changed & old.keys() & new.keys()),
        ("gained", "gained ads", changed - old.keys()),
    ]:
        assert f"{label}{len(expected)} " in said
        rows = rows_of(report, f"{kind}-pages") if f"{kind}-pages".encode() in report else []
        assert {row[0].split()[-1] for row in rows} == expected
    assert "New in the inputs: 1 page, 1 with ads." in said
    titles = dict(before.frame("ads", ["ad_id", "title"]).rows())
    assert f"Newly running: {titles['binoculars']} (binoculars)." in said
    assert f"No longer running: {titles['telescopes']} (telescopes)." in said
    shown = open_run(str(tmp_path / "out")).frame("allocations")["page"].n_unique()
    assert text_of(report, "actions").startswith(f"{shown / 60:.0%} of pages have a relevant ad")


def test_the_home_page_is_given_no_topic_and_hours_have_their_zone(report):
    assert "The Example Journal / · 658 page views" in text_of(report, "pages")
    assert text_of(report, "week") == "When sessions start (UTC-05:00)"


def test_a_damaged_previous_run_is_not_compared(sample_run, report, tmp_path):
    previous = with_tables(sample_run, tmp_path / "previous")
    shutil.rmtree(f"{previous.folder}/ads")
    assert report_html(sample_run, previous) == report


def test_a_fallback_ad_is_not_a_relevant_one(admatch, tmp_path):
    admatch(*main_job(tmp_path, logs=None, min_relevance=1, fallback_ad="forklifts"))
    report = (tmp_path / "report.html").read_bytes()
    assert text_of(report, "actions").startswith("0% of pages have a relevant ad")
    assert "Fallback ad only" in text_of(report, "actions")


def test_a_run_with_no_assignments_says_why_for_each_page(admatch, tmp_path):
    (tmp_path / "ads.csv").write_text("ad_id,title,status\ngolf,Golf clubs and putters,paused\n")
    admatch(*main_job(tmp_path / "out", logs=None, ctr=None, ads=tmp_path / "ads.csv"))
    report = (tmp_path / "out" / "report.html").read_bytes()
    assert len(parsed(report).xpath("//tbody[@class='bare']")) == 60
    assert "No ad is running." in text_of(report, "actions")
    assert "This list stops at 50 of 60 pages." in text_of(report, "actions")


def test_no_user_and_no_rarely_seen_page_is_named_even_if_it_has_ads(admatch, tmp_path):
    seen_by = {"/golf-clubs-for-zelda": 4, "/golf-bags-for-zelda": 1, "/golf-putters": 5, "/golf-swing": 5}
    agent = "Mozilla/5.0 (X11; Linux x86_64; rv:128.0) Gecko/20100101 Firefox/128.0"
    lines = [
        f'203.0.113.{user} - ann{user} [0{day}/Mar/2026:10:0{step}:00 +0000] "GET {page} HTTP/1.1" 200 9 "-" "{agent}"'
        for day in range(1, 8)
        for user in range(1, 6)
        for step, page in enumerate(seen_by)
        if user <= seen_by[page]
    ]
    (tmp_path / "access.log").write_text("\n".join(lines) + "\n")
    admatch(*main_job(tmp_path / "out", logs=tmp_path / "access.log", pages=None, min_users=2))
    run = open_run(str(tmp_path / "out"))
    assert dict(run.frame("page_stats", ["page", "users"]).rows()) == seen_by
    assert "/golf-clubs-for-zelda" in first_ads(run)

    everything_changed = with_tables(run, tmp_path / "previous", assignments=run.frame("assignments").clear())
    report = report_html(run, everything_changed)
    assert rows_of(report, "moves") == [["/golf-putters → /golf-swing", "35"]]
    assert "For 100% of page views no pages file gave the page’s text" in text_of(report, "actions")
    for secret in ["zelda", "203.0.", "ann1", *map(str, run.frame("sessions")["user_id"])]:
        assert secret.encode() not in report


def test_a_segment_is_not_labelled_by_a_private_page(sample_run, tmp_path):
    segments = sample_run.frame("segments").with_columns(label=pl.lit("Readers of /zelda"), top_pages=["/zelda"])
    assert b"zelda" not in report_html(with_tables(sample_run, tmp_path / "run", segments=segments), None)


@pytest.mark.parametrize(("pages", "suffix"), [(8_000, ""), (1_000, '"🏌' * 200), (1_000, "&" * 2_000)], ids=[1, 2, 3])
def test_it_stays_under_5_mb_and_says_where_it_is_cut(sample_run, tmp_path, pages, suffix):
    run = enlarged(with_suffix(sample_run, tmp_path / "long", suffix), pages, str(tmp_path / "large"))
    report = report_html(run, with_suffix(sample_run, tmp_path / "previous", suffix + "!"))
    assert 4_000_000 < len(report) < 5_000_000
    listed, total = len(parsed(report).xpath("//table[@id='pages']/tbody")), run.frame("pages", ["page"]).height
    assert f"hold the busiest {listed:,} of {total:,} pages" in text_of(report, "pages-cut")


@given(st.integers(0, 10**9), st.integers(0, 10**9))
def test_a_share_is_0_or_100_percent_only_if_it_is_exactly_so(part, rest):
    assert (share(part, part + rest) == "0%") == (part == 0)
    assert (share(part, part + rest) == "100%") == (part > 0 and rest == 0)
