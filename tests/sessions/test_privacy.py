"""What may be somebody's own is named only with proof that it is public, and a page behind a password never."""

import polars as pl
import pytest

from matching.storage.runs import open_run

TOKEN = "9f8b1c0d2e3a4b5c6d7e8f9012345678"
BROWSERS = [f"Mozilla/5.0 ({system}) Firefox/140.0" for system in ("X11", "Android", "iPhone", "iPad", "Macintosh")]


def pages(run):
    return sorted(run.frame("page_stats")["page"])


def test_secrets_and_addresses_in_urls_reach_no_table(sessions, request_line):
    personal = [f"/files/{TOKEN}", "/s/aZ3kQ9xLm2Vb7RtY", "/whois/192.0.2.1", "/reset/abc", "/search/my+rash"]
    personal += ["/x7f3k9", "/v/aB3xK9", "/share/kqzvtw", "/booking/QXZRTP", "/tickets/4821337"]
    plain = ["/2026/06/iPhone-17-review", "/tv/s01e02", "/h1n1", "/PlayStation5", "/tickets/2026", "/credits"]
    lines = [request_line(page) for page in [*personal, f"/view?id={TOKEN}", "/news?to=a@example.com&token=b&page=2"]]
    lines += [request_line(page, login="ed") for page in ["/people/ed", *plain]]
    assert pages(sessions(lines)) == sorted([*plain, "/news?page=2", "/view?*"])


def test_a_query_that_few_have_used_is_hidden_and_its_view_still_counts(sessions, request_line):
    lines = [request_line("/shop?kind=tents", agent=browser) for browser in BROWSERS]
    lines += [
        request_line("/search?q=a+divorce", 0),
        request_line("/a?lang=de&p=12", 9, "/search?q=a+divorce"),
        request_line("/search?q=hives", 20, "/a?lang=de&p=12"),
        request_line("/a?p=1&pin=4821", 30, "/search?q=hives"),
    ]
    run = sessions(lines, "--transitions")
    assert sorted(run.frame("page_stats", ["page", "views", "users"]).rows()) == [
        ("/a?*", 1, 1),
        ("/a?lang=de&p=12", 1, 1),
        ("/search?*", 2, 1),
        ("/shop?kind=tents", 5, 5),
    ]
    assert run.manifest["counts"]["sessions"] == 6
    everything = str([run.frame(table).rows() for table in run.manifest["tables"]])
    assert not any(word in everything for word in ("divorce", "hives", "pin="))


def test_it_takes_five_browsers_to_name_a_query_and_links_too_for_a_token_and_no_count_names_a_search(
    sessions, request_line, tmp_path
):
    def seen(page, agents, referrer="/golf"):
        return [request_line(page, 99 * n, referrer, f"10.{n}.7.7", agent) for n, agent in enumerate(agents)]

    updated = [f"Mozilla/5.0 (X11) Firefox/{version}.0" for version in range(130, 140)]
    lines = [
        *seen("/golf", BROWSERS, "-"),
        *seen("/a?one=traveller", updated),
        *seen("/b?a=crowd", ["-"] * 50),
        *seen(f"/linked/{TOKEN}", BROWSERS),
        *seen(f"/linked-for-four/{TOKEN}", BROWSERS[:4] * 2),
        *seen(f"/passed-round/{TOKEN}", BROWSERS * 12, "https://mail.example/inbox"),
        *seen("/?s=golf", BROWSERS * 12),
        *seen("/c?suchwort=golf+lessons", BROWSERS),
    ]
    public = ["/?*", "/a?*", "/b?a=crowd", "/c?*", "/golf", f"/linked/{TOKEN}"]
    assert pages(sessions(lines)) == public
    (tmp_path / "links.csv").write_text(f"source,target\n/golf,/passed-round/{TOKEN}\n")
    assert pages(sessions(lines, "--links", tmp_path / "links.csv")) == [*public, f"/passed-round/{TOKEN}"]


def test_a_site_that_loses_many_views_as_private_is_told_how_to_keep_them(sessions, request_line):
    lines = [request_line(f"/story/{TOKEN}{n}", client=f"192.0.2.{n}") for n in range(60)]
    (note,) = sessions([*lines, request_line("/")]).manifest["notes"]
    assert note.startswith("60 requests were dropped as private")


@pytest.fixture
def restricted(admatch, tmp_path):
    """Of these listed pages, those that a run of the lines does not name as public."""

    def run(listed, lines):
        (tmp_path / "access.log").write_text("\n".join(lines))
        pl.DataFrame({"url": listed, "text": "Golf lessons cure a slice off the tee."}).write_csv(
            tmp_path / "pages.csv"
        )
        inputs = "--logs", tmp_path / "access.log", "--pages", tmp_path / "pages.csv"
        admatch("segments", *inputs, "--out", tmp_path / "out")
        named = open_run(str(tmp_path / "out")).frame("pages").filter(~pl.col("restricted"))["page"]
        return set(listed) - set(named)

    return run


def test_a_listed_page_that_the_log_shows_behind_a_password_is_restricted(restricted, request_line):
    answers = {
        "/clients/a": [{"status": 401}],
        "/clients/never-asked-for": [],
        "/golf/forbidden": [{"status": 403}],
        "/golf/members": [{"login": "member"}] * 3,
        "/golf/in-a-log-with-no-logins": [{"status": 401}, {}, {}, {}],
    }
    public = {
        "/golf/slice": [{"status": 403}] * 9 + [{"status": 401}, {"login": "member"}] + [{}] * 9,
        "/golf/never-asked-for": [],
        "/clients-speak": [{"status": 403, "agent": "Googlebot/2.1"}, {"status": 401, "method": "POST"}],
        "/2026/in-a-folder-with-no-index": [],
    }
    lines = [
        request_line(page, 99 * n, **line) for page, own in (answers | public).items() for n, line in enumerate(own)
    ]
    assert restricted([*answers, *public], [*lines, request_line("/2026/", status=403)]) == set(answers)


def test_a_site_that_is_wholly_behind_a_login_keeps_its_pages(restricted, request_line):
    lines = [request_line(page, login="staff") for page in ("/a", "/b")]
    lines += [request_line("/a", status=401), request_line("/board", status=403)]
    assert restricted(["/a", "/b", "/board"], lines) == {"/board"}
