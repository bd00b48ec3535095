"""The report in headless Chromium."""

import polars as pl
import pytest

from matching.report.document import report_html
from tests.report.reports import MARKUP, with_suffix, with_tables


@pytest.fixture
def page(opened, sample_run):
    return opened(sample_run.read("report.html"))


def shown(page):
    return page.locator("#pages tbody:visible th small bdi:first-child").all_inner_texts()


def test_search_finds_the_pages_of_an_ad(page, sample_run):
    page.get_by_role("searchbox").fill("Golf-Lessons")
    expected = sample_run.frame("assignments").filter(ad_id="golf-lessons")["page"]
    assert sorted(shown(page)) == sorted(expected)
    assert page.get_by_role("status").inner_text() == f"Pages 1–{len(expected)} of {len(expected)} found among 60"


@pytest.mark.parametrize("query", ["  mállet  BLADE ", "https://www.example.com/sports/choosing-a-putter"])
def test_search_takes_words_in_any_order_or_a_whole_address(page, query):
    page.get_by_role("searchbox").fill(query)
    assert shown(page) == ["/sports/choosing-a-putter"]


def test_search_says_when_it_finds_nothing(page):
    page.get_by_role("searchbox").fill("(.*")
    assert shown(page) == []
    assert page.get_by_role("status").inner_text() == "No page found among 60"


def test_the_filter_keeps_the_pages_without_ads(page, sample_run):
    page.get_by_role("combobox").select_option(label="Without one")
    assert set(shown(page)) <= set(sample_run.frame("unassigned")["page"])
    assert "/news/guard-killed-in-bank-robbery" in shown(page)


def test_paging_reaches_every_page_busiest_first(page, sample_run):
    seen, button = shown(page), page.get_by_role("button", name="Next")
    while button.is_enabled():
        button.press("Enter")
        seen += shown(page)
    assert seen == sample_run.frame("page_stats").sort(-pl.col("views"), "page")["page"].to_list()


def test_a_long_list_unfolds_on_request_and_in_print(opened, sample_run, tmp_path):
    previous = with_tables(sample_run, tmp_path / "previous", assignments=sample_run.frame("assignments").clear())
    page = opened(report_html(sample_run, previous))
    rows = page.locator("#changes .list tbody tr:visible")
    assert rows.count() == 5
    page.emulate_media(media="print")
    assert rows.count() == min(50, sample_run.manifest["counts"]["assigned_pages"])
    page.emulate_media(media="screen")
    page.locator("#changes").get_by_role("button").click()
    assert rows.count() == min(50, sample_run.manifest["counts"]["assigned_pages"])


def test_without_scripts_every_page_is_shown(opened, sample_run):
    page = opened(sample_run.read("report.html"), java_script_enabled=False)
    assert page.locator("#pages tbody:visible").count() == 60
    assert page.locator("input:visible, button:visible").count() == 0


def test_markup_in_any_text_stays_text(opened, sample_run, tmp_path):
    previous = with_suffix(sample_run, tmp_path / "previous", MARKUP + "!")
    page = opened(report_html(with_suffix(sample_run, tmp_path / "run", MARKUP), previous))
    assert page.locator("#planted, img").count() == 0
    assert page.locator("script").count() == 1
    assert MARKUP in page.title()
    page.get_by_role("searchbox").fill("choosing-a-putter" + MARKUP)
    assert shown(page) == ["/sports/choosing-a-putter" + MARKUP]


def test_only_web_addresses_become_links(opened, sample_run, tmp_path):
    good = 'https://example.com/"onmouseover="alert(1)'
    bad = ["javascript:alert(1)//https://a.example/", " JavaScript:alert(1)", "data:text/html,x", "//a.example/", "/a"]
    pages = sample_run.frame("pages").with_columns(url=pl.Series([good, *bad] * 10))
    page = opened(report_html(with_tables(sample_run, tmp_path / "run", pages=pages), None))
    links = page.locator("a:not([href^='#'])").evaluate_all("links => links.map(link => link.getAttribute('href'))")
    assert set(links) == {good}


@pytest.mark.parametrize("suffix", ["", "W" * 300], ids=["sample", "long texts"])
def test_nothing_is_wider_than_the_screen(opened, sample_run, tmp_path, suffix):
    previous = with_suffix(sample_run, tmp_path / "previous", suffix + "!")
    page = opened(report_html(with_suffix(sample_run, tmp_path / "run", suffix), previous))
    for width in (320, 390, 760, 920, 1400):
        page.set_viewport_size({"width": width, "height": 900})
        assert page.evaluate("document.documentElement.scrollWidth") == width


def test_every_link_within_the_report_has_a_target(page):
    targets = page.locator("a[href^='#']").evaluate_all("links => links.map(link => link.hash)")
    assert [page.locator(target).count() for target in targets] == [1] * 10
