"""The report in headless Chromium."""

import re

import polars as pl
import pytest

from matching.report.document import report_html
from matching.serving.wording import share
from tests.report.reports import MARKUP, with_suffix, with_tables

pytestmark = pytest.mark.slow


@pytest.fixture
def page(opened, sample_run):
    return opened(sample_run.read("report.html"))


def shown(page):
    return page.locator("#pages-table tbody th small bdi:first-child").all_inner_texts()


def ads_shown(page):
    return page.locator("#ads-table td:first-child small bdi:first-child").all_inner_texts()


def test_search_finds_the_pages_of_an_ad(page, sample_run):
    page.get_by_label("Find a page").fill("Golf-Lessons")
    tables = (sample_run.frame(name).filter(ad_id="golf-lessons")["page"] for name in ("assignments", "allocations"))
    expected = set().union(*tables)
    assert sorted(shown(page)) == sorted(expected)
    assert (
        page.locator("#pages").get_by_role("status").inner_text()
        == f"Pages 1–{len(expected)} of {len(expected)} found among 60"
    )


@pytest.mark.parametrize(
    "query",
    [
        "  mállet  BLADE ",
        "https://www.example.com/sports/choosing-a-putter",
        "HTTP://Example.com:80//sports/./choosing%2Da-putter/index.html?utm_source=x&gclid=1#top",
        "example.com/Sports/Choosing-A-Putter.html",
        "/sports/choosing-a-putter/amp/",
    ],
)
def test_search_takes_words_in_any_order_or_a_whole_address(page, query):
    page.get_by_label("Find a page").fill(query)
    assert shown(page) == ["/sports/choosing-a-putter"]


def test_an_address_finds_its_own_page_and_a_star_those_below(page):
    page.get_by_label("Find a page").fill("https://example.com/")
    assert shown(page) == ["/"]
    page.get_by_label("Find a page").fill("/news/*")
    assert len(shown(page)) > 1
    assert all(key.startswith("/news/") for key in shown(page))


def test_an_id_a_title_or_an_advertiser_finds_just_that_ad(opened, sample_run, tmp_path):
    names = ("ads", "assignments", "allocations", "candidates", "ad_categories", "ad_products")
    tables = {name: sample_run.frame(name).with_columns(pl.col("ad_id").replace("golf-lessons", "7")) for name in names}
    page = opened(report_html(with_tables(sample_run, tmp_path / "run", **tables), None))
    pages = {*tables["assignments"].filter(ad_id="7")["page"], *tables["allocations"].filter(ad_id="7")["page"]}
    for query in ("7", "fix your golf slice for good", "Straightaway Golf"):
        page.get_by_label("Find an ad").fill(query)
        page.get_by_label("Find a page").fill(query)
        assert (ads_shown(page), set(shown(page))) == (["7"], pages)


def test_an_ad_has_its_own_view_and_back_closes_it(page, sample_run):
    link = page.locator("[aria-labelledby=goals] a").first
    link.press("Enter")
    view = page.get_by_role("dialog")
    view.wait_for()
    assert re.search(r"5,000 impressions.* short\nHeld back by\n.+\nNext step\n.*lower its goal", view.inner_text())
    shares = sample_run.frame("allocations").filter(ad_id="fly-rods")["page", "share"].rows()
    rows = [re.search(r"\n(/\S*)\s.*?(\S+%)", row, re.S).groups() for row in view.locator("tbody tr").all_inner_texts()]
    assert rows == [(key, share(part, 1)) for key, part in shares]
    page.go_back()
    view.wait_for(state="hidden")
    assert link.evaluate("link => link === document.activeElement")


def test_back_finds_the_same_rows(page, tmp_path):
    page.locator("#pages").get_by_role("combobox").select_option(label="Sold out")
    page.locator("#pages").get_by_role("button", name="Next").click()
    before = shown(page)
    page.locator("#pages-table a[href^='#ad=']").first.click()
    page.get_by_role("button", name="Close").click()
    page.get_by_role("dialog").wait_for(state="hidden")
    assert shown(page) == before
    page.goto("about:blank")
    page.go_back()
    assert shown(page) == before
    assert page.locator("#pages").get_by_role("status").inner_text().startswith("Pages 11–20 ")


def test_after_next_the_focus_is_on_the_screen(page):
    page.locator("#pages").get_by_role("button", name="Next").press("Enter")
    page.keyboard.press("Tab")
    assert 40 < page.evaluate("document.activeElement.getBoundingClientRect().top") < 900


def test_all_rows_are_printed_and_can_be_shown(page):
    page.evaluate("addEventListener('beforeprint', () => (window.printed = byId('pages-table').tBodies.length))")
    page.pdf()
    assert (page.evaluate("printed"), len(shown(page))) == (60, 10)
    page.locator("#pages").get_by_role("button", name="Show all").click()
    assert len(shown(page)) == 60


def test_it_follows_a_dark_theme_but_prints_light(page):
    background = "getComputedStyle(document.documentElement).backgroundColor"
    page.emulate_media(color_scheme="dark")
    assert max(map(int, re.findall(r"\d+", page.evaluate(background)))) < 50
    page.emulate_media(media="print")
    assert page.evaluate(background) == "rgb(255, 255, 255)"


def test_search_says_when_it_finds_nothing(page):
    page.get_by_label("Find a page").fill("(.*")
    assert shown(page) == []
    assert page.locator("#pages").get_by_role("status").inner_text() == "No page found among 60"


def test_the_filter_keeps_the_pages_without_ads(page, sample_run):
    page.locator("#pages").get_by_role("combobox").select_option(label="Not sold out")
    paid = sample_run.frame("allocations").filter(pl.col("served_as") != "house").group_by("page").agg(pl.sum("share"))
    assert set(shown(page)).isdisjoint(paid.filter(pl.col("share") > 0.9999)["page"])
    assert "/news/guard-killed-in-bank-robbery" in shown(page)


def test_paging_reaches_every_page_busiest_first(page, sample_run):
    seen, button = shown(page), page.locator("#pages").get_by_role("button", name="Next")
    while button.is_enabled():
        button.press("Enter")
        seen += shown(page)
    assert seen == sample_run.frame("page_stats").sort(-pl.col("views"), "page")["page"].to_list()


def test_a_long_list_unfolds_on_request_and_in_print(opened, sample_run, tmp_path):
    nothing = {name: sample_run.frame(name).clear() for name in ("assignments", "allocations")}
    previous = with_tables(sample_run, tmp_path / "previous", **nothing)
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
    assert page.locator("#pages tbody tr:visible").count() == 60
    assert page.locator("input:visible, button:visible").count() == 0


def test_markup_in_any_text_stays_text(opened, sample_run, tmp_path):
    previous = with_suffix(sample_run, tmp_path / "previous", MARKUP + "!")
    page = opened(report_html(with_suffix(sample_run, tmp_path / "run", MARKUP), previous))
    assert page.locator("#planted, img").count() == 0
    assert page.locator("script:not(#lookup)").count() == 1
    assert MARKUP in page.title()
    page.get_by_label("Find a page").fill("choosing-a-putter" + MARKUP)
    assert shown(page) == ["/sports/choosing-a-putter" + MARKUP]
    page.locator("#pages-table a[href^='#ad=']").first.click()
    assert MARKUP in page.get_by_role("dialog").inner_text()
    assert page.locator("#planted, img").count() == 0


def test_only_web_addresses_become_links(opened, sample_run, tmp_path):
    good = 'https://example.com/"onmouseover="alert(1)'
    bad = ["javascript:alert(1)//https://a.example/", " JavaScript:alert(1)", "data:text/html,x", "//a.example/", "/a"]
    pages = sample_run.frame("pages").with_columns(url=pl.Series([good, *bad] * 10))
    page = opened(report_html(with_tables(sample_run, tmp_path / "run", pages=pages), None))
    page.locator("#pages").get_by_role("button", name="Show all").click()
    links = page.locator("a:not([href^='#'])").evaluate_all("links => links.map(link => link.getAttribute('href'))")
    assert set(links) == {good}


@pytest.mark.parametrize("suffix", ["", "W" * 300], ids=["sample", "long texts"])
def test_nothing_is_wider_than_the_screen(opened, sample_run, tmp_path, suffix):
    previous = with_suffix(sample_run, tmp_path / "previous", suffix + "!")
    page = opened(report_html(with_suffix(sample_run, tmp_path / "run", suffix), previous))
    for width in (320, 390, 760, 920, 1400):
        page.set_viewport_size({"width": width, "height": 900})
        assert page.evaluate("document.documentElement.scrollWidth") == width
        assert page.locator("nav").evaluate("nav => nav.scrollWidth <= nav.clientWidth")


def test_every_link_within_the_report_has_a_target(page):
    targets = page.locator("a[href^='#']:not([href^='#ad='])").evaluate_all("links => links.map(link => link.hash)")
    assert [page.locator(target).count() for target in targets] == [1] * len(targets) != []
