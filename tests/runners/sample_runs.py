"""The main job on the sample site, and the comparison that every runner must pass."""

import gzip
import re
from pathlib import Path

import polars as pl

from matching.storage.runs import StoredRun

CHECKOUT = Path(__file__).parents[2]
KEY = "a secret that only this test knows 0123456789"


def sample_site(copies=1):
    """The files by name. The log is plain, so that it is read in ranges; each copy of it has visitors of its own."""
    folder = CHECKOUT / "sample_logs"
    log = gzip.decompress((folder / "access.log.gz").read_bytes()).rstrip(b"\n") + b"\n"
    logs = [log, *(re.sub(rb"(?m)^\d+\.", b"%d." % (10 + copy), log) for copy in range(1, copies))]
    tables = {name: (folder / name).read_bytes() for name in ("pages.csv", "ads.csv", "ctr.csv")}
    return {"access.log": b"".join(logs), "key": KEY.encode(), **tables}


def save(files, folder):
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        (folder / name).write_bytes(content)
    return folder


def bandit_state(admatch, site):
    """A bandit that has learnt from 300 requests for one page."""
    state = site / "state"
    feedback = "".join(f"r{n},{int(n % 9 == 0)}\n" for n in range(300))
    (site / "feedback.csv").write_text("request_id,clicked\n" + feedback)
    requests = "".join(f"r{n},/sports/choosing-a-putter\n" for n in range(300))
    (site / "requests.csv").write_text("request_id,page\n" + requests)
    choose = ["--requests", site / "requests.csv", "--ads", site / "ads.csv", "--date=2026-03-08"]
    admatch("bandit", "choose", "--state", state, *choose, "--out", site / "chosen.csv")
    admatch("bandit", "update", "--state", state, "--feedback", site / "feedback.csv")
    return state


def with_beacons(log):
    """The snippet counts an impression on each page about sport, and a click on every seventh."""
    lines = log.splitlines(keepends=True)
    for number, line in enumerate(lines):
        if view := re.fullmatch(rb'(.*"GET )(/sports/[\w-]+)( HTTP/\S+" 200 \d+ )"[^"]*"(.*\n)', line):
            start, page, status, agent = view.groups()
            ad = (b"tennis-rackets", b"golf-lessons", b"newsletter")[number % 3]
            for event in (b"view", b"click")[: 1 + (number % 7 == 0)]:
                query = b"event=%s&ad=%s&page=%s&site=www.example.com&id=n%d" % (event, ad, page, number)
                referrer = b'"https://www.example.com%s"' % page
                lines[number] += start + b"/admatch/admatch-count.json?" + query + status + referrer + agent
    return b"".join(lines)


def main_job(site, out, key=None):
    inputs = {"logs": "access.log", "pages": "pages.csv", "ads": "ads.csv", "ctr": "ctr.csv"}
    fixed = [f"--key-file={key or f'{site}/key'}", "--seed=7", "--date=2026-03-08"]
    return ["run", *(f"--{option}={site}/{name}" for option, name in inputs.items()), *fixed, f"--out={out}"]


def assert_same_run(run: StoredRun, expected: StoredRun):
    """Every table holds the same rows, each as often. Only the folder in `rejects.file` may differ."""
    assert run.manifest["tables"] == expected.manifest["tables"]
    assert run.manifest["counts"] == expected.manifest["counts"]
    assert expected.manifest["counts"]["pageviews"] > 0
    for table in expected.manifest["tables"]:
        assert _rows(run, table) == _rows(expected, table), table
    assert run.manifest["copies"] == expected.manifest["copies"]
    if "assignments.csv" in expected.manifest["copies"]:
        assert run.read("assignments.csv") == expected.read("assignments.csv")


def _rows(run, table):
    frame = run.frame(table)
    if "file" in frame.columns:
        frame = frame.with_columns(pl.col("file").str.replace(".*/", ""))
    return frame.schema, sorted(map(repr, frame.rows()))
