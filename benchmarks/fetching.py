"""The work of a later `admatch fetch` on a large site, without the waiting. The site is generated and served here.

python benchmarks/fetching.py [--pages 100000] [--new 200]
"""

import argparse
import json
import os
import resource
import tempfile
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import polars as pl

from matching.logs.settings import ViewSettings
from matching.sources.fetching.settings import FetchSettings
from matching.sources.fetching.site import fetch_site

DATE, PER_SITEMAP, PER_FILE = "2026-01-01T00:00:00Z", 10_000, 250
TEXT = "A steady grip and a slow backswing do more for a golfer than any new driver. " * 40


def serve(pages: int) -> str:
    class Handler(BaseHTTPRequestHandler):
        protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

        def do_GET(self) -> None:
            body = f"<html><title>{self.path}</title><p>{TEXT}"
            if self.path == "/sitemap.xml":
                parts = "".join(f"<sitemap><loc>/map/{n}</loc></sitemap>" for n in range(0, pages, PER_SITEMAP))
                body = f"<sitemapindex>{parts}</sitemapindex>"
            elif self.path.startswith("/map/"):
                numbers = range(first := int(self.path[5:]), min(first + PER_SITEMAP, pages))
                urls = "".join(f"<url><loc>{site}/story-{n}</loc><lastmod>{DATE}</lastmod></url>" for n in numbers)
                body = f"<urlset>{urls}</urlset>"
            self.wfile.write(f"HTTP/1.1 200 OK\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode())

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    site = f"http://127.0.0.1:{server.server_port}"
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return site


def write_earlier_calls(folder: Path, site: str, pages: int) -> None:
    rows = pl.select(url=pl.format(site + "/story-{}", pl.int_range(pages))).with_columns(
        title="url",
        text=pl.lit(TEXT),
        linked_urls=pl.lit([], pl.List(pl.String)),
        noindex=False,
        private=False,
        validators=pl.lit("{}"),
    )
    for number, part in enumerate(rows.iter_slices(PER_FILE)):
        part.write_parquet(folder / f"pages-{number:05}.parquet")
    (folder / ".fetch").mkdir()
    visits = {f"/story-{n}": [time.time(), "new", DATE] for n in range(pages)}
    (folder / ".fetch/visits.json").write_text(json.dumps(visits))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pages", type=int, default=100_000)
    parser.add_argument("--new", type=int, default=200)
    options = parser.parse_args()
    os.environ["no_proxy"] = "*"
    site = serve(options.pages + options.new)
    with tempfile.TemporaryDirectory() as folder:
        write_earlier_calls(Path(folder), site, options.pages)
        start = time.perf_counter()
        lines = fetch_site(site, folder, FetchSettings(rate=1e6), ViewSettings(), None, lambda _: None)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
        print(f"{time.perf_counter() - start:.1f} s, {peak:.2f} GB", *(text for _, text in lines), sep="\n")


if __name__ == "__main__":
    main()
