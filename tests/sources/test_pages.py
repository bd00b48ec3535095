import gzip
import pickle

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import matching
from matching.errors import InputError
from matching.sources.pages import (
    BATCH_PAGES,
    PAGE_SCHEMA,
    conform_pages,
    distinct_pages,
    plan_pages,
    read_pages,
    url_pages,
)
from matching.storage.files import LOCAL

STORY = "A steady grip and a slow backswing do more for a golfer than any new driver. Practise both at the range. "


def pages_in(*paths, sites=()):
    sources = pickle.loads(pickle.dumps(plan_pages(LOCAL, list(map(str, paths)))))
    pages = distinct_pages(pl.concat(batch for source in sources for batch in read_pages(LOCAL, source, sites)))
    assert pages.schema == PAGE_SCHEMA
    return {page["page"]: page for page in pages.to_dicts()}


def save(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder


def document(body, head=""):
    return (
        f"<!DOCTYPE html><html><head><title>Grip and swing | The Daily</title>{head}</head><body>"
        '<nav><a href="/">Home</a> <a href="../tennis/?utm_source=menu">Tennis</a> <a href="#top">Top</a></nav>'
        f'{body}<footer>Copyright <a href="mailto:a@b.example">us</a> <a href="//other.example/x">them</a>'
        '<a href="https://www.daily.example/about.html">About</a><a href="http://[">?</a></footer></body></html>'
    )


def test_an_html_page_gives_its_main_text_and_all_its_links(tmp_path):
    head = '<link rel="Canonical" href="https://daily.example/golf/">'
    save(tmp_path, {"saved.html": document(f"<article><h1>Grip and swing</h1><p>{STORY * 4}</p></article>", head)})
    page = pages_in(tmp_path)["/golf"]
    assert (page["url"], page["title"]) == ("https://daily.example/golf/", "Grip and swing")
    assert page["text"].removeprefix("Grip and swing ") == (STORY * 4).strip()
    assert page["links"] == ["/", "/about.html", "/tennis"]


def test_a_short_page_is_not_padded_with_its_menus(tmp_path):
    assert pages_in(save(tmp_path, {"a.html": document("<p>Golf tips</p>")}))["/a.html"]["text"] == "Golf tips"


def test_a_page_without_an_address_is_known_by_its_path(tmp_path):
    page = document("<p>Golf</p>")
    others = {"a.css": "p {}", "feed.xml": "<rss/>", "prices.csv": "a,b\n1,2\n", ".git/x.html": page, "LICENSE": "Free"}
    moved = '<meta http-equiv="Refresh" content="0; url=/golf/">'
    site = {
        "index.html": page,
        "golf/index.html": page,
        "golf/c# tips.htm.gz": gzip.compress(page.encode()),
        "faq": page,
    }
    save(tmp_path, {**site, **others, "old.html": moved, "empty.html": ""})
    assert set(pages_in(tmp_path)) == {"/", "/golf", "/golf/c%23%20tips.htm", "/faq", "/empty.html"}
    assert set(pages_in(tmp_path / "**" / "index.html")) == {"/", "/golf"}
    assert set(pages_in(tmp_path / "index.html", tmp_path / "golf" / "index.html")) == {"/", "/golf"}


@pytest.mark.parametrize(("encoding", "text"), [("utf-8", "Café"), ("windows-1252", "Café"), ("iso-8859-2", "Běžecké")])
def test_html_is_decoded_as_it_declares(tmp_path, encoding, text):
    save(tmp_path, {"a.html": document(f"<p>{text}</p>", f'<meta charset="{encoding}">').encode(encoding)})
    assert pages_in(tmp_path)["/a.html"]["text"] == text


def test_one_canonical_address_on_every_page_does_not_merge_the_site(tmp_path):
    head = '<link rel="canonical" href="https://daily.example/">'
    save(tmp_path, {name: document("<p>Golf</p>", head) for name in ("index.html", "a.html", "b/index.html")})
    assert set(pages_in(tmp_path)) == {"/", "/a.html", "/b"}


def test_a_menu_that_was_left_open_does_not_take_the_story_with_it(tmp_path):
    page = f"<body><nav>Home<main><p>{STORY}</p></main><div role='navigation'>Next</div>"
    text = pages_in(save(tmp_path, {"a.html": page}))["/a.html"]["text"]
    assert STORY.strip() in text
    assert "Next" not in text


def test_the_same_relative_link_leads_elsewhere_from_another_folder(tmp_path):
    page = '<a href="next.html">1</a><a href="/top">2</a><a href="?page=2">3</a>'
    pages = pages_in(save(tmp_path, {"a/x.html": page, "b/y.html": page}))
    assert pages["/a/x.html"]["links"] == ["/a/next.html", "/a/x.html?page=2", "/top"]
    assert pages["/b/y.html"]["links"] == ["/b/next.html", "/b/y.html?page=2", "/top"]


def post(name, content="Text", status="publish", kind="post", more="", link=None):
    return (
        f"<item><title>{name} &amp;amp; more</title><link>https://blog.example/{link or name + '/'}</link>"
        f"<wp:post_name>{name}</wp:post_name>"
        f"<content:encoded><![CDATA[{content}]]></content:encoded><wp:status>{status}</wp:status>"
        f"<wp:post_type>{kind}</wp:post_type>{more}</item>"
    )


def export(*posts, prolog=""):
    categories = "".join(
        f"<wp:category><wp:category_nicename>{name.lower()}</wp:category_nicename>"
        f"<wp:category_parent>{parent}</wp:category_parent><wp:cat_name>{name}</wp:cat_name></wp:category>"
        for name, parent in [("Golf", "sports"), ("Sports", ""), ("Uncategorized", "")]
    )
    return (
        f'\n<?xml version="1.0" encoding="UTF-8"?>{prolog}<rss xmlns:wp="http://wordpress.org/export/1.2/" '
        f'xmlns:content="http://purl.org/rss/1.0/modules/content/"><channel>{categories}{"".join(posts)}</channel></rss>'
    )


def test_a_wordpress_export_gives_what_the_public_can_read(tmp_path):
    labels = "".join(
        f'<category domain="{domain}" nicename="{name.lower()}">{name}</category>'
        for domain, name in [("category", "Golf"), ("category", "Uncategorized"), ("post_tag", "Tips")]
    )
    content = '<!-- wp:paragraph --><p>A <b>g</b>rip\x0b [sic]</p><p>[caption id="a"]Tee[/caption] [gallery]</p>'
    posts = [
        post("grip", content, more=labels + "<wp:comment><wp:comment_content>Spam</wp:comment_content></wp:comment>"),
        post("about", kind="page", more="<wp:post_password></wp:post_password>"),
        post("draft", status="draft"),
        post("private", status="private"),
        post("photo", kind="attachment"),
        post("secret", more="<wp:post_password>x</wp:post_password>"),
    ]
    pages = pages_in(save(tmp_path, {"blog.xml": export(*posts)}))
    assert set(pages) == {"/grip", "/about"}
    grip = pages["/grip"]
    assert (grip["title"], grip["text"], grip["categories"]) == ("grip & more", "A grip [sic] Tee", ["Sports > Golf"])


@pytest.mark.parametrize(
    ("published", "former"),
    [
        ("grip/", "/recall"),
        ("2026/03/15/grip/", "/2025/12/01/recall"),
        ("blog/2026/grip.html", "/blog/2025/recall.html"),
    ],
)
def test_a_post_that_was_taken_down_is_restricted_at_its_former_address(tmp_path, published, former):
    posts = [
        post("recall__trashed", status="trash", link="?p=7", more="<wp:post_date>2025-12-01 09:00:00</wp:post_date>"),
        post("grip", link=published, more="<wp:post_date>2026-03-15 09:00:00</wp:post_date>"),
    ]
    (source,) = plan_pages(LOCAL, [str(save(tmp_path, {"blog.xml": export(*posts)}))])
    pages = pl.concat(read_pages(LOCAL, source, (), with_restricted=True)).filter("restricted")
    assert pages.select("page", "url", "title", "text").rows() == [("/?p=7", None, "", ""), (former, None, "", "")]


def test_posts_that_are_not_public_get_no_ads_however_many_visit_them(admatch, tmp_path):
    posts = [
        post("golf-grip", STORY),
        post("golf-grip", status="draft", link="?p=1"),
        post("golf-swing-lessons", STORY, more="<wp:post_password>x</wp:post_password>"),
        post("golf-driver-lessons", STORY, status="private"),
        post("golf-range-lessons", STORY, status="draft", link="?p=2"),
        post("unseen-golf-lessons", STORY, status="private"),
    ]
    restricted = {"/golf-swing-lessons", "/golf-driver-lessons", "/golf-range-lessons"}
    visited = sorted({"/golf-grip", "/golf-club-lessons", *restricted})
    log = "".join(
        f'10.0.{user}.{n} - - [15/Mar/2026:10:00:00 +0000] "GET {page}/ HTTP/1.1" 200 9 "-" "Mozilla/5.0 Safari"\n'
        for user in range(30)
        for n, page in enumerate(visited)
    )
    ads = "ad_id,title\ngolf,Golf lessons for a steady grip and swing at the range\n"
    save(tmp_path, {"blog.xml": export(*posts), "access.log": log, "ads.csv": ads})
    inputs = "--logs", tmp_path / "access.log", "--pages", tmp_path / "blog.xml", "--ads", tmp_path / "ads.csv"
    admatch("run", *inputs, "--fallback-ad", "golf", "--out", tmp_path / "out")
    run = matching.load_run(tmp_path / "out")
    assert set(run.table("assignments")["page"]) == {"/golf-grip", "/golf-club-lessons"}
    assert dict(run.table("unassigned")[["page", "reason"]].to_numpy()) == dict.fromkeys(restricted, "restricted")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (export(post("a"))[:-20], "truncated"),
        (export(post("a"), prolog='<!DOCTYPE rss [<!ENTITY a "aa">]>'), "DOCTYPE"),
        (export(post("a", status="draft")), "no published"),
    ],
)
def test_a_bad_export_is_refused(tmp_path, content, message):
    with pytest.raises(InputError, match=rf"blog\.xml.*{message}"):
        pages_in(save(tmp_path, {"blog.xml": content}) / "blog.xml")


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
    assert conform_pages(table, "pages").row(0) == ("/a", None, "", "", True, [], [], [])


@pytest.mark.parametrize("other", [{"status": [200, 0]}, {"status": [{"code": 200}] * 2}, {"stats": [1, 2]}])
def test_a_status_that_means_something_else_restricts_nothing(other):
    assert not conform_pages(pl.DataFrame({"url": ["/a", "/b"], "text": STORY, **other}), "pages")["restricted"].any()


def test_the_short_link_of_a_protected_post_is_restricted(tmp_path):
    locked = post("deal", more="<wp:post_id>124</wp:post_id><wp:post_password>x</wp:post_password>")
    (source,) = plan_pages(LOCAL, [str(save(tmp_path, {"blog.xml": export(locked, post("grip"))}))])
    pages = pl.concat(read_pages(LOCAL, source, (), with_restricted=True))
    assert pages.filter("restricted")["page"].to_list() == ["/deal", "/?p=124"]


def test_table_cells_that_hold_html_become_text_and_prose_stays():
    texts = ["<p>One</p><p>two&nbsp;<script>x()</script></p>", "Use a <div> if a < b", "Q&amp;A at ?a&copy=1", None]
    frame = pl.DataFrame(
        {"Address": list("abcd"), "Content": texts, "Category": "Sports>Golf|Uncategorized", "Size": "1 x 2"}
    )
    pages = conform_pages(frame, "pages", ())
    assert pages["text"].to_list() == ["One two", "Use a <div> if a < b", "Q&A at ?a&copy=1", ""]
    assert pages.row(0) == ("/a", "a", "", "One two", False, ["Sports > Golf"], ["1x2"], [])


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
        pl.DataFrame({"url": urls, "text": ["long", "long", "s"], "category": ["B", None, "A"]}), "", ()
    )
    pages = pl.concat([copies, url_pages(pl.Series(["/x"])).with_columns(text=pl.lit("longer still"))])
    assert distinct_pages(pages[list(order)]).rows() == [("/x", urls[0], "", "long", False, ["A", "B"], [], [])]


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
    assert pages.rows() == [(key, None, "", words, False, [], [], [])]


def test_no_pages_are_an_empty_frame():
    pages = distinct_pages(url_pages(pl.Series([], dtype=pl.String)))
    assert (pages.height, pages.schema) == (0, PAGE_SCHEMA)
