"""A generated site on a local server, and the folder that earlier calls of `admatch fetch` would have left."""

import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import polars as pl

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
