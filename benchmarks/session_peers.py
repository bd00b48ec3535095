"""Sessions by a 30-minute gap, as they would be written without admatch.

python benchmarks/session_peers.py duckdb|beam LOG OUT
"""

import re
import sys
from collections.abc import Iterable, Iterator
from datetime import datetime
from pathlib import Path

ASSET, CRAWLER = r"\.(css|js|png|jpe?g|gif|webp|svg|ico|woff2?)$", "(?i)bot|crawl|spider"
GAP = 1800


def with_duckdb(log: str, out: str) -> None:
    """Writes three of admatch's tables: pageviews, sessions and page_stats."""
    import duckdb

    names = "address identity login moment zone request code size referrer browser".split()
    duckdb.execute("SET preserve_insertion_order = false")
    lines = duckdb.read_csv(
        log, sep=" ", escapechar="\\", header=False, auto_detect=False, columns=dict.fromkeys(names, "TEXT")
    )
    views = (
        lines.filter("code IN ('200', '304') AND starts_with(request, 'GET ')")
        .project("*, split_part(split_part(request, ' ', 2), '?', 1) AS page")
        .filter(f"NOT regexp_matches(page, '{ASSET}') AND NOT regexp_matches(browser, '{CRAWLER}')")
        .project("hash(address, browser) AS visitor, strptime(moment || zone, '[%d/%b/%Y:%H:%M:%S%z]') AS seen, page")
    )
    in_order = "OVER (PARTITION BY visitor ORDER BY seen)"
    paused = views.project(
        f"*, date_sub('second', lag(seen) {in_order}, seen) AS before, "
        f"date_sub('second', seen, lead(seen) {in_order}) AS after"
    )
    paused.project(
        f"hash(visitor, count_if(coalesce(before, 0) > {GAP}) {in_order}) AS visit, visitor, seen, page, "
        f"if(after > {GAP}, NULL, after) AS dwell"
    ).create("pageviews")
    table = duckdb.table("pageviews")
    table.write_parquet(f"{out}/pageviews.parquet")
    ends = "min(seen) AS first, max(seen) AS last, min_by(page, seen) AS entry, max_by(page, seen) AS exit"
    table.aggregate(f"visit, visitor, count() AS views, {ends}").write_parquet(f"{out}/sessions.parquet")
    figures = "count() AS views, count(DISTINCT visitor) AS users, count_if(dwell IS NULL) AS exits, mean(dwell)"
    table.aggregate(f"page, {figures}").write_parquet(f"{out}/page_stats.parquet")


LINE = re.compile(r'(\S+) \S+ \S+ \[(.*?)\] "GET ([^ ?]+).*?" (?:200|304) \S+ ".*?" "(.*)"')


def page_views(line: str) -> Iterator[tuple[str, tuple[float, str]]]:
    found = LINE.match(line)
    if found and not re.search(ASSET, found[3]) and not re.search(CRAWLER, found[4]):
        yield found[1] + found[4], (datetime.strptime(found[2], "%d/%b/%Y:%H:%M:%S %z").timestamp(), found[3])


def visits(visitor: str, views: Iterable[tuple[float, str]]) -> Iterator[str]:
    ordered = sorted(views)
    starts = [row for row in range(len(ordered)) if row == 0 or ordered[row][0] - ordered[row - 1][0] > GAP]
    for start, stop in zip(starts, [*starts[1:], len(ordered)], strict=True):
        yield f"{hash(visitor)} {ordered[start]} {ordered[stop - 1]} {stop - start}"


def with_beam(log: str, out: str) -> None:
    """One element for each line. Writes the sessions alone."""
    import apache_beam as beam

    with beam.Pipeline("FnApiRunner", argv=[]) as pipeline:
        views = pipeline | beam.io.ReadFromText(log) | beam.FlatMap(page_views)
        _ = views | beam.GroupByKey() | beam.FlatMapTuple(visits) | beam.io.WriteToText(f"{out}/sessions")


if __name__ == "__main__":
    peer, log, out = sys.argv[1:]
    Path(out).mkdir(parents=True, exist_ok=True)
    {"duckdb": with_duckdb, "beam": with_beam}[peer](log, out)
