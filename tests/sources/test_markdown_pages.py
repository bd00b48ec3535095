"""The addresses are compared with those of the sites that Hugo and Jekyll themselves build."""

import re
import shutil
import subprocess

import pytest

from matching.errors import InputError
from matching.urls import page_key
from tests.sources.sites import access_in, pages_in, save


def posts(matters):
    """Each file's text names it, so that it can be found in the built site."""
    return {name: f"---\n{matter}\n---\nmark{n}end\n" for n, (name, matter) in enumerate(matters.items())}


def built(command, source, out, prefix=""):
    if not shutil.which(command[0]):
        pytest.skip(f"{command[0]} is not installed")
    subprocess.run([*command, "--source", source, "--destination", out], check=True, capture_output=True, cwd=source)
    marks = {path: re.search(r"mark\d+end", path.read_text()) for path in out.rglob("*.html")}
    return {page_key(f"{prefix}/{path.relative_to(out)}".replace("#", "%23")): m[0] for path, m in marks.items() if m}


def texts(folder):
    return {key: page["text"] for key, page in pages_in(folder, with_restricted=True).items() if page["url"]}


HUGO_CONTENT = {
    "_index.md": "title: Home",
    "About Us.md": "title: About",
    "posts/_index.md": "title: Posts",
    "posts/first.md": 'title: "Crème brûlée: it\'s C++ & more - again!"\ndate: 2020-03-05T23:30:00-05:00',
    "posts/second.md": "Title: Second\nSlug: My Slug\ndate: 2021-12-31",
    "posts/v1.2_notes.md": "title: Notes\npublishDate: 2019-01-02",
    "posts/moved.md": "title: Moved\nurl: /Elsewhere/page.html",
    "posts/2020/deep.md": "title: Deep\ndate: 2020-01-01",
    "posts/series/_index.md": "title: Series",
    "posts/series/one.md": "title: One\ndate: 2020-01-01",
    "posts/bundle/index.md": "title: Bundle\ndate: 2020-01-01",
    "posts/bundle/part.md": "title: Part",
    "posts/named/index.md": "title: Named\nslug: renamed\ndate: 2020-01-01",
    "posts/draft.md": "title: Draft\ndraft: true",
    "posts/future.md": "title: Future\ndate: 2999-01-01",
    "posts/expired.md": "title: Expired\nexpiryDate: 2001-01-01",
    "posts/unbuilt.md": "title: Unbuilt\n_build:\n  render: never",
    "parts/index.md": "title: Parts\nheadless: true",
    "secret/_index.md": "title: Secret\ncascade:\n  draft: true",
    "secret/plan.md": "title: Plan",
    "docs/Guide.md": "title: Guide",
    "docs/guide2.fr.md": "title: Guide",
}


@pytest.mark.parametrize(
    "settings",
    [
        "",
        'permalinks.posts = "/:year/:month/:day/:title/"',
        'permalinks.posts = "/:sections/:slug/"\nremovePathAccents = true',
        'permalinks.posts = "/:section/:06/:monthname/:filename"\ndisablePathToLower = true',
        'permalinks.posts = "/:sections[last]/:slugorfilename"\n[languages.en]\n[languages.fr]',
        "uglyURLs = true",
        "defaultContentLanguageInSubdir = true\n[languages.en]\n[languages.fr]",
    ],
)
def test_addresses_are_hugos(tmp_path, settings):
    layouts = {f"layouts/_default/{name}.html": "{{ .Content }}" for name in ("single", "list")}
    content = {f"content/{name}": text for name, text in posts(HUGO_CONTENT).items()}
    others = {"hugo.toml": f'baseURL = "https://daily.example/blog/"\n{settings}', "archetypes/default.md": "{{ a }}"}
    site = save(tmp_path / "site", layouts | content | others)
    assert texts(site) == texts(site / "content") == built(["hugo"], site, tmp_path / "out", "/blog")


JEKYLL_FILES = {
    "index.md": "title: Home",
    "about.md": "title: About",
    "docs/index.html": "title: Docs",
    "docs/Set Up.md": "title: Setting up",
    "contact.md": "permalink: /write/",
    "_posts/2020-03-05-Hello World, again_2.md": "title: Hello",
    "_posts/2020-03-06-filed.md": "categories: Golf tips\nslug: Own Slug",
    "_posts/2020-03-07-listed.markdown": "categories: [Home Baking]\ndate: 2020-04-01 23:30:00 -0500",
    "_posts/old/2020-3-8-own.md": "permalink: /own/:year/:slug/",
    "news/_posts/2020-03-09-nested.md": "category: local",
    "_posts/undated.md": "title: Undated",
    "_posts/2020-03-10-hidden.md": "published: false",
    "_posts/2999-01-01-future.md": "title: Future",
    "_drafts/idea.md": "title: Idea",
    "_recipes/bread/rye.md": "title: Rye",
    "_team/ann.md": "title: Ann",
    "notes/private.md": "title: Private",
}
JEKYLL_SETTINGS = "timezone: UTC\nexclude: [notes]\ncollections:\n  recipes: {output: true}\n  team: {}\n"


@pytest.mark.parametrize(
    "settings",
    [
        "",
        "permalink: pretty",
        "permalink: /blog/:short_year/:i_month/:title",
        "permalink: ordinal\ndefaults:\n- scope: {path: docs}\n  values: {published: false}\n"
        "- scope: {path: '', type: recipes}\n  values: {permalink: '/food/:name/'}",
    ],
)
def test_addresses_are_jekylls(tmp_path, settings):
    others = {"_config.yml": JEKYLL_SETTINGS + settings, "README.md": "# Site", "_layouts/a.html": "---\n---\nA"}
    others |= {"copied.html": "<p>mark90end</p>", "notes/left.html": "<p>mark91end</p>"}
    site = save(tmp_path / "site", posts(JEKYLL_FILES) | others)
    expected = built(["jekyll", "build"], site, tmp_path / "out")
    # Jekyll adds .html to the file of an address with no ending, and servers take it off again.
    assert {key.removesuffix(".html"): text for key, text in texts(site).items()} == {
        key.removesuffix(".html"): text for key, text in expected.items()
    }
    assert texts(site).keys() == expected.keys() or settings.endswith(":title")


def test_a_plain_folder_gives_titles_texts_and_categories_and_keeps_drafts_out(tmp_path):
    body = 'A *steady* [grip](/x).\n\n{{< figure src="a.jpg" >}}\n{% include note.html %}\n<b>Swing</b>'
    site = {
        "golf/slice.md": f"\ufeff---\r\ntitle: No\r\ncategories: [Golf]\r\n---\r\n{body}",
        "food/loaf.md": '+++\ntitle = "Loaf"\nslug = "sourdough"\n+++\nFlour',
        "food/index.md": "# Food\nAll of it",
        "next.md": '{\n"title": "Next", "draft": true\n}\nSoon',
        "thanks.md": "---\nrobots: noindex\n---\nThanks",
        "README.md": "# How to build",
    }
    pages = pages_in(save(tmp_path, site))
    assert {key: (page["title"], page["text"], page["categories"]) for key, page in pages.items()} == {
        "/golf/slice": ("No", "A steady grip. Swing", ["Golf"]),
        "/food/sourdough": ("Loaf", "Flour", []),
        "/food": ("Food", "Food All of it", []),
    }
    assert (access_in(tmp_path)["/next"], access_in(tmp_path)["/thanks"]) == ("restricted", "noindex")


@pytest.mark.parametrize("text", ["---\ntitle: [a\n---\n", "---\ndraft: true\nText", "+++\ntitle = a\n+++\n"])
def test_broken_front_matter_is_refused_by_name(tmp_path, text):
    with pytest.raises(InputError, match=r"a\.md: the (settings|front matter)"):
        pages_in(save(tmp_path, {"a.md": text, "b.md": "B"}))


def test_notes_beside_a_table_of_pages_are_no_pages(tmp_path):
    assert set(pages_in(save(tmp_path, {"pages.csv": "url,text\n/a,Golf\n", "notes.md": "Ask Ann"}))) == {"/a"}
