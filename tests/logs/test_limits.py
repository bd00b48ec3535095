"""Outsized input ends in a result or a message. The caps on time and memory are generous guards, not timings."""

import gzip
import json
import resource
import subprocess
import sys

import pytest

from matching.logs import window
from tests.logs.test_reading import line, log

pytestmark = pytest.mark.slow
MEGABYTE = 1 << 20
CPU_SECONDS, MEMORY = 300, 6 << 30
# One process for all cases, since each start of the command takes seconds.
DRIVER = """
import contextlib, io, json, sys
from beam_jobs.cli import main

results = {}
for name, arguments in json.load(sys.stdin).items():
    with contextlib.redirect_stdout(printed := io.StringIO()), contextlib.redirect_stderr(printed):
        results[name] = main(arguments), printed.getvalue()
print(json.dumps(results))
"""


def bomb(unit, megabytes):
    return gzip.compress(log(5)) + gzip.compress(unit * (MEGABYTE // len(unit))) * megabytes


def viewing(target, agent=b"Firefox"):
    return log(5) + line(0).replace(b"/0", target) + b' "https://example.com%s" "%s"\n' % (target[:400_000], agent)


CASES = {
    "a line over 1 MB": (lambda: log(5) + b"x" * 3 * MEGABYTE + b"\n" + log(5, 5), [], 0, "1 rejected"),
    "no line end": (lambda: bomb(b"x", 4000), [], 2, "MB long"),
    "deep JSON": (lambda: log(5) + b'{"a":' * 100_000 + b'\n{"a":' + b"[" * 500_000, [], 0, "2 rejected"),
    "endless blank lines": (lambda: bomb(b"\n", 4000), [], 2, "no request can be read"),
    "endless rejects": (lambda: bomb(b"what\n", 4000), [], 2, "no request can be read"),
    "a gigabyte of zeros": (lambda: bomb(b"\0", 1000) + gzip.compress(log(5, 5)), [], 0, "10 requests"),
    "a huge format": (lambda: log(5), ["--log-format", "$remote_addr " * 100_000], 2, "the limit is 10,000"),
    "a huge #Fields line": (lambda: b"#Fields: " + b"date " * 100_000 + b"\n" + log(5), [], 2, "#Fields line is over"),
    "a pattern of many stars": (
        lambda: viewing(b"/" + b"a-" * 5000),
        ["--exclude", "*a" * 1000 + "b" * 18_000],
        0,
        "6 requests",
    ),
    "a pattern of too many": (lambda: log(5), ["--exclude", "*a" * 9000], 2, "--exclude has"),
    "an empty pattern": (lambda: log(5), ["--exclude", ""], 2, "empty pattern"),
    "a huge pattern": (lambda: log(5), ["--include", "/a" * 100_000], 2, "--include has"),
    "a huge path": (lambda: viewing(b"/a.b/../%25amp-" * 35_000), [], 0, "6 requests"),
    "a huge query": (lambda: viewing(b"/?" + b"a@b.c-%2525_" * 45_000), [], 0, "6 requests"),
    "a huge agent": (lambda: viewing(b"/", b"Mozilla/5.0 (a; " * 60_000), [], 0, "6 requests"),
}


def cap():
    resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS, CPU_SECONDS))
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY, MEMORY))


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    commands = {}
    for name, (content, options, _, _) in CASES.items():
        (folder := tmp_path_factory.mktemp("limit")).joinpath("access.log").write_bytes(content())
        commands[name] = ["sessions", "--logs", f"{folder}/access.log", "--out", f"{folder}/out", *options]
    command = [sys.executable, "-c", DRIVER]
    ended = subprocess.run(command, input=json.dumps(commands), capture_output=True, text=True, preexec_fn=cap)
    assert ended.returncode == 0, ended.stderr
    return json.loads(ended.stdout)


@pytest.mark.parametrize("name", CASES)
def test_outsized_input_ends_within_the_caps(results, name):
    (code, printed), (_, _, expected_code, clue) = results[name], CASES[name]
    assert code == expected_code, printed
    assert clue in " ".join(printed.split())


def test_endless_zeros_are_refused(admatch, tmp_path, monkeypatch):
    monkeypatch.setattr(window, "BARREN_BYTES", 50 * MEGABYTE)
    (tmp_path / "access.log").write_bytes(bomb(b"\0", 100))
    message = admatch("parse", "--logs", tmp_path / "access.log", "--out", tmp_path / "out", expect=2).err
    assert f"from byte {len(log(5))} on, no request can be read" in message
