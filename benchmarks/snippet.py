"""What the snippet costs a reader, as nginx logs it with Chromium, and what a further export costs the publisher.

python -m benchmarks.snippet --run out         a finished run, such as that of `make demo`
python -m benchmarks.snippet --pages 100000    a generated site, exported again after an update with 200 new pages
"""

import argparse
import random
import sys
import tempfile
import time
from pathlib import Path

import polars as pl

from beam_jobs.cli import main as admatch
from matching.storage.runs import open_run
from tests.browser import chromium
from tests.exports.nginx import SITE, nginx_serving

NEW_PAGES, VIEWS = 200, 10
PAGE = '<link rel="icon" href="data:,"><script src="/ads/admatch.js"></script><div data-admatch></div>'


def export(run: Path, folder: Path, label: str) -> None:
    before = {file: file.stat().st_mtime_ns for file in folder.rglob("*.js*")}
    started = time.perf_counter()
    assert admatch(["export", str(run), "--format=json", f"--out={folder}"]) == 0
    seconds, files = time.perf_counter() - started, list(folder.rglob("*.js*"))
    written = [file for file in files if before.get(file) != file.stat().st_mtime_ns]
    size = sum(file.stat().st_size for file in written)
    print(f"** {label}: {seconds:.1f} s, {len(written):,} of {len(files):,} files written, {size / 1e6:.1f} MB")


def generated(folder: Path, pages: int) -> Path:
    sys.path.append(str(Path(__file__).parent))
    from generated_site import write_site

    listed, ads = write_site(folder, pages + NEW_PAGES, pages // 10)
    table = pl.read_ndjson(listed)
    table.head(pages).write_parquet(folder / "old.parquet")
    table.tail(NEW_PAGES).write_parquet(folder / "new.parquet")
    assert (
        admatch(["match", f"--pages={folder}/old.parquet", f"--ads={ads}", "--allow=unread", f"--out={folder}/run"])
        == 0
    )
    export(folder / "run", folder / "site" / "ads", "first export")
    assert admatch(["update", f"{folder}/run", f"--pages={folder}/new.parquet"]) == 0
    return folder / "run"


def read(run: Path, folder: Path) -> None:
    """One reader, who waits on each page until its impression is counted."""
    pages = open_run(str(run)).frame("allocations")["page"].unique().sort().to_list()
    log, views, logged = folder / "access.log", [], 0
    with nginx_serving(folder / "site", folder) as port, chromium(SITE, port=port) as browser:
        tab = browser.new_page()
        for page in random.Random(0).sample([page for page in pages if "?" not in page], VIEWS):
            (file := folder / "site" / page.strip("/") / "index.html").parent.mkdir(parents=True, exist_ok=True)
            file.write_text(PAGE)
            with tab.expect_response(lambda request: "event=view" in request.url):
                tab.goto(f"http://{SITE}{page.rstrip('/')}/")
            tab.wait_for_timeout(100)
            lines = [line.split() for line in log.read_text().splitlines() if " /ads/" in line]
            views.append((len(lines) - logged, sum(int(line[9]) for line in lines[logged:])))
            logged = len(lines)
    for label, some in {"first view": views[:1], "each later view": views[1:]}.items():
        requests, size = (sum(column) / len(some) for column in zip(*some, strict=True))
        print(f"** {label}: {requests:.1f} requests, {size / 1000:.1f} kB of compressed bodies")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--run", type=Path)
    parser.add_argument("--pages", type=int, default=20_000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        run = options.run or generated(folder, options.pages)
        export(run, folder / "site" / "ads", "export" if options.run else "export after the update")
        read(run, folder)
