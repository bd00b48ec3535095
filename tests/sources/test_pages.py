import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from matching.errors import InputError
from matching.sources.page_files import BATCH_PAGES, find_page_parameters, plan_pages, read_pages
from matching.sources.pages import PAGE_SCHEMA, conform_pages, distinct_pages, url_pages
from matching.storage.files import LOCAL
from matching.urls import Sites
from tests.sources.sites import STORY, access_in, pages_in, save


@pytest.mark.parametrize(
    ("column", "hidden", "shown"),
    [
        *(("status", word, "published") for word in ("Draft", "private", "pending_review", "scheduled", "trash")),
        ("Post Status", "unpublished", None),
        ("Status", "draft", "200"),
        ("published", False, True),
        ("published", "no", "2026-03-15"),
        ("draft", 1, 0),
    ],
)
def test_a_row_that_is_not_public_keeps_only_its_key(tmp_path, column, hidden, shown):
    table = pl.DataFrame({"url": ["/a", "/b"], "text": STORY, "section": "Golf", column: [hidden, shown]})
    table.write_ndjson(tmp_path / "pages.jsonl")
    assert list(pages_in(tmp_path / "pages.jsonl")) == ["/b"]
    assert conform_pages(table, "pages").row(0) == ("/a", None, "", "", True, False, [], [], [])


@pytest.mark.parametrize("other", [{"status": [200, 0]}, {"status": [{"code": 200}] * 2}, {"stats": [1, 2]}])
def test_a_status_that_means_something_else_restricts_nothing(other):
    assert not conform_pages(pl.DataFrame({"url": ["/a", "/b"], "text": STORY, **other}), "pages")["restricted"].any()


def test_table_cells_that_hold_html_become_text_and_prose_stays():
    texts = ["<p>One</p><p>two&nbsp;<script>x()</script></p>", "Use a <div> if a < b", "Q&amp;A at ?a&copy=1", None]
    frame = pl.DataFrame(
        {"Address": list("abcd"), "Content": texts, "Category": "Sports>Golf|Uncategorized", "Size": "1 x 2"}
    )
    pages = conform_pages(frame, "pages", ())
    assert pages["text"].to_list() == ["One two", "Use a <div> if a < b", "Q&A at ?a&copy=1", ""]
    assert pages.row(0) == ("/a", "a", "", "One two", False, False, ["Sports > Golf"], ["1x2"], [])


def test_a_large_table_comes_in_batches(tmp_path):
    pl.select(url=pl.format("/{}", pl.int_range(5000)), text=pl.lit("a")).write_ndjson(tmp_path / "pages.jsonl")
    (source,) = plan_pages(LOCAL, [str(tmp_path)])
    sizes = [batch.height for batch in read_pages(LOCAL, source, ())]
    assert (sum(sizes), max(sizes)) == (5000, BATCH_PAGES)


def test_the_plan_names_every_bad_table(tmp_path):
    save(tmp_path, {"a.csv": "title\nx\n", "b.csv": "url\n/x\n", "c.csv": "url,text\n", "d/a.png": "", "d/b.png": ""})
    with pytest.raises(InputError, match=r"(?s)a\.csv.*`url`.*b\.csv.*`title` or `text`.*c\.csv.*no pages.*no HTML"):
        plan_pages(LOCAL, [str(tmp_path / name) for name in ("a.csv", "b.csv", "c.csv", "d")])


@given(st.permutations(range(4)))
def test_the_fullest_copy_of_a_page_wins_in_any_order(order):
    urls = ["https://www.a.example/x/", "https://a.example/x?utm_source=y", "/x"]
    copies = conform_pages(
        pl.DataFrame({"url": urls, "text": ["long", "long", ""], "category": ["B", None, "A"]}), "", ()
    )
    pages = pl.concat([copies, url_pages(pl.Series(["/x"])).with_columns(text=pl.lit("longer still"))])
    assert distinct_pages(pages[list(order)]).rows() == [("/x", urls[0], "", "long", False, False, ["A", "B"], [], [])]


def test_pages_of_two_sites_are_not_merged():
    frame = pl.DataFrame({"url": ["https://a.example/x", "https://b.example/x"], "text": "t"})
    with pytest.raises(InputError, match=r"--site a\.example --site b\.example"):
        distinct_pages(conform_pages(frame, "pages", ()))
    pages = distinct_pages(conform_pages(frame, "pages", ("a.example", "b.example")))
    assert pages["page"].to_list() == ["a.example/x", "b.example/x"]


@pytest.mark.parametrize(
    ("key", "words"),
    [
        ("/sports/golf-clubs_2026.html", "sports golf clubs"),
        ("/Reviews/bestNASAPhotos/iPhone15", "Reviews best NASA Photos iPhone"),
        ("/shuttle/apollo13mission.php?topic=moon%20landing&id=9f3a77c1", "shuttle apollo mission moon landing"),
        ("/p/550e8400-e29b-41d4-a716-446655440000/dQw4w9WgXcQ", ""),
        ("/wiki/Áedán_mac_Gabráin/новости", "Áedán mac Gabráin новости"),
        ("/HowToBuyAHouse/TheUSAndTheUKAndEU", "How To Buy House The US And The UK And EU"),
        ("news.example/golf", "golf"),
        ("/", ""),
    ],
)
def test_a_page_seen_only_in_logs_is_described_by_its_address(key, words):
    pages = url_pages(pl.Series([key]))
    assert pages.schema == PAGE_SCHEMA
    assert pages.rows() == [(key, None, "", words, False, False, [], [], [])]


def test_no_pages_are_an_empty_frame():
    pages = distinct_pages(url_pages(pl.Series([], dtype=pl.String)))
    assert (pages.height, pages.schema) == (0, PAGE_SCHEMA)


BREAD = "Feed the starter at night, then mix flour, water and salt."


def rules_for(tmp_path, texts):
    pl.DataFrame({"url": list(texts), "text": list(texts.values())}).write_csv(tmp_path / "pages.csv")
    return find_page_parameters(LOCAL, plan_pages(LOCAL, [str(tmp_path / "pages.csv")]), ())


@pytest.mark.parametrize(
    ("one", "other", "rule"),
    [
        ("/show.php?ref=1", "/show.php?ref=2", "/show.php?ref"),
        ("/show.php", "/show.php?pk_item=2", "/show.php?pk_item"),
        ("/#/golf", "/#/bread", "/#"),
        ("/app", "/app#/bread", "/app#"),
    ],
)
def test_addresses_with_different_texts_stay_apart(tmp_path, one, other, rule):
    assert rules_for(tmp_path, {one: STORY, other: BREAD}) == [rule]
    pages = pages_in(tmp_path, sites=Sites((), [rule]))
    assert {key: page["text"] for key, page in pages.items()} == {one: STORY.strip(), other: BREAD}


def test_addresses_with_the_same_text_or_its_summary_are_one_page(tmp_path):
    assert not rules_for(tmp_path, {"/a?ref=1": STORY, "/a?ref=2": STORY + "Updated.", "/a?ref=rss": STORY[:60]})
    assert pages_in(tmp_path)["/a"]["text"] == STORY + "Updated."


@pytest.mark.parametrize("other", ["/faq#bread", "/faq/", "/faq?utm_source=x"])
def test_one_page_with_two_texts_has_both(tmp_path, other):
    assert not rules_for(tmp_path, {"/faq#golf": STORY, other: BREAD})
    assert pages_in(tmp_path)["/faq"]["text"] == STORY + BREAD


def test_pages_that_were_not_found_apart_in_time_are_refused():
    with pytest.raises(InputError, match=r"--page-parameters '/a\?ref'"):
        distinct_pages(conform_pages(pl.DataFrame({"url": ["/a?ref=1", "/a?ref=2"], "text": [STORY, BREAD]}), ""))


def test_a_crawlers_table_may_mark_a_page_noindex(tmp_path):
    save(tmp_path, {"a.csv": 'Address,Title 1,Meta Robots 1\n/a,A,"noindex, follow"\n/b,B,max-image-preview:none\n'})
    assert access_in(tmp_path) == {"/a": "noindex", "/b": "public"}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("<urlset><url><loc>https://a.example/</loc></url></urlset>", "sitemap.*admatch fetch"),
        ("https://a.example/\nhttps://a.example/b\n", "addresses alone.*admatch fetch"),
        ('<rss xmlns:g="http://base.google.com/ns/1.0"><channel/></rss>', "product feed.*--ads"),
    ],
)
def test_a_file_of_another_kind_is_told_what_it_seems_to_be(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        pages_in(save(tmp_path, {"pages": content}) / "pages")


def test_a_sites_address_is_pointed_to_fetch():
    with pytest.raises(InputError, match=r"admatch fetch https://daily\.example --out"):
        pages_in("https://daily.example")
