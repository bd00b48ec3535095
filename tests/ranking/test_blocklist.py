import gzip

import polars as pl
import pytest

from matching.errors import InputError
from matching.ranking.blocklist import read_blocklist
from matching.ranking.patterns import PagePatterns
from matching.storage.files import LOCAL

PAGES = pl.Series(["/", "/?p=7", "/news", "/news/a", "/News/b?id=2", "/newsletter", "/a-sponsored-post", "/c++", "/cc"])


def blocked(blocklist, pages=PAGES):
    return pages.filter(blocklist.covers(pages.to_frame("page"))).to_list()


@pytest.mark.parametrize(
    ("entry", "expected"),
    [
        *((entry, ["/news", "/news/a", "/News/b?id=2"]) for entry in ("/news", "/news/", "/NEWS/*")),
        ("https://www.example.com/news/a/?utm_source=x", ["/news/a"]),
        ("*sponsored*", ["/a-sponsored-post"]),
        ("/c++", ["/c++"]),
        ("/", ["/"]),
        ("/*", PAGES.to_list()),
    ],
)
def test_an_entry_covers_its_page_and_what_lies_below(entry, expected):
    assert blocked(PagePatterns.of([entry])) == expected


def test_an_entry_covers_amp_copies():
    copies = ["/amp/news/a", "/AMP/news/a?page=2", "/story.amp.html", "/news.amp"]
    pages = pl.Series([*copies, "/camp/news", "/news.ample", "/amp/golf"])
    assert blocked(PagePatterns.of(["/news", "/story.html"]), pages) == copies


def test_an_entry_without_a_host_holds_for_every_site():
    blocklist = PagePatterns.of(["/news", "b.example/shop"], ["a.example", "b.example"])
    pages = pl.Series(["a.example/news", "b.example/news/1", "a.example/shop", "b.example/shop"])
    assert blocked(blocklist, pages) == ["a.example/news", "b.example/news/1", "b.example/shop"]


def test_every_entry_of_a_long_list_counts():
    pages = pl.Series([f"/story/{number}" for number in range(3000)])
    assert blocked(PagePatterns.of(pages[::2].to_list()), pages) == pages[::2].to_list()


@pytest.mark.parametrize(
    "content",
    [
        b"/news/a\n/cc\n",
        b"# agreed with sales\n\n/news/a  # a complaint\r\n/cc",
        "/news/a\n/cc\n".encode("utf-16"),
        gzip.compress(b"/news/a\n/cc\n"),
        b"/news/a,a complaint\n/cc;old\n",
        b"/news/a, /cc\n",
        b"Reason;Page URL\na complaint;/news/a\nold;https://example.com/cc\n",
    ],
)
def test_a_list_is_read_however_it_was_saved(tmp_path, content):
    (tmp_path / "list.txt").write_bytes(content)
    assert blocked(read_blocklist(LOCAL, str(tmp_path / "list.txt"))) == ["/news/a", "/cc"]


@pytest.mark.parametrize(
    ("content", "message"), [("/news\nobituaries\n", "row 2: 'obituaries' is not an address"), ("", "names no page")]
)
def test_a_list_that_would_block_less_than_was_meant_is_refused(tmp_path, content, message):
    (tmp_path / "list.txt").write_text(content)
    with pytest.raises(InputError, match=message):
        read_blocklist(LOCAL, str(tmp_path / "list.txt"))
