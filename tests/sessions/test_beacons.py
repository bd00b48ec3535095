"""The snippet's beacons in the access log, through `admatch run` with no option."""

from urllib.parse import urlencode

import polars as pl
import pytest

from beam_jobs.cli import main
from matching.logs.ad_urls import read_beacons
from matching.storage.runs import open_run
from tests.sessions.test_ad_events import line

SECRET = "https://example.com/receipts/jane-doe"


def beacon(user, second, event, token, ad="clubs", referrer="-", **fields):
    agent = {"agent": fields.pop("agent")} if "agent" in fields else {}
    query = urlencode({"event": event, "ad": ad, "id": token, "site": "www.example.com"} | fields)
    return "example.com:443 " + line(user, second, f"/ads/admatch-count.json?{query}", referrer, **agent)


VIEWS = ["example.com:443 " + line(user, 100 * user, "/golf") for user in range(1, 9)]
REAL = [
    beacon(1, 101, "view", "a1", page="/golf", arm="matched"),
    beacon(1, 103, "click", "a1", page="/golf", arm="matched"),
    beacon(1, 105, "view", "a2", page="/putting", arm="random"),
    beacon(1, 107, "click", "a2", page="/putting", arm="random"),  # the same ad at once, but on another page
    beacon(2, 201, "view", "b1", "balls & tees", page="/golf").replace("example.com:443", "cdn.example.net:443"),
    beacon(3, 301, "view", "c1", referrer=SECRET),
]
FALSE = [
    beacon(1, 102, "view", "a1", page="/golf", arm="matched"),
    beacon(1, 140, "click", "a1", page="/golf", arm="matched"),
    beacon(4, 401, "click", "d1", page="/golf"),
    beacon(4, 402, "view", "d2", "<script>"),
    beacon(4, 403, "view", "d3", site="copycat.example"),
    beacon(4, 404, "view", "no token"),
    beacon(4, 405, "view", "d4", agent="Googlebot/2.1"),
    *(beacon(5, 501, "view", f"e{number}", page="/golf") for number in range(60)),
]


@pytest.fixture(scope="module")
def night(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    (folder / "pages.csv").write_text("url,title\n/golf,Golf clubs and golf balls\n/putting,Putting golf balls\n")

    def run(out, log, *options, ball_bid="cpc", expect=0):
        ads = f"ad_id,title,bid,bid_type\nclubs,Golf clubs,2,cpc\nballs & tees,Golf balls,5,{ball_bid}\n"
        (folder / "ads.csv").write_text(ads)
        (folder / "access.log").write_text("".join(log))
        inputs = (f"--{name}={folder}/{file}" for name, file in [("logs", "access.log"), ("pages", "pages.csv")])
        command = ["run", *inputs, f"--ads={folder}/ads.csv", f"--out={folder / out}", "--date=2026-03-02", *options]
        assert main(command) == expect
        return None if expect else open_run(str(folder / out))

    return run


@pytest.fixture(scope="module")
def run(night):
    return night("out", VIEWS + REAL + FALSE, ball_bid="cpm")


def test_beacons_give_the_results_and_the_click_rates(run):
    assert run.frame("results")["ad_id", "impressions", "clicks", "revenue"].rows() == [
        ("balls & tees", 1, 0, 0.005),
        ("clubs", 3, 2, 4.0),
    ]
    assert run.frame("delivered").filter(source="counted")["impressions"].to_list() == [1, 3]
    assert run.frame("assignments")["pctr"].null_count() == 0
    assert run.frame("holdout_counts")["arm", "impressions", "clicks"].rows() == [("matched", 1, 1), ("random", 1, 1)]


def test_each_false_beacon_is_counted_with_its_reason_and_none_is_a_page_view(run):
    counts = run.manifest["counts"]
    ones = "repeated double_click click_without_impression unknown_ad other_site malformed crawler".split()
    assert counts["dropped_ad_events"] == dict.fromkeys(ones, 1) | {"robot_behaviour": 60}
    assert (counts["pageviews"], counts["dropped"]) == (len(VIEWS), {"ad_event": len(REAL + FALSE)})
    assert "<script>" not in str(run.manifest)


def test_a_beacons_referrer_is_never_its_page(run):
    assert run.frame("impressions").sort("time")["page"].to_list() == ["/golf", "/putting", "/golf", None]
    assert not any("jane-doe" in str(run.frame(table).rows()) for table in run.manifest["tables"])


@pytest.mark.slow
def test_false_beacons_alone_change_no_ad_and_fail_no_run(night):
    plain, forged = night("plain", VIEWS), night("forged", VIEWS + FALSE[2:])

    assert forged.manifest["tables"] == plain.manifest["tables"]
    assert not plain.has("click_counts")
    assert all(forged.frame(table).equals(plain.frame(table)) for table in ("assignments", "allocations", "results"))


@pytest.mark.slow
def test_overlapping_logs_count_once_and_a_report_replaces_its_own_ads_and_days(night, tmp_path):
    first = night("twice", VIEWS + REAL).frame("holdout_counts")
    (tmp_path / "report.csv").write_text("date,ad_id,impressions,clicks\n2026-03-01,clubs,500,4\n")
    second = night("twice", VIEWS + REAL, f"--clicks={tmp_path}/report.csv")

    assert second.frame("results")["ad_id", "impressions"].rows() == [("balls & tees", 1), ("clubs", 500)]
    assert second.frame("holdout_counts").equals(first)


@pytest.mark.slow
def test_bids_of_both_kinds_are_refused_where_the_logs_hold_no_beacon(night, capsys):
    night("refused", VIEWS, ball_bid="cpm", expect=2)

    assert "cannot be compared without click rates" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("query", "said"),
    [
        ("id=z&site=a.example&page=%2Fcaf%C3%A9%3Fp%3D1&ad=a%2Bb+c&event=click&x=1", (2, "a+b c", "/café?p=1", None)),
        ("event=view&ad=7&id=1&site=a.example&arm=best", (1, "7", None, None)),
        ("event=views&ad=7&id=1&site=a.example", (0, "7", None, None)),
        ("event=view&ad=%FF&id=zzzzzzzzzzzzzzzzz&site=a.example", (0, "\ufffd", None, None)),
        (None, (0, None, None, None)),
    ],
)
def test_a_beacon_is_read_in_any_order_and_only_if_whole(query, said):
    assert read_beacons(pl.Series([query], dtype=pl.String))["event", "ad_id", "url", "arm"].row(0) == said
