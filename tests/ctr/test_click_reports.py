import gzip
from datetime import date

import polars as pl
import pytest

from matching.ctr import click_reports
from matching.ctr.click_reports import read_clicks
from matching.errors import InputError
from matching.storage.files import LOCAL

ADS = pl.Series(["007", "42"])
COUNTS = [("007", 1200, 30), ("42", 5, 0)]
CSV_DUMP = """\
Dimension.DATE,Dimension.LINE_ITEM_NAME,Dimension.LINE_ITEM_ID,Dimension.CREATIVE_ID,Column.AD_SERVER_IMPRESSIONS,\
Column.AD_SERVER_CLICKS,Column.AD_SERVER_CTR
2026-03-01,Total,9001,007,1200,30,0.025
2026-03-01,Spring,9002,42,5,0,0
"""
ON_SCREEN = """\
Report name,March delivery
Publisher network,Example
Date range,"Mar 1, 2026 - Mar 7, 2026"

Line item,Creative,Line item ID,Creative ID,Total impressions,Total clicks,Total CTR
Autumn,Banner,007,555,"1,200",30,2.50%
Spring,Box,42,556,5,--,--
Total,--,--,--,"1,205",30,2.49%
"""


@pytest.fixture
def read(tmp_path):
    def read(content):
        (tmp_path / "clicks").write_bytes(content.encode() if isinstance(content, str) else content)
        return pl.concat(read_clicks(LOCAL, str(tmp_path / "clicks"), ADS))

    return read


@pytest.mark.parametrize(
    "content",
    [
        "ad_id,impressions,clicks\n007,1200,30\n42,5,0\n",
        "Ad ID;Impr.;Clicks\n007;1.200;30\n;;\n42;5;\nGrand total;1.205;30\n",
        gzip.compress(CSV_DUMP.encode()),
        ON_SCREEN,
        ON_SCREEN.replace("Total,--,--,--", ",,Total: all line items,"),
    ],
    ids=["plain", "european", "ad manager api", "ad manager download", "total under the id"],
)
def test_a_report_gives_its_counts_however_the_ad_server_spells_it(read, content):
    assert read(content)["ad_id", "impressions", "clicks"].rows() == COUNTS


def test_an_ads_subtotal_is_left_out_but_a_page_called_total_is_not(read):
    rows = read("ad_id,page,impressions,clicks\n007,/total,10,1\n007,--,20,2\n007,Total,30,3\n")
    assert rows["url", "impressions"].rows() == [("/total", 10), (None, 20)]


@pytest.mark.parametrize("row", ["Subtotal,,Total", "Total,,Total", ",Total,Total", ",,Sub-total"])
def test_a_sum_beside_a_known_ad_is_left_out_but_an_advertiser_called_total_is_not(read, row):
    rows = read(f"Date,Device,Advertiser,ad_id,impressions,clicks\n2026-02-01,Phone,Total,007,10,1\n{row},007,10,1\n")
    assert rows["ad_id", "impressions"].rows() == [("007", 10)]


def test_letter_case_is_overlooked_only_where_one_ad_can_be_meant(tmp_path):
    (tmp_path / "clicks").write_text("ad_id,clicked\nGolf,1\nAB,1\naB,1\nOther,0\n")
    rows = pl.concat(read_clicks(LOCAL, str(tmp_path / "clicks"), pl.Series(["golf", "Ab", "aB"])))
    assert rows["ad_id"].to_list() == ["golf", "AB", "aB", "Other"]


def test_a_row_for_each_impression_keeps_its_time_and_user(read):
    rows = read("Timestamp,User ID,URL,Ad,Click\n1970-01-02 00:00:05,17,/a,007,yes\n,,,,\n1970-01-01,ann,/b,42,\n")
    assert rows.drop("user", "date", "slot").rows() == [("007", "/a", 1, 1, 86_405, 17), ("42", "/b", 1, 0, 0, None)]
    assert rows["user"].n_unique() == 2


def test_a_row_number_is_not_the_ad_and_a_time_of_day_is_not_the_time(read):
    rows = read("id,creative,date,time,clicked\n42,gone,1970-01-02,10:00,1\n")
    assert rows["ad_id", "time"].rows() == [("gone", 86_400)]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("ad_id,clicks\n007,3\n", "needs the columns `impressions` and `clicks`"),
        ("ad_id,impressions,ctr\n007,3,0.1\n", "needs the columns `impressions` and `clicks`"),
        ("page,impressions,clicks\n/a,3,1\n", "no column `ad_id`"),
        ("ad_id,impressions,clicks\n007,9,1\n42,-3,1\n", "row 3, column 'impressions': '-3' is not a whole number"),
        ("ad_id,clicked\n007,2\n", "row 2, column 'clicked': '2' is neither yes nor no"),
    ],
)
def test_a_table_that_cannot_give_rates_is_refused_with_the_cause(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


@pytest.mark.parametrize(
    ("column", "first", "second"),
    [
        ("Key-values", "am_cat=golf", "am_cat=sports"),
        ("Dimension.CUSTOM_CRITERIA", "tag~golf", "tag=*sport"),
        ("Targeting", "Browser=Firefox", "Country=Chile"),
        ("Key-values ID", "4401", "4402"),
        ("Placement", "Events", "Sports"),
        ("Dimension.YIELD_GROUP_NAME", "Open", "Video"),
    ],
)
def test_a_report_that_can_count_an_impression_twice_is_refused(read, column, first, second):
    start = f"{column},Ad unit,page,ad_id,Ad server impressions,Ad server clicks\n{first},top,/a,42,600,6\n"
    with pytest.raises(InputError, match=f"broken down by '{column}'.*counts once for each"):
        read(f"{start}{second},top,/a,42,600,6\n")
    for elsewhere in ("side,/a,42", "top,/b,42", "top,/a,007"):
        assert read(f"{start}{second},{elsewhere},400,4\n")["impressions"].sum() == 1000


@pytest.mark.parametrize(
    ("column", "first", "second"),
    [("Key-values", "pos=top", " pos=side"), ("Key-values", "a=1;b=2", "a=1;b=3"), ("placement", "header", "footer")],
)
def test_a_report_whose_rows_share_no_impression_is_added_up(read, column, first, second):
    rows = read(f"{column},ad_id,impressions,clicks\n{first},42,600,6\n{second},42,400,4\n")
    assert rows["impressions"].sum() == 1000


def test_an_overlap_is_found_across_batches(read, monkeypatch):
    whole = click_reports.read_batches
    monkeypatch.setattr(click_reports, "read_batches", lambda *given: next(whole(*given)).iter_slices(1))
    with pytest.raises(InputError, match="both 'am_ad=007' and 'am_ad=42'"):
        read("Key-values,ad_id,impressions,clicks\nam_ad=42,42,9,1\nam_ad=007,42,9,1\n")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize("lines_lost", [1, 2])
def test_an_ad_manager_download_that_is_cut_at_a_line_end_is_refused(read, encoding, lines_lost):
    lines = ON_SCREEN.splitlines(keepends=True)
    with pytest.raises(InputError, match="no Total row at its end"):
        read("".join(lines[:-lines_lost]).encode(encoding))
    assert read("".join(lines[4:-lines_lost]).encode(encoding)).height == 3 - lines_lost


@pytest.mark.parametrize(
    ("spelt", "days"),
    [
        (("2026-03-01", "--"), [date(2026, 3, 1), None]),
        (("3/1/26", "3/13/26"), [date(2026, 3, 1), date(2026, 3, 13)]),
        (("3/1/26", "3/2/26"), [None, None]),
        (("3/15/26 - 3/21/26", "3/22/26 - 3/28/26"), [None, None]),
        (("March 2026", "April 2026"), [None, None]),
    ],
)
def test_counts_have_their_day_where_the_report_surely_names_one(read, spelt, days):
    rows = "".join(f"{day},42,9,1\n" for day in spelt)
    assert read(f"Dimension.DATE,ad_id,impressions,clicks\n{rows}Total,,18,2\n")["date"].to_list() == days
