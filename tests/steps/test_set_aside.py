"""Addresses that one user saw are counted, but neither the plan nor the report holds a row for each."""

import gzip

from matching.report import actions
from matching.report.site import ReportedSite
from matching.storage.runs import open_run

LINE = '9.{0}.1.1 - - [03/Mar/2026:12:00:00 -0500] "GET /shop/brand-{0} HTTP/1.1" 200 900 "-" "Firefox/148.0"\n'


def test_they_share_a_row_and_every_total_still_counts_them(admatch, sample, tmp_path):
    log = gzip.decompress((sample / "access.log.gz").read_bytes()).rstrip(b"\n") + b"\n"
    (tmp_path / "a.log").write_bytes(log + "".join(map(LINE.format, range(200))).encode())
    files = "--logs", tmp_path / "a.log", "--pages", sample / "pages.csv", "--ads", sample / "ads.csv"
    admatch("run", *files, "--ctr", sample / "ctr.csv", "--date=2026-03-08", "--out", tmp_path / "out")
    run = open_run(str(tmp_path / "out"))

    days = run.frame("daily_views")
    assert days.filter(days["page"].str.starts_with("/shop")).select("page", "views").rows() == [("/shop/*", 200)]

    site = ReportedSite.of(run)
    assert site.pages.height == 61
    coverage = actions.coverage(site)
    assert coverage["whole"] == {"weight": run.manifest["counts"]["pageviews"], "pages": 260}
    assert {"outcome": "too_few_users", "weight": 200, "pages": 200} in coverage["outcomes"]
    assert actions.unpaid_pages(site)["little_seen"] == 200
