import json
from pathlib import Path
from urllib.parse import quote

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from matching.exports.cdn import snippet
from matching.urls import Sites, kept_parameters, page_key, page_keys, site_of, split_url, split_urls
from tests.browser import browser_with

CASES = json.loads((Path(__file__).parent / "url_cases.json").read_text("utf-8"))
KEPT = ["/?token", "/#", "/a?amp"]
SITES = st.sampled_from(
    [
        [],
        ["example.com"],
        ["www.example.com", "shop.example.org"],
        Sites(["a.example", "b.example"], KEPT),
        Sites((), KEPT),
    ]
)
ORIGINS = st.sampled_from(
    ["/", "https://example.com/", "HTTP://WWW.Example.org:80/", "example.com/", "http://localhost/", "10.0.0.1/"]
)
PIECES = st.sampled_from(
    [
        *"//??&&==#!%+.;:@ \t\n\x1f\u2003\ufeffaZ7é\u0301\u037e\u212aİıſ😀ｚ\\",
        *("..", "%2e", "%2F", "%3B", "%25", "%26", "%3d", "%20", "%40", "%c3", "%a9", "%E2%80", "%83", "%f0%9f", "%ff"),
        *("index.html", "Default.aspx", "sid=", ";jsessionid=", "(S(ab))", "amp;", "utm_", "token", "g", "x.com"),
        *("http://", "www.", "localhost", ":80", ".html", "0123456789abcdef01234567"),
    ]
)
# Python and Node may know different versions of Unicode, so the free characters are long-assigned ones.
TEXTS = st.lists(PIECES | st.characters(max_codepoint=0x4FF), max_size=12).map("".join)
ADDRESSES = st.builds(str.__add__, ORIGINS, TEXTS)
BATCHES = st.lists(ADDRESSES | TEXTS, min_size=20, max_size=20)


@pytest.fixture(scope="module")
def snippets_keys(tmp_path_factory):
    script = tmp_path_factory.mktemp("snippet") / "admatch.js"
    script.write_text(snippet(), "utf-8")
    with browser_with(script) as evaluate:

        def keys(urls, sites):
            kept = {path: sorted(names) for path, names in kept_parameters(sites).items()}
            return evaluate("%s.map((url) => admatch.pageKey(url, %s, %s))", urls, list(map(site_of, sites)), kept)

        yield keys


@pytest.mark.parametrize("case", CASES, ids=lambda case: ascii(case["url"]))
def test_the_pipeline_gives_each_case_its_key(case):
    sites = case.get("sites", [])

    assert page_key(case["url"], sites) == case["key"]
    assert page_key(case["key"], sites) == case["key"]
    assert page_keys(pl.Series([case["url"], None]), sites).to_list() == [case["key"], None]


def test_the_snippet_gives_each_case_its_key(snippets_keys):
    keys = [snippets_keys([case["url"]], case.get("sites", []))[0] for case in CASES]

    assert keys == [case["key"] for case in CASES]


@settings(max_examples=500)
@given(ADDRESSES, SITES)
def test_a_key_is_its_own_key(url, sites):
    key = page_key(url, sites)

    assert page_key(key, sites) == key


@given(BATCHES, SITES)
def test_a_column_gets_the_keys_of_its_addresses(urls, sites):
    assert page_keys(pl.Series(urls), sites).to_list() == [page_key(url, sites) for url in urls]
    assert list(zip(*split_urls(pl.Series(urls)), strict=True)) == list(map(split_url, urls))


@given(BATCHES, SITES)
def test_the_snippet_agrees_with_the_pipeline(snippets_keys, urls, sites):
    assert snippets_keys(urls, sites) == [page_key(url, sites) for url in urls]


@given(st.text(st.characters(codec="utf-8", exclude_characters="/?#%"), min_size=1))
def test_percent_encoding_does_not_change_the_page(name):
    assert page_key(f"/{name}/a") == page_key(f"/{quote(name, safe='')}/a")


def test_an_empty_column_has_no_keys():
    assert page_keys(pl.Series([], dtype=pl.String), ["a.com", "b.com"]).to_list() == []


@pytest.mark.parametrize(
    ("url", "key"),
    [
        ("https://a.example/show.php?utm_source=x&ref=7#top", "/show.php?ref=7"),
        ("/show.php?ref=ann@example.com", "/show.php"),
        ("/other.php?ref=7", "/other.php"),
        ("/index.html?ref=7#!/golf/?utm_source=x", "/#/golf"),
        ("/#/", "/"),
        ("/#golf", "/"),
        ("/show.php#/golf", "/show.php"),
    ],
)
def test_a_site_may_keep_a_parameter_or_a_route_on_one_path(snippets_keys, url, key):
    sites = Sites((), ["/show.php?ref", "/#"])

    assert (
        [page_key(url, sites)] == page_keys(pl.Series([url]), sites).to_list() == snippets_keys([url], sites) == [key]
    )
