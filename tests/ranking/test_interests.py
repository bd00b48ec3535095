"""Ads by interest on the sample site, in `segment_assignments` and in the lookup."""

import csv
import json
import re
import shutil
from datetime import date

import pandas as pd
import pytest

import matching
from matching.segments.visitors import HISTORY_WEIGHT

DAY = date(2026, 3, 8)
PUTTER, SLICE = "/sports/choosing-a-putter", "/sports/fixing-a-golf-slice"
SAVING = ["/finance/comparing-savings-accounts", "/finance/building-an-emergency-fund"]
ADS_FOR = {"Sports": "golf-lessons", "Movies": "classic-streaming", "Science": "telescopes"}


@pytest.fixture(scope="module")
def run(sample_out):
    return matching.load_run(sample_out)


def segment_named(run, word):
    [segment] = run.table("segments").query("label.str.contains(@word)").segment
    return segment


def ids(ads):
    return [ad.ad_id for ad in ads]


def test_each_segment_has_its_own_ads_on_the_home_page(run):
    table = run.table("segment_assignments")
    assert "/" in set(run.table("unassigned").page)
    rows = table[table.page == "/"]
    assert rows[rows["rank"] == 1].ad_id.is_unique
    for word, ad_id in ADS_FOR.items():
        assert ad_id in set(rows[rows.segment == segment_named(run, word)].ad_id)


def test_a_score_blends_the_pages_relevance_with_the_interest(run):
    rows = run.table("segment_assignments")
    rows = rows[rows.ad_id.isin(run.table("candidates").query("placed_by == 'relevance'").ad_id)]
    own = run.table("candidates").set_index(["page", "ad_id"]).relevance
    interest = run.table("segment_interests").set_index(["segment", "ad_id"]).interest
    ads = run.table("ads").set_index("ad_id")
    assert len(rows) > 300
    for row in rows.itertuples():
        parts = own.get((row.page, row.ad_id), 0), interest.get((row.segment, row.ad_id), 0)
        assert row.relevance == pytest.approx((1 - HISTORY_WEIGHT) * parts[0] + HISTORY_WEIGHT * parts[1])
        per_bid = 0.001 if ads.bid_type[row.ad_id] == "cpm" else row.pctr
        assert row.score == pytest.approx(row.relevance * per_bid * ads.bid[row.ad_id])
    assert rows.groupby(["segment", "page"]).score.is_monotonic_decreasing.all()


def test_all_rules_hold_for_every_segment_and_every_visitor(run):
    ads, pages = run.table("ads").set_index("ad_id"), run.table("pages").set_index("page")
    table = run.table("segment_assignments")
    shown = [(page, list(rows.ad_id)) for (_, page), rows in table.groupby(["segment", "page"])]
    for history in run.table("segments").top_pages:
        shown += [(page, ids(run.recommend(page, list(history), k=8, day=DAY))) for page in pages.index]
    for page, ad_ids in shown:
        here, wording = ads.loc[ad_ids], f"{pages.title[page]} {pages.text[page]}"
        assert here.index.is_unique
        assert here.barred.isna().all()
        assert here.exclusive_group.dropna().is_unique
        assert set(ad_ids) <= {"relief-appeal"} or not page.startswith("/news/")
        for ad in here.itertuples():
            assert not len(ad.size) or set(ad.size) & set(pages.sizes[page])
            assert not any(re.search(rf"(?i)\b{word}\b", wording) for word in ad.negative_keywords)
            assert not any(pages.category[page].startswith(path) for path in ad.blocked_categories)
    assert table.page.notna().all()


def test_a_visitors_history_brings_their_segments_ads(run):
    table = run.table("segment_assignments")
    for_savers = table[(table.page == "/") & (table.segment == segment_named(run, "Finance"))]
    urls = [f"https://www.example.com{page}?utm_source=x" for page in SAVING]
    assert run.recommend("/", day=DAY) == []
    assert set(ids(run.recommend("/", urls, day=DAY))) & set(for_savers.ad_id)
    assert "golf-lessons" in ids(run.recommend("/", [PUTTER, SLICE], day=DAY))
    assert "golf-lessons" in ids(run.recommend("/new", [PUTTER, SLICE], text="About us", day=DAY))
    assert ids(run.recommend(PUTTER, SAVING, day=DAY))[0].startswith("golf")


def test_unknown_and_sensitive_pages_in_a_history_change_nothing(run):
    for page in ("/", PUTTER):
        assert run.recommend(page, ["/nowhere", "/health/living-with-hay-fever"]) == run.recommend(page)
    assert run.recommend("/never-seen", SAVING) == []
    with pytest.raises(matching.InputError, match="list of pages"):
        run.recommend("/", PUTTER)


def test_a_segments_own_rate_counts_once_its_id_carries_on(admatch, run, sample, sample_out, tmp_path):
    sports = segment_named(run, "Sports")
    rows = [("soccer-cleats", 0.5, None, 99), ("golf-lessons", 1e-6, None, sports), ("golf-lessons", 0.9, "/", sports)]
    own = pd.DataFrame(rows, columns=["ad_id", "pctr", "page", "segment"])
    pd.concat([pd.read_csv(sample / "ctr.csv"), own]).to_csv(tmp_path / "ctr.csv", index=False)
    out = shutil.copytree(sample_out, tmp_path / "out")
    files = [f"--logs={sample / 'access.log.gz'}", *(f"--{name}={sample / name}.csv" for name in ("pages", "ads"))]
    printed = admatch("run", *files, "--ctr", tmp_path / "ctr.csv", f"--date={DAY}", "--allow=unread", "--out", out).out
    assert "are not used: 1, such as '99'" in printed
    later = matching.load_run(out)
    lessons = later.table("segment_assignments").query("ad_id == 'golf-lessons'")
    assert lessons.query("segment == @sports and page == '/'")[["rank", "pctr"]].values.tolist() == [[1, 0.9]]
    assert not (lessons.segment == sports)[lessons.page.isna()].any()
    anywhere = later.table("ads").set_index("ad_id").loc[later.table("segment_assignments").query("page.isna()").ad_id]
    assert len(anywhere) > 5
    assert not (anywhere.negative_keywords.map(len) + anywhere.blocked_categories.map(len)).any()
    assert lessons.query("segment != @sports").pctr.between(0.001, 0.1).all()
    pd.testing.assert_frame_equal(later.table("assignments"), run.table("assignments"))


def test_the_report_and_the_exports_show_them(admatch, run, sample_out, tmp_path):
    table, titles = run.table("segment_assignments"), run.table("ads").set_index("ad_id").title
    top_ads = "".join(re.findall(r"Top ads</h4>(.*?)</ol>", (sample_out / "report.html").read_text(), re.DOTALL))
    assert all(titles[ad_id] in top_ads for ad_id in ADS_FOR.values())
    admatch("export", sample_out, "--format=csv", "--table=segment_assignments", "--out", tmp_path / "s.csv")
    assert len(list(csv.DictReader((tmp_path / "s.csv").read_text("utf-8-sig").splitlines()))) == len(table)
    admatch("export", sample_out, "--format=gam", "--out", tmp_path / "gam.json")
    home = json.loads((tmp_path / "gam.json").read_text())["/"]
    assert f"s{segment_named(run, 'Sports')}_golf-lessons" in home["am_seg_ad"]
