import gzip

import pytest

from matching.errors import InputError
from tests.sources.sites import document, pages_in, save

RSS = """<?xml version="1.0" encoding="windows-1252"?>
<rss version="2.0" xmlns:content="http://purl.org/rss/1.0/modules/content/"><channel><link>https://daily.example</link>
<item><title>Café &amp; golf</title><link>https://daily.example/golf/?utm_source=rss</link>
<description>A grip</description><content:encoded><![CDATA[<p>A grip</p><p>and a swing</p>]]></content:encoded></item>
<item><guid>https://daily.example/bread</guid><description>Flour&nbsp;and &lt;b&gt;salt&lt;/b&gt;</description></item>
<item><title>Elsewhere</title><link>https://other.example/story</link></item>
</channel></rss>"""
ATOM = """<feed xmlns="http://www.w3.org/2005/Atom">
<entry><title>Café &amp; golf</title><link rel="replies" href="https://daily.example/c"/>
<link href="https://daily.example/golf/"/>
<content type="xhtml"><div xmlns="http://www.w3.org/1999/xhtml"><p>A grip</p><p>and a swing</p></div></content></entry>
<entry><link href="https://daily.example/bread"/><summary>Flour and salt</summary></entry></feed>"""


@pytest.mark.parametrize(
    ("name", "content"), [("feed.xml", RSS.encode("cp1252")), ("index.atom.gz", gzip.compress(ATOM.encode()))]
)
def test_a_feed_gives_its_own_sites_stories_in_full(tmp_path, name, content):
    for path in (save(tmp_path, {name: content}), tmp_path / name):
        pages = {key: (page["title"], page["text"]) for key, page in pages_in(path).items()}
        assert pages == {"/golf": ("Café & golf", "A grip and a swing"), "/bread": ("", "Flour and salt")}


def test_a_web_roots_feed_and_notes_are_no_pages(tmp_path):
    save(tmp_path, {"a.html": document("<p>Golf</p>"), "feed.xml": ATOM, "todo.md": "# Secret", "README.md": "# Hi"})
    assert set(pages_in(tmp_path)) == {"/a.html"}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (ATOM[:-30], "truncated"),
        ("<rss><channel><item><title>A</title></item></channel></rss>", "no entry.*has a link"),
        ('<!DOCTYPE feed [<!ENTITY a "aa">]>' + ATOM, "entities"),
    ],
)
def test_a_bad_feed_is_refused(tmp_path, content, message):
    with pytest.raises(InputError, match=rf"feed\.xml.*{message}"):
        pages_in(save(tmp_path, {"feed.xml": content}) / "feed.xml")
