"""`admatch sessions` as a whole process: beside its peers, in each log format, and for accuracy.

python benchmarks/sessions.py peers [--lines N] [--log PATH]
python benchmarks/sessions.py formats [--lines N]
python benchmarks/sessions.py accuracy FOLDER      (Wikispeedia: access.log.gz, links.csv.gz and truth.csv.gz)
"""

import argparse
import gzip
import itertools
import shutil
import statistics
import sys
import tempfile
from pathlib import Path

import polars as pl
from generated_log import FORMATS, days, write_log
from isal import igzip
from processes import ADMATCH, Cost, measure

from matching.storage.runs import open_run
from matching.urls import page_keys

PEERS = Path(__file__).with_name("session_peers.py")
SLOW_PEER_LINES = 1_000_000


def sessions(log: Path, out: Path, *options: object) -> Cost:
    shutil.rmtree(out, ignore_errors=True)
    return measure(ADMATCH, "sessions", "--logs", log, "--out", out, *options, warm=log)


def peers(scratch: Path, lines: int, log: Path | None) -> None:
    log, out = log or write_log(scratch / "access.log", lines), scratch / "out"
    rounds = [
        (sessions(log, out, "--heuristics", "h2"), measure(sys.executable, PEERS, "duckdb", log, scratch, warm=log))
        for _ in range(3)
    ]
    counts = open_run(str(out)).manifest["counts"]
    print(f"{counts['sessions']:,} sessions; DuckDB {pl.read_parquet(scratch / 'sessions.parquet').height:,}")
    costs = {
        name: (Cost(statistics.median(cost.seconds for cost in own), max(cost.gigabytes for cost in own)), 1.0)
        for name, own in zip(("admatch", "DuckDB"), zip(*rounds, strict=True), strict=True)
    }
    # These two read the start of the log, and their time is scaled up.
    with log.open("rb") as whole, (head := scratch / "head.log").open("wb") as part:
        part.writelines(itertools.islice(whole, SLOW_PEER_LINES))
    scale = counts["lines"] / min(SLOW_PEER_LINES, counts["lines"])
    costs["Beam, line by line"] = measure(sys.executable, PEERS, "beam", head, scratch), scale
    if shutil.which("goaccess"):
        options = "--log-format=COMBINED", "--no-progress", "--output", scratch / "report.json"
        costs["GoAccess"] = measure("goaccess", head, *options), scale
    for name, (cost, scale) in costs.items():
        seconds = cost.seconds * scale
        print(f"{name:20}{seconds:7.1f} s {cost.gigabytes:5.2f} GB {seconds / costs['admatch'][0].seconds:6.2f} ×")


def formats(scratch: Path, lines: int) -> None:
    def row(name: str, log: Path, *options: str) -> None:
        cost = sessions(log, scratch / "out", *options)
        found = open_run(str(scratch / "out")).manifest["counts"]["sessions"]
        base.setdefault("seconds", cost.seconds)
        print(
            f"{name:24}{cost.seconds:6.1f} s {cost.seconds / base['seconds']:5.2f} × {found:12,} sessions", flush=True
        )

    base: dict[str, float] = {}
    for form in FORMATS:
        log = write_log(scratch / "access.log", lines, form)
        row(f"{form}, h2", log, "--heuristics", "h2")
        if form in ("combined", "caddy"):
            row(f"{form}, h2 and h3", log)
        if form == "cloudfront-json":
            pl.scan_ndjson(log).sink_parquet(scratch / "access.parquet")
            row("cloudfront parquet, h2", scratch / "access.parquet", "--heuristics", "h2")
    (archives := scratch / "archives").mkdir()
    for day, content in enumerate(days(lines)):
        (archives / f"{day}.gz").write_bytes(igzip.compress(content))
    row("combined, gzip, h2", archives, "--heuristics", "h2")


def accuracy(scratch: Path, folder: Path) -> None:
    """The share of real sessions found with exactly their views, and with exactly their path too."""
    truth = pl.read_csv(folder / "truth.csv.gz", infer_schema=False).with_row_index()
    steps = truth.with_columns(pl.col("path").str.split(" ")).explode("path", empty_as_null=True)
    truth = steps.with_columns(page_keys(steps["path"])).group_by("index", "times").agg(pl.col("path").str.join(" "))
    combined, common = folder / "access.log.gz", scratch / "common.log"
    common.write_bytes(
        b"\n".join(line.rsplit(b' "', 2)[0] for line in gzip.decompress(combined.read_bytes()).splitlines())
    )
    for name, log, options in [
        ("h1", combined, ["--heuristics", "h1"]),
        ("h2", combined, ["--heuristics", "h2"]),
        ("h3 by referrers", combined, ["--heuristics", "h3"]),
        ("h2 and h3 by links", common, ["--links", folder / "links.csv.gz"]),
        ("h2 and h3 by referrers", combined, []),
    ]:
        sessions(log, scratch / "out", *options)
        times = pl.col("time").dt.epoch("s").filter(~pl.col("inferred")).cast(pl.String).str.join(" ")
        views = open_run(str(scratch / "out")).frame("pageviews")
        found = views.group_by("session_id").agg(times=times, path=pl.col("page").str.join(" "))
        shares = (truth.join(found, on, how="semi").height / truth.height for on in (["times"], ["times", "path"]))
        print(f"{name:24}", *(f"{share:7.1%}" for share in shares))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["peers", "formats", "accuracy"])
    parser.add_argument("folder", type=Path, nargs="?")
    parser.add_argument("--lines", type=int, default=20_000_000)
    parser.add_argument("--log", type=Path)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if given.part == "peers":
            peers(Path(folder), given.lines, given.log)
        elif given.part == "formats":
            formats(Path(folder), given.lines)
        else:
            accuracy(Path(folder), given.folder)
