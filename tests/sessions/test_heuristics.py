"""Sessions, on cases that can be worked out on paper and against a slow obvious version."""

import random
from collections import Counter, defaultdict
from datetime import timedelta

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from beam_jobs.runners import spill_store
from beam_jobs.transforms import logs as log_transforms
from beam_jobs.transforms import sessions as session_transforms
from matching.storage.runs import open_run

TABLES = ("pageviews", "sessions", "page_stats", "transitions")


def paths(run):
    """Each session as text, in order of start; an inferred page is in brackets."""
    page = pl.when("inferred").then(pl.format("({})", "page")).otherwise("page")
    views = run.frame("pageviews").sort("time", "step").group_by("session_id", maintain_order=True)
    return views.agg(path=page.str.join(" "))["path"].to_list()


@pytest.fixture
def visit(request_line):
    return lambda *views: [request_line(*view) for view in views]


def test_h1_ends_a_session_by_its_length_and_h2_by_a_pause(sessions, visit):
    lines = visit(("/a", 0), ("/b", 1000), ("/c", 1800), ("/d", 1801), ("/e", 3601), ("/f", 5402))
    assert paths(sessions(lines, "--heuristics", "h1")) == ["/a /b /c", "/d /e", "/f"]
    assert paths(sessions(lines, "--heuristics", "h2")) == ["/a /b /c /d /e", "/f"]
    assert paths(sessions(lines, "--heuristics", "h1,h2", "--gap", "15m")) == ["/a", "/b /c /d", "/e", "/f"]


def test_the_back_button_is_put_back_and_counts_as_no_view(sessions, visit):
    run = sessions(visit(("/a", 0), ("/b", 10, "/a"), ("/c", 30, "/b"), ("/d", 70, "/a")), "--transitions")
    assert paths(run) == ["/a /b /c (/b) (/a) /d"]
    assert run.frame("pageviews")["dwell_s"].to_list() == [10, 20, 40, None, None, None]
    assert run.frame("sessions").select("views", "entry_page", "exit_page").row(0) == (4, "/a", "/d")
    assert run.frame("page_stats")["views"].to_list() == [1] * 4
    assert sorted(run.frame("transitions").rows()) == [("/a", "/b", 1), ("/a", "/d", 1), ("/b", "/c", 1)]


def test_two_tabs_are_two_sessions(sessions, visit):
    lines = visit(("/a", 0), ("/x", 20, "https://search.example/"), ("/b", 30, "/a"), ("/y", 40, "/x"))
    assert paths(sessions(lines)) == ["/a /b", "/x /y"]


def test_an_empty_referrer_continues_a_session_only_within_the_grace(sessions, visit):
    assert paths(sessions(visit(("/a", 0), ("/b", 10, "/a"), ("/c", 12), ("/d", 60)))) == ["/a /b /c", "/d"]


def test_a_reload_with_no_referrer_starts_no_session(sessions, visit):
    reloads = [("/a", 20), ("/x", 30, "https://search.example/"), ("/a", 75), ("/a", 2000)]
    lines = visit(("/a", 0, "https://search.example/"), *reloads, ("/b", 2010, "/a"))
    assert paths(sessions(lines)) == ["/a /a /a", "/x", "/a /b"]


def test_views_of_one_second_do_not_go_by_their_place_in_the_file(sessions, request_line):
    def visit(user):
        referrers = ("-", "https://search.example/", f"/{user}")
        return [request_line(f"/{user}", 30 * (n // 2), referrers[n], f"192.0.2.{user}") for n in range(3)]

    lines = [line for user in range(20) for line in visit(user)]
    assert sorted(paths(sessions(lines))) == sorted(paths(sessions(lines[::-1])))


def test_views_of_one_second_follow_their_referrers(sessions, visit):
    lines = visit(*((f"/{step}", 0, f"/{step - 1}") for step in (3, 1, 4, 2)), ("/0", 0))
    assert paths(sessions(lines)) == ["/0 /1 /2 /3 /4"]


def test_a_login_page_on_the_way_does_not_split_a_session(sessions, visit):
    lines = visit(("/a", 0), ("/b", 10, "/a"), ("/login", 20, "/b"), ("/c", 50, "/login"))
    assert paths(sessions(lines)) == ["/a /b /c"]


def test_lines_with_no_referrer_field_go_by_time_even_among_others(sessions, visit):
    common = [line.partition(' "-"')[0].replace("192.0.2.1", "192.0.2.2") for line in visit(("/x", 5), ("/y", 90))]
    assert paths(sessions(visit(("/a", 0), ("/b", 10, "/a")) + common)) == ["/a /b", "/x /y"]


def test_referrers_cut_down_to_the_origin_are_not_followed(sessions, request_line):
    lines = [request_line(f"/{view}", 20 * view, "/", host="example.com") for view in range(100)]
    run = sessions(lines)
    assert run.manifest["counts"]["sessions"] == 1
    assert "only its home page" in " ".join(run.manifest["notes"])


def test_links_stand_in_for_referrers(sessions, visit, tmp_path):
    (tmp_path / "links.csv").write_text("source,target\n/a,/b\n/a,/c\n/b,/a\n/c,/a\n")
    lines = visit(("/a", 0), ("/b", 10), ("/c", 20), ("/unlinked", 30), ("/after-a-page-with-no-known-links", 40))
    found = paths(sessions(lines, "--links", tmp_path / "links.csv"))
    assert found == ["/a /b (/a) /c", "/unlinked /after-a-page-with-no-known-links"]


def test_weekday_and_daypart_are_the_sites(sessions, request_line):
    late = [request_line("/a", 13 * 3600, offset="-0700")]  # 23:00 on a Tuesday

    def fields(*options):
        return sessions(late, *options).frame("sessions").select("weekday", "daypart", "network").row(0)

    assert fields() == ("Tue", "evening", "192.0")
    assert fields("--timezone", "Europe/Paris") == ("Wed", "morning", "192.0")


def test_a_log_with_no_month_has_no_weekday(sessions):
    run = sessions(['a.example [29:14:53:25] "GET /a HTTP/1.0" 200 5'])
    assert run.frame("sessions").select("weekday", "daypart", "network").row(0) == (None, "afternoon", None)


VIEWS = st.lists(st.tuples(st.integers(1, 3), st.integers(0, 40), st.sampled_from("abc")), min_size=1, max_size=60)


@settings(max_examples=5)
@given(VIEWS)
def test_time_rules_and_page_figures_match_a_slow_version(sessions, request_line, views):
    times = defaultdict(list)
    for user, slot, _ in views:
        times[user].append(slot * 300)
    expected = Counter()
    for seconds in map(sorted, times.values()):
        runs = [[seconds[0]]]
        for second in seconds[1:]:
            if second - runs[-1][-1] > 900 or second - runs[-1][0] > 1800:
                runs.append([])
            runs[-1].append(second)
        expected.update((timedelta(seconds=run[-1] - run[0]), len(run)) for run in runs)

    lines = [request_line(f"/{page}", slot * 300, client=f"192.0.2.{user}") for user, slot, page in views]
    run = sessions(lines, "--heuristics", "h1,h2", "--gap", "15m")
    assert Counter(run.frame("sessions").select(pl.col("end") - pl.col("start"), "views").rows()) == expected
    assert run.frame("sessions")["session_id"].is_unique().all()
    figures = (
        run.frame("pageviews")
        .group_by("page")
        .agg(
            views=pl.len(),
            users=pl.n_unique("user_id"),
            entries=(pl.col("step") == 1).sum(),
            exits=pl.col("dwell_s").null_count(),
            mean_dwell_s=pl.mean("dwell_s").round(6),
        )
    )
    stats = run.frame("page_stats").with_columns(pl.col("mean_dwell_s").round(6))
    assert stats.sort("page").rows() == figures.sort("page").rows()


@pytest.mark.parametrize("seed", range(2))
def test_any_order_split_and_sharding_gives_the_same_tables(admatch, request_line, tmp_path, monkeypatch, seed):
    rng = random.Random(seed)
    lines = [
        request_line(f"/{rng.randrange(9)}", 13 * 3600 + 60 * rng.randrange(120), f"/{rng.randrange(9)}", f"::{n % 20}")
        for n in range(1500)
    ]
    (tmp_path / "key").write_text("sixteen characters")

    def tables(name, files):
        (tmp_path / name).mkdir()
        for part in range(files):
            (tmp_path / name / f"{part}.log").write_text("\n".join(lines[part::files]))
        admatch(
            "sessions",
            "--transitions",
            "--logs",
            tmp_path / name,
            "--key-file",
            tmp_path / "key",
            "--out",
            tmp_path / f"{name}-out",
        )
        return [open_run(str(tmp_path / f"{name}-out")).frame(table).sort(pl.all()).rows() for table in TABLES]

    whole = tables("whole", 1)
    rng.shuffle(lines)
    monkeypatch.setattr(session_transforms, "_logs_per_shard", lambda weight: weight // 20)
    monkeypatch.setattr(log_transforms, "_piece_size", lambda job, logs: 20_000)
    monkeypatch.setattr(spill_store.SPILL_STORE, "_budget", 10_000)
    assert tables("split", 3) == whole
