import json

import polars as pl
import pytest

import matching
from matching.errors import InputError
from matching.sources.page_files import plan_pages, read_pages
from matching.storage.files import LOCAL
from tests.sources.sites import STORY, access_in, pages_in, save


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


def test_the_short_link_of_a_post_is_restricted(tmp_path):
    locked = post("deal", more="<wp:post_id>124</wp:post_id><wp:post_password>x</wp:post_password>")
    (source,) = plan_pages(
        LOCAL, [str(save(tmp_path, {"blog.xml": export(locked, post("grip", more="<wp:post_id>5</wp:post_id>"))}))]
    )
    pages = pl.concat(read_pages(LOCAL, source, (), with_restricted=True))
    assert pages.filter("restricted")["page"].to_list() == ["/?p=5", "/deal", "/?p=124"]


def test_a_former_address_may_hold_a_category_or_a_parent_page(tmp_path):
    golf, sports = (f'<category domain="category" nicename="{slug}">x</category>' for slug in ("golf", "sports"))
    posts = [
        post("grip", link="sports/golf/grip/", more=golf),
        post("recall", status="draft", link="?p=7", more=sports),
        post("club", kind="page", more="<wp:post_id>3</wp:post_id>"),
        post("fees", kind="page", status="draft", link="?page_id=8", more="<wp:post_parent>3</wp:post_parent>"),
    ]
    access = access_in(save(tmp_path, {"blog.xml": export(*posts)}))
    assert (access["/sports/recall"], access["/club/fees"]) == ("restricted", "restricted")


def meta(**values):
    return "".join(
        f"<wp:postmeta><wp:meta_key>{key}</wp:meta_key><wp:meta_value><![CDATA[{value}]]></wp:meta_value></wp:postmeta>"
        for key, value in values.items()
    )


PROSE = 'Prune "old" roses in late winter'
WIDGETS = [{"settings": {"editor": f"<p>{PROSE}</p>", "font": "Open Sans", "css": "a b c d {color: red}"}}]


@pytest.mark.parametrize(
    ("content", "values"),
    [
        ("", {"_elementor_data": json.dumps(WIDGETS)}),
        (PROSE, {"_elementor_data": json.dumps(WIDGETS)}),
        ("", {"panels_data": f'a:2:{{s:4:"text";s:32:"{PROSE}";s:5:"class";s:9:"col wide";}}'}),
        ("", {"intro": PROSE, "_intro": "field_5a1", "note": "An editor wrote this note"}),
        (f"<!-- wp:acf/hero {json.dumps({'data': {'text': PROSE}})} /-->", {}),
    ],
)
def test_a_page_builders_text_is_read_once_and_without_its_settings(tmp_path, content, values):
    save(tmp_path, {"blog.xml": export(post("roses", content, more=meta(**values)))})
    assert pages_in(tmp_path)["/roses"]["text"] == PROSE


def test_a_post_may_be_marked_noindex(tmp_path):
    thanks = post("thanks", more=meta(**{"_yoast_wpseo_meta-robots-noindex": 1}))
    assert access_in(save(tmp_path, {"blog.xml": export(thanks)})) == {"/thanks": "noindex"}
