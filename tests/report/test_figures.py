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
from matching.report.document import report_html
from matching.serving.wording import share
from matching.storage.runs import open_run
from tests.report.reports import (
    SAMPLE,
    lookup_of,
    main_job,
    parsed,
    places_of,
    rows_of,
    text_of,
    with_suffix,
    with_tables,
)


@pytest.fixture
def report(sample_run):
    return sample_run.read("report.html")


def whole(cell):
    return int(cell.replace(",", ""))


def ads_by_page(run):
    pairs = pl.concat(run.frame(table, ["page", "ad_id"]) for table in ("assignments", "allocations"))
    return {page: set(ads) for page, ads in pairs.group_by("page").agg("ad_id").rows()}


def test_it_leads_with_the_share_of_views_that_get_a_paying_ad(sample_run, report):
    views, filled = sample_run.frame("pageviews").filter(inferred=False)["page"], sample_run.frame("allocations")
    covered = round(views.to_frame().join(filled.filter(pl.col("served_as") != "house"), on="page")["share"].sum())
    lead = f"{covered / len(views):.0%} of page views get a paying ad {covered:,} of {len(views):,} page views"
    assert text_of(report, "actions").startswith(lead)


def test_pages_come_by_their_unsold_views_each_with_its_cause_and_next_step(sample_run, report):
    rows = {page.split()[-1]: (why, whole(views)) for page, why, views in rows_of(report, "unpaid-pages")}
    unsold = dict(sample_run.frame("page_stats", ["page", "views"]).rows())
    views = dict(unsold)
    for page, part in sample_run.frame("allocations").filter(pl.col("served_as") != "house")["page", "share"].rows():
        unsold[page] -= part * views[page]
    expected = {page: count for page, count in unsold.items() if count > 0.01}
    assert {page: count for page, (_, count) in rows.items()} == pytest.approx(expected, abs=0.51)
    assert [count for _, count in rows.values()] == sorted((count for _, count in rows.values()), reverse=True)
    assert len(parsed(report).xpath("//*[@aria-labelledby='unpaid-pages']//*[@class='next-step']")) == len(rows)
    assert rows["/news/guard-killed-in-bank-robbery"][0].startswith("Kept clear for brand safety About crime")


def test_views_that_a_cap_leaves_blank_are_not_filled(sample_run, tmp_path):
    page, plan = "/sports/choosing-a-putter", sample_run.frame("allocations")
    capped = plan.filter(page=page).head(1).with_columns(share=0.25, served_as=pl.lit("paced"))
    run = with_tables(
        sample_run, tmp_path / "run", allocations=pl.concat([plan.filter(pl.col("page") != page), capped])
    )
    ((_, why, unsold),) = (row for row in rows_of(report_html(run, None), "unpaid-pages") if row[0].endswith(page))
    assert why.startswith("Its ads are held to their goals or caps")
    assert whole(unsold) == round(0.75 * sample_run.frame("page_stats").filter(page=page)["views"].item())


def test_categories_to_sell_leave_out_the_home_page_and_unsafe_pages(report):
    categories = " ".join(row[0] for row in rows_of(report, "to-sell"))
    assert "songbirds" in categories
    assert not re.search("Example Journal|earthquake|robbery", categories)


def test_a_category_that_unrelated_ads_fill_is_for_sale(sample_run, report, tmp_path):
    page, plan = "/sports/choosing-a-putter", sample_run.frame("allocations")
    own = plan.filter(page=page).head(1).with_columns(ad_id=pl.lit("forklifts"), share=1.0, served_as=pl.lit("open"))
    run = with_tables(sample_run, tmp_path / "run", allocations=pl.concat([plan.filter(pl.col("page") != page), own]))
    assert not [row for row in rows_of(report, "to-sell") if row[0].startswith("Golf ")]
    ((_, gets, views),) = (row for row in rows_of(report_html(run, None), "to-sell") if row[0].startswith("Golf "))
    assert re.fullmatch(r"Ads about something else on \d+% of its page views Such as “Forklift rental.*”", gets)
    assert whole(views) == sample_run.frame("page_stats").filter(page=page)["views"].item()


def test_each_risk_has_its_pages_but_not_its_evidence(report):
    risks = {row[0].split()[0]: row for row in rows_of(report, "risks")}
    assert risks["Death"][0] == "Death 2 pages, 1 with an ad that accepts it"
    assert "robbery" in risks["Crime"][1]
    assert b"gunman" not in report


def test_an_unsure_ad_is_listed_with_the_guess_and_the_cell_that_settles_it(sample_run, tmp_path):
    products = sample_run.frame("ad_products").with_columns(
        unsure=pl.col("ad_id") == "forklifts", product=pl.lit("Cars"), alternative=pl.lit("Vans"), probability=0.3
    )
    report = report_html(with_tables(sample_run, tmp_path / "run", ad_products=products), None)
    ((ad, guess),) = rows_of(report, "unsure-ads")
    assert ad.startswith("Forklift rental")
    assert guess.startswith("Cars (30% sure), or perhaps Vans In its category cell write “Cars” if that is right")


def test_an_ad_that_matched_nothing_is_told_from_one_that_is_not_running(report):
    idle = " ".join(row[0] for row in rows_of(report, "idle-ads"))
    assert "forklifts" in idle
    assert not re.search("binoculars|golf-lessons", idle)
    assert "” is paused" in text_of(report, "actions")


def test_the_goal_at_risk_comes_first_with_its_shortfall(sample_run, report):
    planned = round(sample_run.frame("allocations").filter(ad_id="fly-rods")["impressions"].sum())
    (ad, forecast, _), *others = rows_of(report, "goals")
    assert "fly-rods" in ad
    assert forecast.startswith(f"At risk: {5000 - planned:,} short")
    assert f"lower its goal to {planned:,}" in forecast
    assert [row[2] for row in others] == ["100%"] * (sample_run.frame("campaigns")["goal"].count() - 1)


def test_each_page_has_the_ads_that_are_served_and_then_those_that_are_only_ranked(sample_run, report):
    listed = places_of(report)
    assert len(listed) == 60
    for page, ads in listed.items():
        shares = dict(sample_run.frame("allocations").filter(page=page)["ad_id", "share"].rows())
        ranked = sample_run.frame("assignments").filter(page=page).sort("rank")["ad_id"]
        assert list(ads)[len(shares) :] == [ad_id for ad_id in ranked if ad_id not in shares]
        assert ads == pytest.approx(dict.fromkeys(ranked, 0) | shares, abs=1e-4)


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


def test_a_segment_shows_the_running_ads_of_its_interests(sample_run, tmp_path):
    table = pl.DataFrame({"segment": 1, "ad_id": ["bridal-gowns", "binoculars", "forklifts"]})
    report = report_html(with_tables(sample_run, tmp_path / "run", segment_interests=table), None)
    assert parsed(report).xpath("//article//ol/li/a/text()") == [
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

    old, new = ads_by_page(before), ads_by_page(open_run(str(tmp_path / "out")))
    pages = (old | new).keys() - {added}
    gained, lost = (
        {page for page in pages if a.get(page, set()) - b.get(page, set())} for a, b in [(new, old), (old, new)]
    )
    assert "/science/how-songbirds-navigate" in gained
    assert lost
    said = text_of(report, "changes")
    assert {row[0].split()[-1] for row in rows_of(report, "changed-pages")} == gained | lost
    figures = {"whose ads changed": gained | lost, "gained an ad": gained, "lost an ad": lost}
    for label, expected in (figures | {"left with no ad": lost - new.keys()}).items():
        assert f"{label}{len(expected)} " in said
    assert "New in the inputs: 1 page, 1 with ads." in said
    titles = dict(before.frame("ads", ["ad_id", "title"]).rows())
    assert text_of(report, "started") == f"{titles['binoculars']} binoculars"
    assert text_of(report, "stopped") == f"{titles['telescopes']} telescopes"
    shown = (
        open_run(str(tmp_path / "out")).frame("allocations").filter(pl.col("served_as") != "house")["page"].n_unique()
    )
    assert text_of(report, "actions").startswith(f"{shown / 60:.0%} of pages get a paying ad")


def test_the_home_page_is_given_no_category_and_hours_have_their_zone(report):
    lookup = lookup_of(report)
    key, title, _, category, views, *_ = lookup["pages"][0]
    assert (key, title, lookup["texts"][category], views) == ("/", "The Example Journal", "", 658)
    assert text_of(report, "week") == "When sessions start (UTC-05:00)"


def test_a_damaged_previous_run_is_not_compared(sample_run, report, tmp_path):
    previous = with_tables(sample_run, tmp_path / "previous")
    shutil.rmtree(f"{previous.folder}/ads")
    assert report_html(sample_run, previous) == report


def test_a_fallback_ad_is_not_a_paying_one_and_hides_no_reason(admatch, tmp_path):
    pl.read_csv(SAMPLE / "ads.csv", infer_schema=False).filter(bid_type="cpc").head(9).write_csv(tmp_path / "ads.csv")
    options = {"ads": tmp_path / "ads.csv", "logs": None, "ctr": None, "min_relevance": 1}
    admatch(*main_job(tmp_path / "out", **options, fallback_ad="golf-lessons"))
    report = (tmp_path / "out" / "report.html").read_bytes()
    assert text_of(report, "actions").startswith("0% of pages get a paying ad")
    filled = [why for _, why in rows_of(report, "unpaid-pages") if "House ads fill 100%" in why]
    assert len(filled) > 40
    assert all(why.startswith("No ad is relevant enough The closest ad, “") for why in filled)


def test_a_run_with_no_assignments_says_why_for_each_page(admatch, tmp_path):
    (tmp_path / "ads.csv").write_text("ad_id,title,status\ngolf,Golf clubs and putters,paused\n")
    admatch(*main_job(tmp_path / "out", logs=None, ctr=None, ads=tmp_path / "ads.csv"))
    report = (tmp_path / "out" / "report.html").read_bytes()
    assert [bool(why) for *_, why, _ in lookup_of(report)["pages"]] == [True] * 60
    lookup = lookup_of(report)
    (texts,) = (why for key, *_, why, _ in lookup["pages"] if key == "/sports/choosing-a-putter")
    why = " ".join(lookup["texts"][text] for text in texts)
    assert why.startswith("Every relevant ad is excluded The closest ad, “Golf clubs and putters”, is paused. Lift")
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
    assert "/golf-clubs-for-zelda" in ads_by_page(run)

    everything_changed = with_tables(
        run, tmp_path / "previous", **{name: run.frame(name).clear() for name in ("assignments", "allocations")}
    )
    report = report_html(run, everything_changed)
    assert rows_of(report, "moves") == [["/golf-putters → /golf-swing", "35"]]
    assert "For 100% of page views no pages file gave the page’s text" in text_of(report, "actions")
    for secret in ["zelda", "203.0.", "ann1", *map(str, run.frame("sessions")["user_id"])]:
        assert secret.encode() not in report


def test_a_segment_is_not_labelled_by_a_private_page(sample_run, tmp_path):
    segments = sample_run.frame("segments").with_columns(label=pl.lit("Readers of /zelda"), top_pages=["/zelda"])
    assert b"zelda" not in report_html(with_tables(sample_run, tmp_path / "run", segments=segments), None)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("pages", "suffix"), [(16_000, "-" * 40), (2_000, '"🏌' * 200), (3_000, "<" * 2_000)], ids=[1, 2, 3]
)
def test_it_stays_under_5_mb_and_says_where_it_is_cut(sample_run, tmp_path, pages, suffix):
    run = enlarged(with_suffix(sample_run, tmp_path / "long", suffix), pages, str(tmp_path / "large"))
    report = report_html(run, with_suffix(sample_run, tmp_path / "previous", suffix + "!"))
    assert 4_000_000 < len(report) < 5_000_000
    listed, total = len(lookup_of(report)["pages"]), run.frame("pages", ["page"]).height
    assert f"holds {listed:,} of {total:,} pages" in text_of(report, "pages-cut")


def test_every_page_of_a_site_of_10_000_is_listed(sample_run, tmp_path):
    run = enlarged(sample_run, 10_000, str(tmp_path))
    listed = places_of(report_html(run, None))
    assert len(listed) == run.frame("pages", ["page"]).height >= 10_000
    served = set(run.frame("allocations").filter(ad_id="fly-rods")["page"])
    assert {page for page, ads in listed.items() if ads.get("fly-rods")} == served


@given(st.integers(0, 10**9), st.integers(0, 10**9))
def test_a_share_is_0_or_100_percent_only_if_it_is_exactly_so(part, rest):
    assert (share(part, part + rest) == "0%") == (part == 0)
    assert (share(part, part + rest) == "100%") == (part > 0 and rest == 0)
