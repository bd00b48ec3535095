import pytest

from matching.errors import InputError
from matching.sessions.site_map import read_links
from matching.storage.files import LOCAL


def links_in(folder, content, sites=()):
    (folder / "links.csv").write_text(content)
    return read_links(LOCAL, str(folder / "links.csv"), sites).rows()


def test_links_are_distinct_pairs_of_page_keys(tmp_path):
    assert links_in(tmp_path, "From;To\n/b/;/a#top\n/b;/a?utm_source=x\n/a;/b\n/c;\n") == [("/a", "/b"), ("/b", "/a")]


@pytest.mark.parametrize("origin", ["https://a.example", ""])
def test_links_to_other_sites_are_left_out(tmp_path, origin):
    targets = ["https://www.a.example/x", "https://a.example/y", "https://other.example/z", "mailto:a@b.example"]
    content = "Source,Destination\n" + "".join(f"{origin}/x,{target}\n" for target in targets)
    assert links_in(tmp_path, content) == [("/x", "/x"), ("/x", "/y")]


def test_links_between_named_sites_are_kept(tmp_path):
    content = "source,target\nhttps://a.example/x,https://b.example/x\n"
    assert links_in(tmp_path, content, ("a.example", "b.example")) == [("a.example/x", "b.example/x")]


def test_a_link_needs_a_source(tmp_path):
    with pytest.raises(InputError, match="row 3, column 'source'"):
        links_in(tmp_path, "source,target\n/a,/b\n,/c\n")


@pytest.mark.parametrize("rows", ["", "/a,\n", "https://a.example/,https://other.example/\n"])
def test_a_file_with_no_link_within_the_site_is_refused(tmp_path, rows):
    with pytest.raises(InputError, match="no row links one page"):
        links_in(tmp_path, "source,target\n" + rows)
