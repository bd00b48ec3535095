import gzip

import polars as pl
import pytest

from matching.sources.boilerplate import boilerplate_pages
from tests.sources.sites import STORY, access_in, document, pages_in, save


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


def titled(title, head="", body=None):
    return f"<html><head><title>{title}</title>{head}</head><body>{body or f'<p>{title}: {STORY}</p>'}</body></html>"


def canonical(url):
    return f'<link rel="canonical" href="{url}">'


@pytest.mark.parametrize("own", ["", canonical("https://daily.example/golf/")])
def test_a_reprinted_story_is_read_at_its_own_address(tmp_path, own):
    site = {f"news/{n}.html": titled(f"News {n}", canonical(f"https://wire.example/item/{n}")) for n in range(3)}
    pages = pages_in(save(tmp_path, {**site, "golf/index.html": titled("Golf", own)}), with_restricted=True)
    assert set(pages) == {"/golf", "/news/0.html", "/news/1.html", "/news/2.html"}
    assert not any("wire" in page["url"] for page in pages.values())


def test_the_named_site_is_the_sites_own(tmp_path):
    save(tmp_path, {"1.html": titled("A", canonical("https://daily.example/a")), "2.html": titled("B")})
    assert set(pages_in(tmp_path, sites=["www.daily.example"])) == {"/a", "/2.html"}


def test_a_page_that_states_another_address_is_also_known_where_it_lies(tmp_path):
    save(tmp_path, {"print/77.html": titled("Golf", canonical("https://daily.example/golf"))})
    assert access_in(tmp_path) == {"/golf": "public", "/print/77.html": "noindex"}
    assert STORY.strip() in pages_in(tmp_path, with_restricted=True)["/print/77.html"]["text"]


@pytest.mark.parametrize("stated", ["www.daily.example/golf/", "daily.example/golf", "//daily.example/golf", "/golf"])
@pytest.mark.parametrize("tag", [canonical("{}"), '<meta property="og:url" content="{}">'])
def test_an_address_needs_no_scheme(tmp_path, stated, tag):
    assert set(pages_in(save(tmp_path, {"golf/index.html": titled("Golf", tag.format(stated))}))) == {"/golf"}


@pytest.mark.parametrize("title", ["{}", "{} | The Daily", "The Daily - {}"])
def test_a_title_that_every_page_has_is_the_sites(tmp_path, title):
    shared = '<meta property="og:title" content="The Daily">'
    save(tmp_path, {f"{name}.html": titled(title.format(name), shared) for name in ("Golf", "Bread", "Roses")})
    assert [page["title"] for page in pages_in(tmp_path).values()] == ["Bread", "Golf", "Roses"]


def test_one_page_can_show_that_its_og_title_is_the_sites(tmp_path):
    save(tmp_path, {"a.html": titled("Golf | The Daily", '<meta property="og:title" content="The Daily">')})
    assert pages_in(tmp_path)["/a.html"]["title"] == "Golf"


NOTICE = (
    "<div id='n'><p>We and our partners keep cookies on your device, to count visits and to choose the advertising "
    "that you see here.</p><p>You may withdraw your consent whenever you like, in the privacy settings at the foot "
    "of any page.</p><button>Accept</button></div>"
)


@pytest.mark.parametrize(
    "layout",
    [
        "{notice}<aside><article><h1>Grip</h1>{story}</article></aside>",
        "{notice}<aside><h1>Grip</h1>{story}</aside><aside><p>Most read</p></aside>",
        "<div><h1>Grip</h1>{story}{notice}</div>",
        "<div>{notice}<div>{story}</div></div>",
    ],
)
def test_a_consent_notice_is_not_the_pages_text(tmp_path, layout):
    body = layout.format(notice=NOTICE, story=f"<p>{STORY}</p>")
    text = pages_in(save(tmp_path, {"a.html": titled("Grip", body=body)}))["/a.html"]["text"]
    assert text.removeprefix("Grip ") == STORY.strip()


@pytest.mark.parametrize(
    ("title", "body"),
    [("Oat biscuits", "<div class='cookies'><p>We bake these cookies with oats.</p></div>"), ("Privacy", NOTICE)],
)
def test_a_page_about_cookies_keeps_its_text(tmp_path, title, body):
    assert "cookies" in pages_in(save(tmp_path, {"a.html": titled(title, body=body)}))["/a.html"]["text"]


def test_boilerplate_is_a_notice_a_shared_text_or_none():
    texts = {
        "/golf": STORY,
        "/recipe": "Cookies for your partner. Bake them until brown.",
        "/bread": "Our site uses cookies for analytics and advertising. Accept them, or open the settings.",
        "/app": "You need to enable JavaScript to run this app.",
        "/empty": "",
        **{f"/paid/{n}": f"/paid/{n} This story is for members." for n in range(3)},
    }
    pages = pl.DataFrame({"page": list(texts), "title": list(texts), "text": list(texts.values())})
    assert boilerplate_pages(pages.iter_slices(3)) == (sorted(set(texts) - {"/golf", "/recipe"}), 8)
    assert boilerplate_pages([pages.with_columns(text=pl.lit(""))]) == ([], 8)


def test_a_list_of_links_is_no_boilerplate_where_pages_lie_below_it():
    pages = pl.DataFrame({"page": ["/", "/golf", "/golf/putters", "/app"], "title": "T", "text": ["", "", STORY, ""]})
    assert boilerplate_pages([pages]) == (["/app"], 4)
