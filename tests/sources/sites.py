"""Small sites in files, and their pages as a run reads them."""

import pickle

import polars as pl

from matching.sources.page_files import plan_pages, read_pages
from matching.sources.pages import PAGE_SCHEMA, distinct_pages
from matching.storage.files import LOCAL

STORY = "A steady grip and a slow backswing do more for a golfer than any new driver. Practise both at the range. "


def pages_in(*paths, sites=(), with_restricted=False):
    sources = pickle.loads(pickle.dumps(plan_pages(LOCAL, list(map(str, paths)))))
    batches = [batch for source in sources for batch in read_pages(LOCAL, source, sites, with_restricted)]
    pages = distinct_pages(pl.concat(batches))
    assert pages.schema == PAGE_SCHEMA
    return {page["page"]: page for page in pages.to_dicts()}


def access_in(*paths):
    """Of every page, whether it is public, noindex or restricted."""
    pages = pages_in(*paths, with_restricted=True)
    return {
        key: next((name for name in ("restricted", "noindex") if page[name]), "public") for key, page in pages.items()
    }


def save(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder


def log_of(readers):
    """A log in which so many people read each page."""
    return "".join(
        f'10.{user}.0.{n} - - [15/Mar/2026:10:00:00 +0000] "GET {page} HTTP/1.1" 200 9 "-" "Mozilla/5.0 Safari"\n'
        for n, (page, users) in enumerate(readers.items())
        for user in range(users)
    )


def document(body, head=""):
    return (
        f"<!DOCTYPE html><html><head><title>Grip and swing | The Daily</title>{head}</head><body>"
        '<nav><a href="/">Home</a> <a href="../tennis/?utm_source=menu">Tennis</a> <a href="#top">Top</a></nav>'
        f'{body}<footer>Copyright <a href="mailto:a@b.example">us</a> <a href="//other.example/x">them</a>'
        '<a href="https://www.daily.example/about.html">About</a><a href="http://[">?</a></footer></body></html>'
    )
