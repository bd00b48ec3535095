"""`admatch fetch`, against servers that the tests start on the loopback address."""

import gzip
import hashlib
import shutil
import threading
import time
import tracemalloc
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import polars as pl
import pytest

from matching.errors import InputError
from matching.logs.page_rules import Drop, judge_agents
from matching.logs.settings import ViewSettings
from matching.sources.fetching import client, site
from matching.sources.fetching.settings import FetchSettings
from matching.storage.locks import sole_writer
from matching.storage.runs import open_run
from tests.sources.sites import STORY, access_in, log_of, pages_in


def page(title, *links, head=""):
    anchors = "".join(f'<a href="{link}">more</a>' for link in links)
    return f"<html><head><title>{title}</title>{head}</head><body><p>{title}: {STORY}</p><nav>{anchors}</nav></body>"


class Site:
    """Each of its `files` is a body, (status, headers, body), a list of those to give in turn, or a function."""

    def __init__(self, out):
        self.files, self.log, self.out, this = {"/": page("Home")}, [], out, self

        class Handler(BaseHTTPRequestHandler):
            protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

            def do_GET(self):
                answer = this.files.get(self.path, (404, {}, ""))
                if callable(answer):
                    self.close_connection = True
                    answer(self)
                    return
                if isinstance(answer, list):
                    answer = answer.pop(0) if len(answer) > 1 else answer[0]
                status, headers, body = answer if isinstance(answer, tuple) else (200, {}, answer)
                body = body.encode() if isinstance(body, str) else body
                tag = f'"{hashlib.sha256(body).hexdigest()}"'
                if status == 200 and self.headers["If-None-Match"] == tag:
                    status, body = 304, b""
                this.log.append((self.path, status, time.monotonic(), self.headers["User-Agent"]))
                self.send_response(status)
                for name, value in ({"ETag": tag, "Content-Length": len(body)} | headers).items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(body)

            def log_message(self, *_):
                pass

        self.server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.server.handle_error = lambda *_: None  # a client may hang up
        self.url = f"http://127.0.0.1:{self.server.server_port}"
        threading.Thread(target=self.server.serve_forever, args=(0.01,), daemon=True).start()

    def close(self):
        self.server.shutdown()
        self.server.server_close()

    def sitemap(self, *paths, date=""):
        urls = (path if "://" in path else self.url + path for path in paths)
        entries = "".join(f"<url><loc>{url}</loc><lastmod>{date}</lastmod></url>" for url in urls)
        return f'<urlset xmlns="http://www.sitemaps.org/schemas/sitemap/0.9">{entries}</urlset>'

    def publish(self, *paths, date=""):
        self.files |= {path: page(path) for path in paths if path not in self.files}
        self.files["/sitemap.xml"] = self.sitemap(*paths, date=date)

    def fetch(self, in_logs=None, show=lambda _: None, views=None, **settings):
        self.log.clear()
        settings, views = FetchSettings(**{"rate": 1000} | settings), views or ViewSettings()
        lines = site.fetch_site(self.url, str(self.out), settings, views, in_logs and (lambda: in_logs), show)
        return "\n".join(f"{label}: {text}" for label, text in lines)

    def asked(self, status=None):
        return [path for path, got, *_ in self.log if status in (None, got)]

    def pages(self):
        return set(pages_in(self.out)) - {"/"}


@pytest.fixture
def live(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.setattr(client, "_FIRST_WAIT", 0.01)
    served = Site(tmp_path / "pages")
    yield served
    served.close()


@pytest.fixture
def other(tmp_path):
    served = Site(tmp_path / "other")
    yield served
    served.close()


def moved(target):
    return 301, {"Location": target}, ""


def test_pages_are_found_by_robots_txt_indexes_and_feeds_and_no_link_is_followed(live):
    live.files |= {
        "/": page("Home", "/linked", head='<link rel="alternate" type="application/rss+xml" href="/news.rss">'),
        "/robots.txt": f"Sitemap: {live.url}/maps.xml",
        "/maps.xml": "<sitemapindex>"
        + "".join(f"<sitemap><loc>{live.url}/{name}</loc></sitemap>" for name in ("a.xml.gz", "b.txt", "maps.xml"))
        + "</sitemapindex>",
        "/a.xml.gz": gzip.compress(live.sitemap("/golf/", "/café", "/golf").encode()),
        "/b.txt": f"{live.url}/bread\n",
        "/news.rss": f"<rss><channel><item><link>{live.url}/latest</link></item></channel></rss>",
        "/golf": moved("/golf/"),
        **{path: page(path, "/linked") for path in ("/golf/", "/caf%C3%A9", "/bread", "/latest", "/linked")},
    }
    assert "5 new" in live.fetch()
    assert live.pages() == {"/golf", "/café", "/bread", "/latest"}
    golf = pages_in(live.out)["/golf"]
    assert (golf["url"], golf["text"], golf["links"]) == (f"{live.url}/golf/", f"/golf/: {STORY}".strip(), ["/linked"])
    assert len(live.asked()) == len(set(live.asked()))


PRIVATE = [
    "/unsubscribe/k3j9",
    "/newsletter/unsubscribe?list=2",
    "/account/orders",
    "/wp-admin/",
    "/read?token=s3cret",
    "/to/ann@example.com",
    "/?s=my+name",
    "/shop?add-to-cart=7",
]


def test_links_are_followed_where_nothing_lists_the_pages_but_none_that_may_be_somebodys_own(live):
    risky = [*PRIVATE, "/booking/9f1c2e7a-55b1-4c0d-8a3e-7d2f6b1c9e04", "/a?who=ann", "/photo.jpg"]
    live.files |= {"/": page("Home", "/a?utm_source=x#top", *risky), "/a": page("A", "/", "b"), "/b": page("B")}
    assert "links were followed" in live.fetch(max_pages=1)
    live.fetch()
    assert live.pages() == {"/a", "/b"}
    assert not set(live.asked()) & set(risky)


def test_links_stand_in_for_a_sitemap_that_never_was_but_not_for_one_that_fails_today(live):
    live.files |= {"/robots.txt": "Sitemap: /sitemap.xml\nSitemap: http://[", "/": page("Home", "/a"), "/a": page("A")}
    assert "/sitemap.xml (status 404)" in live.fetch()
    assert live.pages() == {"/a"}
    live.publish("/a")
    live.fetch()
    live.files |= {"/sitemap.xml": (500, {}, ""), "/": page("Home", "/b"), "/b": page("B")}
    live.fetch()
    assert live.pages() == {"/a"}


def test_no_private_address_is_requested_even_from_a_sitemap_or_a_redirect(live):
    live.files["/members"] = moved("/login?next=/members")
    live.publish("/golf", "/members", "/hidden/a", *PRIVATE)
    summary = live.fetch(views=ViewSettings(exclude=("/hidden/*",)))
    assert set(live.asked()) == {"/robots.txt", "/", "/sitemap.xml", "/golf", "/members"}
    assert access_in(live.out)["/members"] == "restricted"
    assert "8 private" in summary
    assert "k3j9" not in summary


def test_it_stays_on_the_site(live, other):
    live.files |= {
        "/robots.txt": f"Sitemap: {other.url}/sitemap.xml\nSitemap: {live.url}/sitemap.xml",
        "/away": moved(f"{other.url}/"),
        "/trick": moved(f"{live.url}@{other.url.removeprefix('http://')}/"),
        "/file": moved("file:///nowhere"),
        "/loop": moved("/loop"),
    }
    live.publish("/golf", "/away", "/trick", "/file", "/loop", f"{other.url}/a")
    summary = live.fetch()
    assert (live.pages(), other.log) == ({"/golf"}, [])
    assert "4 on another host" in summary
    assert "over 5 redirects" in summary
    live.files["/"] = moved(f"{other.url}/")
    with pytest.raises(InputError, match="If that is your site, name it"):
        live.fetch()


@pytest.mark.parametrize(
    ("url", "is_own"),
    [
        ("http://www.daily.example/a", True),
        ("https://DAILY.example:443", True),
        ("https://daily.example:8443/", False),
        ("https://shop.daily.example/", False),
        ("https://daily.example.org/", False),
    ],
)
def test_the_site_is_its_host_and_that_hosts_www_twin(url, is_own):
    assert client.Client("daily.example", FetchSettings()).is_own(url) == is_own


def test_robots_txt_is_obeyed_and_a_page_that_it_closes_is_dropped(live):
    live.publish("/golf", "/politics/bill", date="2020-01-01")
    live.fetch()
    live.files["/robots.txt"] = "User-agent: *\nDisallow: /\n\nUser-agent: admatch-bot\nDisallow: /politics/\n"
    assert "1 closed by robots.txt" in live.fetch()
    assert (live.pages(), "/politics/bill" in live.asked()) == ({"/golf"}, False)


@pytest.mark.parametrize(
    ("robots", "message"), [("User-agent: *\nDisallow: /", "User-agent: admatch-bot"), ((500, {}, ""), "status 500")]
)
def test_a_robots_txt_that_closes_the_site_or_fails_stops_the_call(live, robots, message):
    live.files["/robots.txt"] = robots
    with pytest.raises(InputError, match=message):
        live.fetch()
    assert live.asked() == ["/robots.txt"]


@pytest.mark.parametrize(("robots", "rate"), [("", 20), ("User-agent: *\nCrawl-delay: 0.05", 1000)])
def test_it_names_itself_as_a_crawler_and_keeps_its_rate(live, robots, rate):
    live.files["/robots.txt"] = robots
    live.publish("/a", "/b", "/c")
    start = time.monotonic()
    live.fetch(rate=rate)
    assert live.log[-1][2] - start >= 0.05 * (len(live.log) - 2)
    assert set(judge_agents(pl.Series([agent for *_, agent in live.log]))["drop"]) == {Drop.CRAWLER}


def test_it_waits_as_long_as_a_busy_server_asks_and_stops_if_that_is_too_long(live):
    live.files |= {
        "/a": [(429, {"Retry-After": "1"}, ""), (503, {}, ""), page("A")],
        "/b": (503, {"Retry-After": "3600"}, ""),
    }
    live.publish("/a", "/b", "/c")
    assert "2 pages to go: the server asks for a pause of 3,600 seconds" in live.fetch()
    first, second, _ = (when for path, _, when, _ in live.log if path == "/a")
    assert second - first >= 1
    assert live.pages() == {"/a"}


def test_a_second_call_downloads_what_changed_drops_what_is_gone_and_keeps_what_fails(live):
    live.publish("/same", "/edited", "/gone", "/broken", "/moved", "/closed", "/away")
    live.fetch()
    live.files |= {"/edited": page("Later"), "/broken": (500, {}, ""), "/moved": moved("/new"), "/new": page("New")}
    live.files |= {"/gone": (410, {}, ""), "/closed": (401, {}, ""), "/away": (302, {"Location": "/"}, "")}
    summary = live.fetch()
    assert sorted(live.asked(200)) == ["/edited", "/new"]
    titles = {key: found["title"] for key, found in pages_in(live.out).items()}
    assert titles == {
        "/": "Home",
        "/same": "/same",
        "/edited": "Later",
        "/broken": "/broken",
        "/new": "New",
        "/away": "/away",
    }
    assert "1 new, 1 changed, 2 unchanged, 2 removed" in summary
    assert f"1 (status 500), such as {live.url}/broken" in summary


def test_a_sitemaps_dates_spare_the_requests_and_a_page_that_leaves_it_is_asked_for(live):
    live.publish("/a", "/b", date="2020-01-01T10:00:00Z")
    live.fetch()
    assert "2 not due" in live.fetch()
    assert live.asked() == ["/robots.txt", "/", "/sitemap.xml"]
    live.files["/a"] = page("Later")
    del live.files["/b"]
    live.publish("/a", date="2020-01-02T10:00:00Z")
    live.fetch()
    assert (live.pages(), pages_in(live.out)["/a"]["title"]) == ({"/a"}, "Later")


def test_a_recent_story_that_is_edited_under_the_same_date_is_read_the_next_night(live, monkeypatch):
    monkeypatch.setattr(site, "LATEST_PAGES", 1)
    live.publish("/old", date="2020-01-01T10:00:00Z")
    live.files |= {"/robots.txt": "Sitemap: /sitemap.xml\nSitemap: /news.xml", "/story": page("Walker missing")}
    live.files["/news.xml"] = live.sitemap("/story", date="2020-02-01T10:00:00Z")
    live.fetch()
    live.files["/story"] = page("Walker found dead")
    tomorrow = time.time() + 24 * 3600
    monkeypatch.setattr(time, "time", lambda: tomorrow)
    live.fetch()
    assert pages_in(live.out)["/story"]["title"] == "Walker found dead"
    assert "/old" not in live.asked()


def test_pages_with_no_date_take_turns(live, monkeypatch):
    monkeypatch.setattr(site, "UNDATED_PER_CALL", 2)
    live.publish("/a", "/b", "/c", "/d")
    turns = [live.fetch() and live.asked()[3:] for _ in range(3)]
    assert turns == [["/a", "/b", "/c", "/d"], ["/a", "/b"], ["/c", "/d"]]


def test_a_fault_of_https_suggests_http(live, monkeypatch):
    def fail(*_):
        raise client.Failed("[SSL: WRONG_VERSION_NUMBER] wrong version number")

    monkeypatch.setattr(client.Client, "get", fail)
    with pytest.raises(InputError, match="begin the address with http://"):
        live.fetch()


def test_a_site_that_is_down_loses_no_page(live):
    live.publish("/a")
    live.fetch()
    live.files.clear()
    with pytest.raises(InputError, match="status 404"):
        live.fetch()
    assert live.pages() == {"/a"}


def test_a_call_that_is_killed_loses_nothing(live, tmp_path):
    def copy_the_folder_as_a_kill_would_leave_it(progress):
        if progress.endswith("/c"):
            shutil.copytree(live.out, tmp_path / "left")

    live.publish("/a", "/b", "/c")
    live.fetch(show=copy_the_folder_as_a_kill_would_leave_it)
    live.out = tmp_path / "left"
    assert live.pages() == {"/a", "/b"}
    live.fetch()
    assert (live.asked(200), live.pages()) == (["/c"], {"/a", "/b", "/c"})


def test_the_busiest_pages_come_first_and_the_next_call_goes_on(live):
    live.publish("/a", "/b")
    live.files |= {"/c": moved("/c/"), "/c/": page("C")}
    assert "1 pages to go" in live.fetch(["/c", "/b", "/search?*"], max_pages=2)
    assert live.pages() == {"/b", "/c"}
    live.fetch(["/c", "/b"], max_pages=1)
    assert live.pages() == {"/a", "/b", "/c"}


def test_no_answer_can_fill_the_memory_or_hold_the_call_up(live, monkeypatch):
    def drip(handler):
        handler.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Type: text/html\r\n\r\n")
        for _ in range(10_000):
            handler.wfile.write(b" ")
            time.sleep(0.05)

    monkeypatch.setattr(client, "REQUEST_SECONDS", 1.5)
    bomb = gzip.compress(b" " * 20_000_000) * 100
    live.files |= {
        "/robots.txt": f"Sitemap: {live.url}/big.xml.gz\nSitemap: {live.url}/sitemap.xml",
        "/big.xml.gz": bomb,
        "/big": (200, {"Content-Encoding": "gzip"}, bomb),
        "/slow": drip,
        "/cut": lambda handler: handler.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\n<html>A"),
    }
    live.publish("/big", "/slow", "/cut", "/golf")
    tracemalloc.start()
    summary = live.fetch()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert live.pages() == {"/golf"}
    assert peak < 200e6
    assert all(cause in summary for cause in ("50 MB when unpacked", "limit of 10 MB", "no whole answer"))


def test_a_page_is_read_as_its_server_describes_it(live):
    shared = '<meta property="og:title" content="The Daily">'
    live.files |= {
        "/": page("The Daily", head=shared),
        "/polish": (200, {"Content-Type": "text/html; charset=iso-8859-2"}, page("Łódź", head=shared).encode("latin2")),
        "/thanks": (200, {"X-Robots-Tag": "noindex"}, page("Thanks")),
        "/paper": (200, {"Content-Type": "application/pdf"}, "%PDF"),
    }
    live.publish("/polish", "/thanks", "/paper")
    assert "1 not HTML" in live.fetch()
    assert access_in(live.out) == {"/": "public", "/polish": "public", "/thanks": "noindex"}
    assert pages_in(live.out)["/polish"]["title"] == "Łódź"


def test_the_folder_is_one_sites_and_one_calls(live, other):
    live.fetch()
    other.out = live.out
    with pytest.raises(InputError, match="holds the pages of"):
        other.fetch()
    with sole_writer(str(live.out)), pytest.raises(InputError, match="another admatch"):
        live.fetch()
    (live.out / "index.html").touch()
    with pytest.raises(InputError, match=r"other files, such as index\.html"):
        live.fetch()


def test_the_command_fetches_what_several_people_read(admatch, live, tmp_path):
    readers = {"/golf": 9, "/bread": 20, "/receipt-for-ann": 1, "/gone": 7}
    live.files |= {"/": page("Home", "/linked"), "/golf": page("Golf"), "/bread": page("Bread")}
    members = log_of({"/members-news": 9}).replace(" - - ", " - ann ")
    (tmp_path / "access.log").write_text(log_of(readers) + members)
    admatch("fetch", live.url, "--logs", tmp_path / "access.log", "--rate", 1000, "--out", live.out)
    assert [path for path in live.asked() if path in {*readers, "/linked", "/members-news"}] == [
        "/bread",
        "/golf",
        "/gone",
    ]
    assert live.pages() == {"/golf", "/bread"}


@pytest.mark.parametrize("with_agent", [True, False])
def test_its_requests_are_no_page_views(admatch, live, tmp_path, with_agent):
    live.publish("/a", "/b")
    live.fetch()
    own = "".join(
        f'192.0.2.7 - - [15/Mar/2026:10:00:00 +0000] "GET {path} HTTP/1.1" {status} 9'
        + f' "-" "{agent}"' * with_agent
        + "\n"
        for path, status, _, agent in live.log
    )
    readers = log_of({"/golf": 3})
    (tmp_path / "access.log").write_text(
        own + (readers if with_agent else readers.replace(' "-" "Mozilla/5.0 Safari"', ""))
    )
    admatch("sessions", "--logs", tmp_path / "access.log", "--out", tmp_path / "out")
    assert open_run(str(tmp_path / "out")).frame("page_stats")["page"].to_list() == ["/golf"]
