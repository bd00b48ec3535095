"""Which requests are people's page views, and whose they are."""

import json

import polars as pl
import pytest

from matching.logs.page_rules import Drop, judge_agents


def pages(run):
    return sorted(run.frame("page_stats")["page"])


def dropped(run):
    counts = run.manifest["counts"]
    assert counts["requests"] == counts["pageviews"] + sum(counts.get("dropped", {}).values())
    return counts.get("dropped", {})


def test_each_request_that_is_no_page_view_is_counted_under_its_reason(sessions, request_line):
    reasons = {
        "asset": ["/a.CSS?v=2", "/img/b.png", "/wp-content/x", "/robots.txt"],
        "feed": ["/feed/", "/blog/rss.xml", "/?feed=rss2"],
        "health_check": ["/healthz", "/server-status?auto"],
        "api": ["/api/v1/posts", "/wp-json/wp/v2", "/data.json"],
        "prefetch": ["/a?_rsc=1x2"],
        "private": ["/wp-admin/", "/login?next=1", "/en/account/orders", "/checkout", "/u/ann%40example.com"],
    }
    kept = ["/", "/health", "/health/accounts-of-sleep", "/wiki/Atom", "/apiary", "/v1.2", "/a.php?img=b.png"]
    lines = [request_line(page, 9) for group in reasons.values() for page in group] + list(map(request_line, kept))
    lines += [request_line("/x", status=status) for status in (404, 500, 301, 206)]
    lines += [request_line("/", status=304), request_line("/x", method="POST"), request_line("/x", method="HEAD")]
    lines += [request_line("/x", agent=agent) for agent in ("Googlebot/2.1", "curl/8.5.0", "YandexImages/3.0")]
    run = sessions(lines)
    assert pages(run) == sorted(page.replace("img=b.png", "*") for page in kept)
    others = {"error": 2, "redirect_or_partial": 2, "not_get": 2, "crawler": 3}
    assert dropped(run) == {reason: len(group) for reason, group in reasons.items()} | others


def test_headers_tell_a_prefetch_and_what_is_not_html(sessions):
    line = {"remote_addr": "192.0.2.1", "msec": 1781008205, "request": "GET /a HTTP/2.0", "status": 200}
    extras = {}, {"http_sec_purpose": "prefetch;prerender"}, {"sent_http_content_type": "image/png"}
    assert dropped(sessions([json.dumps(line | extra) for extra in extras])) == {"prefetch": 1, "asset": 1}


def test_spellings_of_a_page_are_one_page(sessions, request_line):
    spellings = [
        "/café",
        "/caf%C3%A9/",
        "/caf%c3%a9/index.html",
        "/café?utm_source=x&fbclid=1",
        "/café;jsessionid=A1#b",
    ]
    assert pages(sessions(map(request_line, [*spellings, "/?p=12", "/?p=13"]))) == ["/?p=12", "/?p=13", "/café"]


def test_patterns_and_dates_choose_page_views(sessions, request_line):
    lines = list(map(request_line, ["/blog", "/blog/a", "/blog/old/b", "/blogroll", "/api/guide", "/api/logo.png"]))
    assert pages(sessions(lines, "--include", "/blog/*", "/api/*", "--exclude", "*/old")) == [
        "/api/guide",
        "/blog",
        "/blog/a",
    ]
    days = [request_line(f"/june-{9 + day}", day * 86_400 + 13 * 3600, offset="-0700") for day in range(4)]
    assert pages(sessions(days, "--since", "2026-06-10", "--until", "2026-06-11")) == ["/june-10", "/june-11"]


def test_a_log_with_no_page_view_fails_and_says_where_the_requests_went(sessions, request_line):
    assert "2 for images, scripts or files" in sessions([request_line("/a.png"), request_line("/b.css")], expect=2)


def test_a_user_is_a_login_else_a_cookie_else_an_address_with_its_agent(sessions, request_line):
    lines = [
        *(request_line("/a", client=f"192.0.2.{n}", login="editor", trailer=f' "id={n}"') for n in (1, 2)),
        *(request_line("/a", client=f"192.0.2.{n}", trailer=f' "theme={n}; id=7"') for n in (3, 4)),
        *(request_line("/a", client="192.0.2.5", agent=agent) for agent in ("Firefox/1", "Firefox/1", "Firefox/2")),
    ]
    assert sessions(lines, "--user-cookie", "id").manifest["counts"]["users"] == 4
    assert sessions(lines).manifest["counts"]["users"] == 5
    assert "--user-cookie uid: no page view has it" in sessions(lines, "--user-cookie", "uid", expect=2)


def test_ids_last_only_with_the_users_own_key(sessions, request_line, tmp_path):
    def ids(*options):
        return sessions([request_line("/a")], *options).frame("sessions").select("user_id", "session_id").row(0)

    (key := tmp_path / "key").write_text("a secret of some length\n")
    assert ids("--key-file", key) == ids("--key-file", key)
    assert not set(ids()) & set(ids())
    assert not any(b"a secret" in file.read_bytes() for file in (tmp_path / "out").rglob("*.*") if file.is_file())
    key.write_text("short")
    assert "can be guessed" in sessions([request_line("/a")], "--key-file", key, expect=2)


@pytest.mark.parametrize("pattern", ["/my café/*", "/my%20caf%C3%A9", "https://example.com/my%20café/", "my café"])
def test_a_pattern_may_be_spelt_as_a_browser_shows_it(sessions, request_line, pattern):
    assert pages(sessions(map(request_line, ["/", "/my%20caf%c3%a9/menu"]), "--exclude", pattern)) == ["/"]


def test_machines_that_claim_to_be_browsers_go_and_keen_readers_stay(sessions, request_line):
    visitors = {
        "burst": [(f"/{n}", n // 3) for n in range(150)],
        "stamina": [(f"/{n}", 5 * n) for n in range(700)],
        "sleepless": [(f"/{n}", 14 * 3600 + 400 * n) for n in range(210)],
        "polling": [("/", 300 * n) for n in range(100)],
        "polite": [("/robots.txt", 0), ("/a", 5)],
        "keen": [(f"/{n}", 40 * n + n % 7) for n in range(900)],
        "tabs": [(f"/{n}", 0) for n in range(60)],
        "live-blog": [("/", 90 * n + n * n % 50) for n in range(200)],
        "curious": [("/a", 0), ("/robots.txt", 5)],
    }
    run = sessions([request_line(*view, client=name, agent="-") for name, views in visitors.items() for view in views])
    assert dropped(run) == {"robot_behaviour": 150 + 700 + 210 + 100 + 1, "asset": 2}


def test_a_visitor_who_probes_for_secrets_is_no_reader(sessions, request_line):
    probes = ["/.env", "/.env.production", "/.git/config", "/wp-config.php.bak"]
    lines = [request_line(probe, client=f"192.0.2.{n}", status=404) for n, probe in enumerate(probes)]
    lines += [request_line("/a", 1, client=f"192.0.2.{n}") for n in range(len(probes))]
    lines += [request_line(page, client="reader") for page in ("/readme.html", "/docs/readme.html", "/.environs")]
    run = sessions(lines)
    assert pages(run) == ["/.environs", "/docs/readme.html"]
    assert dropped(run) == {"error": 4, "robot_behaviour": 4, "asset": 1}


def test_a_proxy_is_noticed_and_its_visitors_come_back_with_the_forwarded_field(sessions, request_line):
    lines = [request_line("/a", n, client="10.0.0.1", trailer=f' "198.51.{n % 100}.7"') for n in range(5100)]
    lines.append(request_line("/a"))
    run = sessions(lines, "--forwarded-for", "none")
    assert dropped(run) == {"shared_address": 5100}
    assert "--forwarded-for" in run.manifest["notes"][0]
    assert sessions(lines).manifest["counts"]["users"] == 101


@pytest.mark.parametrize(
    ("field", "users", "clue"), [('"192.0.2.{}"', 10, "forwarded address"), ('"-"', 30, "Cloudflare")]
)
def test_behind_a_cdn_the_summary_says_whose_addresses_count(sessions, request_line, field, users, clue):
    run = sessions(request_line("/a", client=f"172.68.0.{n}", trailer=" " + field.format(n // 3)) for n in range(30))
    (note,) = run.manifest["notes"]
    assert (run.manifest["counts"]["users"], clue in note) == (users, True)


def test_a_device_that_changes_its_ipv6_address_is_one_user(sessions, request_line):
    phone = [
        "2001:db8:0:34:a1f1:77b1:9c:1d1",
        "2001:0DB8:0000:0034::2",
        "2001:db8::34:1:2:3:4",
        "[2001:db8:0:34::9]:80",
    ]
    others = ["2001:db8:0:35::2", "2001:db8::34", "64:ff9b::c000:201", "64:ff9b::c000:202", "::ffff:192.0.2.1"]
    run = sessions([request_line("/a", client=client) for client in phone + others])
    assert sorted(run.frame("sessions")["views"]) == [1, 1, 1, 1, 1, 4]


def test_a_login_from_a_crowd_of_addresses_is_no_user(sessions, request_line):
    lines = [request_line("/a", client=f"192.0.2.{n}", login="library" if n < 50 else "editor") for n in range(55)]
    assert sessions(lines).manifest["counts"]["users"] == 51


def test_agents_that_fetch_for_ai_models_are_crawlers_and_browsers_in_apps_are_not():
    chrome = "Mozilla/5.0 (Linux; Android 14; K) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/126.0.0.0 Safari/537.36"
    machines = ["anthropic-ai", "cohere-ai", "meta-externalagent/1.1", "meta-externalfetcher/1.1", "unheard-of.ai/2"]
    machines += [f"{chrome}; {name}" for name in ("Perplexity-User/1.0", "Unlisted-User/1.0", "Google-NotebookLM")]
    machines += ["admatch-bot/0.2.0 (reads the pages of its own site)"]
    people = [f"{chrome} {app}" for app in ("", "[FB_IAB/FB4A;FBAV/470.0;]", "Instagram 337.0", "HuaweiBrowser/15.0")]
    people += [chrome.replace("; K", "; ASUS_AI2302")]
    assert judge_agents(pl.Series(machines + people))["drop"].to_list() == [Drop.CRAWLER] * 9 + [Drop.KEPT] * 5


@pytest.mark.parametrize("heuristics", ["h2", "h2,h3"])
def test_a_call_that_a_page_makes_to_its_own_address_is_no_view(sessions, request_line, heuristics):
    calls = [("/a-post", "/a-post?cf_action=sync_comments&post_id=7", 0), ("/a-post", "/a-post?count=1", 10)]
    calls += [("/?p=7", "/?p=7&cf_action=sync_comments", 2)]
    clicks = [("/a-post", "/a-post?count=1", 11), ("/tents", "/tents?sort=price", 3), ("/tents", "/tents?page=2", 3)]
    clicks += [("/", "/?option=com_content", 3), ("/find", "/find?q=tents", 3), ("/a-post", "/another?count=1", 3)]
    lines = []
    for user, (page, then, seconds) in enumerate(calls + clicks):
        lines += [request_line(then, seconds, page, f"192.0.2.{user}"), request_line(page, client=f"192.0.2.{user}")]
    assert dropped(sessions(lines, "--heuristics", heuristics)) == {"background_call": len(calls)}


def test_a_page_that_fetches_itself_is_seen_once(sessions, request_line):
    lines = [request_line("/live"), *(request_line(f"/live?_={n}", 8 * n, "/live") for n in range(5))]
    assert dropped(sessions([*lines, request_line("/live", 50, "/live")])) == {"background_call": 5}


def test_a_stray_host_changes_no_key(sessions, request_line):
    hosts = ["example.com"] * 20 + ["WWW.example.com:443", "192.0.2.80", "stray.example"]
    run = sessions([request_line("/a", host=host) for host in hosts])
    assert (pages(run), dropped(run)) == (["/a"], {"other_site": 1})


def test_two_sites_stop_the_run_until_they_are_named_and_then_stay_apart(sessions, request_line):
    lines = [request_line("/a", host=host) for host in ("a.example", "b.example") for _ in range(10)]
    assert "--site a.example" in sessions(lines, expect=2)
    assert pages(sessions(lines, "--site", "www.b.example")) == ["/a"]
    assert pages(sessions(lines, "--site", "a.example", "--site", "b.example")) == ["a.example/a", "b.example/a"]
    assert "has no page view of it" in sessions(lines, "--site", "c.example", expect=2)


def test_without_hosts_the_site_is_the_referrer_whose_paths_the_log_holds(sessions, request_line):
    lines = [request_line("/a", n, "https://search.example/find") for n in range(9)] + [request_line("/b", 20, "/a")]
    assert sessions(lines).manifest["findings"]["sites"] == ["example.com"]
