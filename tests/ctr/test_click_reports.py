import gzip

import polars as pl
import pytest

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
    assert rows.drop("user").rows() == [("007", "/a", 1, 1, 86_405, 17), ("42", "/b", 1, 0, 0, None)]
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


@pytest.mark.parametrize("column", ["Key-values", "Dimension.CUSTOM_CRITERIA"])
def test_a_report_that_repeats_impressions_for_each_targeting_key_is_refused(read, column):
    one_key = f"{column},ad_id,impressions,clicks\npos=top,42,600,6\npos=side,42,400,4\n"
    assert read(one_key)["impressions"].sum() == 1000
    with pytest.raises(InputError, match="counts once for each key, such as 'pos' and 'topic'"):
        read(one_key + "topic=golf,42,1000,10\n")
