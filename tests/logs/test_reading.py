"""Every line is accounted for, however the log is stored or cut."""

import bz2
import gzip
import lzma

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from matching.logs import batches, window
from matching.logs.files import Piece, Range
from matching.logs.layouts import grammar_for
from matching.logs.requests import LogReader, reject_table, request_table
from matching.logs.settings import LogSettings
from matching.storage.compression import zstd
from matching.storage.files import LOCAL
from matching.storage.runs import open_run

IDLE = b'192.0.2.1 - - [09/Jun/2026:10:00:00 +0000] "-" 408 - "-" "-"'
ARCHIVES = {"gzip": gzip.compress, "bzip2": bz2.compress, "zstd": zstd.compress, "xz": lzma.compress}


def line(number):
    return b'192.0.2.1 - - [09/Jun/2026:10:00:00 +0000] "GET /%d HTTP/1.1" 200 5' % number


def log(count, start=0):
    return b"".join(line(number) + b"\n" for number in range(start, start + count))


def read(path, *cuts, has_directives=False, apart=False, log_format=None):
    """Requests and rejects, and the number of lines. The file is cut at `cuts`; `apart` gives a piece each."""
    settings = LogSettings((path,), log_format)
    reader = LogReader(LOCAL, settings, grammar_for(settings), None)
    ranges = [Range(path, start, stop, has_directives) for start, stop in zip([0, *cuts], [*cuts, None], strict=True)]
    pieces = [Piece(0, (range_,)) for range_ in ranges] if apart else [Piece(0, tuple(ranges))]
    read_batches = (batch for piece in pieces for batch in reader.batches(piece, reader.decoders()))
    tables = [(request_table(batch), reject_table(batch), len(batch.outcome)) for batch in read_batches]
    requests, rejects, lines = zip(*tables, strict=True)
    return pl.concat(requests).sort("offset"), pl.concat(rejects).sort("offset"), sum(lines)


@pytest.fixture
def parse(admatch, tmp_path):
    def run(files, *options, expect=0):
        (tmp_path / "logs").mkdir(exist_ok=True)
        for name, content in files.items():
            (tmp_path / "logs" / name).write_bytes(content)
        printed = admatch("parse", "--logs", tmp_path / "logs", *options, "--out", tmp_path / "out", expect=expect)
        return printed.err if expect else open_run(str(tmp_path / "out"))

    return run


ODD_LINES = st.one_of(
    st.integers(0, 99).map(line),
    st.sampled_from([b"", b"\r", b"\0" * 9 + line(7), IDLE, line(1)[:40], b'{"status": 200, "a": [{"', b"{" * 50]),
    st.binary(max_size=30).filter(lambda text: b"\n" not in text),
    st.tuples(st.integers(0, 70), st.binary(max_size=2)).map(
        lambda edit: (line(3)[: edit[0]] + edit[1] + line(3)[edit[0] + 1 :]).replace(b"\n", b"")
    ),
)


@given(st.lists(ODD_LINES, max_size=20), st.sets(st.integers(1, 900), max_size=5))
def test_any_bytes_cut_anywhere_give_the_same_lines(tmp_path_factory, lines, cuts):
    path = tmp_path_factory.mktemp("cut") / "access.log"
    path.write_bytes(content := b"\n".join([*lines, line(0)]))
    whole = read(str(path))
    parts = read(str(path), *sorted(cut for cut in cuts if cut < len(content)))
    assert whole[2] == parts[2] == len(lines) + 1
    assert whole[0].equals(parts[0])
    assert whole[1].equals(parts[1])


@given(st.sets(st.integers(1, 330), max_size=4))
def test_a_range_of_a_w3c_log_follows_the_fields_line_before_it(tmp_path_factory, cuts):
    path = tmp_path_factory.mktemp("w3c") / "access.log"
    first = "#Fields: date time c-ip cs-method cs-uri-stem sc-status\n" + "2026-06-09 10:00:00 ::1 GET /a 200\n" * 3
    second = "#Fields: date time cs-uri-stem cs-method c-ip sc-status\n" + "2026-06-09 10:00:00 /b GET ::1 200\n" * 4
    path.write_text(first + second)
    assert read(str(path), *sorted(cuts), has_directives=True)[0]["path"].to_list() == ["/a"] * 3 + ["/b"] * 4


@pytest.mark.parametrize(("before", "path"), [(b"\r ", "/b"), (b"\0\0", "/b"), (b"junk\0", "/a"), (b"\xbf", "/a")])
def test_a_range_and_the_whole_file_agree_on_what_is_a_fields_line(tmp_path, before, path):
    first = b"#Fields: date time c-ip cs-method cs-uri-stem cs-username sc-status\n"
    second = b"#Fields: date time c-ip cs-method cs-username cs-uri-stem sc-status\n"
    (tmp_path / "a.log").write_bytes(first + before + second + b"2026-06-09 10:00:00 ::1 GET /a /b 200\n")
    for cuts in ((), (len(first) + 1,), (len(first) + 30,)):
        assert read(str(tmp_path / "a.log"), *cuts, has_directives=True)[0]["path"].to_list() == [path]


def test_small_buffers_and_batches_lose_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(window, "READ_SIZE", 1000)
    monkeypatch.setattr(batches, "BATCH_LINES", 700)
    monkeypatch.setattr(batches, "_MOST_VALUES", 1000)
    (tmp_path / "access.log").write_bytes(content := log(3000) * 2)
    requests = read(str(tmp_path / "access.log"))[0]
    assert requests["path"].to_list() == [f"/{number}" for number in range(3000)] * 2
    assert requests["offset"][-1] == content.rindex(line(2999))


def test_bad_lines_are_listed_with_their_place_and_reason_but_not_their_text(parse):
    lines = {
        b"GARBAGE 192.0.2.99": "unknown format",
        IDLE: "idle connection",
        line(1).replace(b"Jun", b"Foo"): "bad time",
        line(1).replace(b"GET /1 HTTP/1.1", rb"\x16\x03\x01"): "bad request",
        line(1) + b' "-" "cut sho': "unknown format",
        b"x" * 5_000_000: "too long",
    }
    content = b"\n".join([line(0), b"", *lines, line(2)])
    run = parse({"a.log": content})
    assert run.frame("rejects").sort("offset").select("offset", "reason").rows() == [
        (content.index(text), reason) for text, reason in lines.items()
    ]
    assert run.manifest["counts"] == {"lines": 9, "requests": 2, "rejected": 6, "skipped": 1}


def test_archives_are_known_by_content_and_may_have_several_members(parse):
    files = {}
    for number, (name, compress) in enumerate(ARCHIVES.items()):
        content = log(50, start=50 * number)
        files[f"{name}.log"] = compress(content[:1000]) + compress(content[1000:])
    assert set(parse(files).frame("requests")["path"]) == {f"/{number}" for number in range(200)}


@pytest.mark.parametrize("name", ARCHIVES)
def test_a_truncated_archive_fails_the_run(parse, name):
    message = parse({"cut.log": ARCHIVES[name](log(20_000))[:-20]}, expect=2)
    assert "cut.log: the archive is truncated" in message


def test_a_copy_counts_once_even_if_it_is_archived_or_was_taken_earlier(parse, tmp_path):
    files = {"a.log": log(30), "a.log.gz": gzip.compress(log(30)), "early.log": log(10), "b.log": log(1) + log(5, 70)}
    run = parse(files, tmp_path / "logs/../logs/*.log")
    assert run.manifest["counts"]["lines"] == 36
    assert len(run.manifest["notes"]) == 2


@pytest.mark.parametrize("stored", [bytes, gzip.compress])
@pytest.mark.parametrize("later", [log(100, 40_000), log(30, 40_000)], ids=["runs on", "lies within"])
def test_a_log_that_starts_inside_another_is_refused(parse, stored, later):
    message = parse({"a.log": stored(log(40_050)), "b.log": stored(later)}, expect=2)
    assert "b.log repeats the lines of" in message
    assert f"a.log from byte {len(log(40_000)):,} on" in message


def test_two_servers_that_log_a_few_lines_alike_both_count(parse):
    run = parse({"a.log": log(50), "b.log": log(10, 20) + log(10, 100), "c.log": log(1, 49) + log(9, 200)})
    assert run.manifest["counts"]["requests"] == 80


def test_many_bad_lines_fail_the_run_unless_they_are_allowed(parse):
    files = {"a.log": log(100) + b"?\n" * 21, "b.log": log(1000, 100)}
    assert "a.log: 21 of 121 lines cannot be read" in parse(files, expect=2)
    assert parse(files, "--max-rejects", 0.2).manifest["counts"]["rejected"] == 21


def test_what_scanners_send_fails_no_file_however_new(parse):
    probe = line(0).replace(b'GET /0 HTTP/1.1" 200', rb'\x16\x03\x01" 400') + b"\n"
    run = parse({"access.log": probe, "access.log.1": log(3) + probe * 50})
    assert run.manifest["counts"] == {"lines": 54, "requests": 3, "rejected": 51, "skipped": 0}


def test_a_servers_own_messages_fail_no_containers_log(parse):
    talk = [
        b'web-1  | 2026/06/09 10:00:00 [error] 7#7: *1 open() "/a" failed, request: "GET /a HTTP/1.1"',
        b'[Tue Jun 09 10:00:00.1 2026] [core:error] [pid 7] AH00126: Invalid URI in request "GET"',
        b'{"log":"/docker-entrypoint.sh: Configuration complete\\n","stream":"stdout"}',
        b'{"level":"info","ts":1781008205.1,"msg":"serving initial configuration"}',
        b"Jun  9 10:00:00 lb haproxy[1]: Proxy web started.",
    ]
    reasons = parse({"a.log": b"\n".join([*talk * 30, line(0)])}).frame("rejects")["reason"]
    assert reasons.to_list() == ["server message"] * 150


def test_the_files_that_test_a_bucket_are_left_out(parse):
    files = {
        "ELBAccessLogTestFile": b"Enable AccessLog for ELB: app/site/50dc at 2026-06-09T00:00:00.000Z",
        "20260609T000000Z_20260609T000000Z_1a2b.log.gz": gzip.compress(b'{"content":"tests"}\n'),
        "ownership-challenge-1a2b3c4d.txt": b"eyJhbGciOiJkaXIifQ..a.b",
    }
    assert "no log yet" in parse(files, expect=2)
    run = parse({"a.log": log(3)})
    assert (run.manifest["counts"]["lines"], len(run.manifest["notes"])) == (3, 3)


def test_an_error_log_in_the_folder_brings_a_pattern_that_works(parse, admatch, tmp_path):
    error = b'2026/03/08 03:11:02 [error] 812#812: *41 open() "/var/www/a" failed\n'
    message = parse({"access.log": log(1), "access.log.1": log(1, 1), "error.log": error}, expect=2)
    assert f"--logs '{tmp_path}/logs/access.log*'" in message
    admatch("parse", "--logs", f"{tmp_path}/logs/access.log*", "--out", tmp_path / "out")


def test_few_bad_lines_idle_connections_and_empty_files_do_not_fail_it(parse):
    run = parse({"a.log": log(2) + b"?\n" * 20 + (IDLE + b"\n") * 50, "rotated.log": b""})
    assert run.manifest["counts"]["requests"] == 2


@pytest.mark.parametrize(
    ("content", "clue"),
    [
        (b"ad_id,title\n1,Tents\n", "a.log: no line can be read"),
        (b"\n", "there is no request"),
        (log(3).decode().encode("utf-16"), "a.log is UTF-16"),
        (log(3).replace(b"\n", b"\r"), "carriage return"),
        (b"PK\x03\x04", "zip or tar"),
        (b"PAR1" + b"\0" * 99, "Parquet file is cut short"),
        (gzip.compress(b"x" * 1_000_000) * 300, "MB long"),
    ],
    ids=range(7),
)
def test_what_is_no_log_is_refused_by_name(parse, content, clue):
    assert clue in parse({"a.log": content}, expect=2)


@pytest.mark.parametrize(
    ("wrapped", "clue"),
    [
        (b"access.log.1:%s", "grep -h"),
        (b"/var/log/nginx/access.log:17:%s", "grep -h"),
        (b"17:%s", "grep -h"),
        (b"logs/other_vhosts.log:example.com:443 %s", "grep -h"),
        (b"\x1b[36mweb-1  | \x1b[0m%s", "--no-color"),
        (b'[{"request": "%s"}]', "jq -c"),
        (b'    "request": "%s",', "jq -c"),
    ],
)
def test_a_log_that_another_program_has_mangled_is_refused_with_the_way_to_undo_it(parse, wrapped, clue):
    assert clue in parse({"a.log": b"\n".join(wrapped % line(number) for number in range(3))}, expect=2)


def test_ports_ipv6_and_one_visitors_colour_codes_are_no_wrapping(parse):
    starts = [
        b"blog.example.com:443 192.0.2.1",
        b"192.0.2.1:4000",
        b"2001:db8::1",
        b"::ffff:192.0.2.1",
        b"1.2.3.4:80 ::1",
    ]
    files = {f"{number}.log": log(3).replace(b"192.0.2.1", start) for number, start in enumerate(starts)}
    files["colour.log"] = log(3).replace(b"/0", b"/\x1b[31m")
    assert parse(files).manifest["counts"]["requests"] == 18
