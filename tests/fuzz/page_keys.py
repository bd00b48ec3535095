"""Fuzzes the page key. The input is addresses, one on each line."""

from tests.fuzz.harness import fuzz, with_coverage

with with_coverage():
    from matching.urls import page_key, page_keys, split_url, split_urls

import json
import posixpath
import re
from pathlib import Path

import polars as pl

WORDS = [
    *"/?&=#%+.;:@ éİſ\u0301\u0338\u212a\u2003\ufeff",
    *("..", "%2e", "%2F", "%3B", "%25", "%26", "%3d", "%40", "%c3", "%a9", "%cc%81", "%ff", "http://", "www.", ":80"),
    *("index.html", "/amp", "sid=", ";jsessionid=", "(S(ab))", "amp;", "utm_", "token", "x.com", "localhost"),
]


def check(data):
    urls = data.decode(errors="replace").split("\n")
    sites = ["example.com", "shop.example.org"] if len(data) % 2 else []
    keys = [page_key(url, sites) for url in urls]
    assert page_keys(pl.Series(urls), sites).to_list() == keys
    assert list(zip(*split_urls(pl.Series(urls)), strict=True)) == list(map(split_url, urls))
    for url, key in zip(urls, keys, strict=True):
        path = page_key(url)
        assert page_key(path) == path, url
        # What follows `://` may be no host's name, and then it does not read as one without the scheme.
        assert not sites or page_key(key, sites) == key or split_url(key)[0] is None, url
        if re.fullmatch(r"(/[0-9b-dA-D._~]*)+", url):
            assert path == posixpath.normpath("/" + url.lstrip("/")), url


if __name__ == "__main__":
    urls = [case["url"] for case in json.loads((Path(__file__).parents[1] / "url_cases.json").read_text("utf-8"))]
    seeds = ["\n".join([*urls[start::4], "/b/./c//../d/"]).encode() for start in range(4)]
    fuzz("page_keys", check, seeds, WORDS)
