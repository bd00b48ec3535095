"""The posts and pages of a WordPress export (WXR), read one at a time."""

import html
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple
from urllib.parse import urljoin

from matching.errors import InputError
from matching.sources.markup import strip_markup, xml_elements
from matching.storage.compression import open_bounded
from matching.storage.files import FileSystem

_CONTENT = "{http://purl.org/rss/1.0/modules/content/}encoded"
_BRACKETED = re.compile(r"\[(/?)([a-z][\w-]*)((?:\s[^\[\]]{0,5000})?/?)\]", re.IGNORECASE)
_BARE_SHORTCODES = {"gallery", "playlist", "audio", "video", "embed", "caption", "toc", "more"}
_BARE_URL = re.compile(r"https?://\S+")
# The meta keys of Elementor, Beaver Builder, SiteOrigin, Bricks, Oxygen, Themify, Cornerstone, Thrive and Breakdance.
_BUILDER = re.compile(
    r"_?(?:elementor_data|fl_builder_data|panels_data|bricks_page_content_2|ct_builder_(?:json|shortcodes)"
    r"|themify_builder_settings_json|cornerstone_data|tve_updated_post|breakdance_data)$"
)
_BLOCK_SETTINGS = re.compile(r"<!-- wp:[\w/-]+ (\{[^<>]*\}) /-->")  # of a block that has no HTML of its own
_SHORTCODE_TEXT = re.compile(r'\s(?:heading|subhead|content|description)="([^"\[\]<>]{3,2000})"(?=[^\[\]<>]{0,5000}\])')
_SERIALISED = re.compile(r"[aO]:\d+:")
_PHP_TEXT = re.compile(r's:\d+:"(.*?)(?:";(?=[abdiOs]:|N;|\}|$)|$)', re.DOTALL)
_JSON_TEXT = re.compile(r'"(?:[^"\\]|\\.)*+"?')
_PROSE = re.compile(
    r"(?<![\w-])(?:[^\W\d_]++[,.:;!?]? ){2}[^\W\d_]|[\u2e80-\ud7af]{4}"
)  # three words, or East Asian script
_STYLE = re.compile(r'\s*[^<{]*+\{\s*["\w-]+\s*:')
_MOST_PIECES = 2000

_Categories = dict[str, tuple[str, str]]
"""Name and parent, by slug."""


class _Naming(NamedTuple):
    """What WordPress makes a post's address from."""

    link: str
    slug: str
    day: str
    """Like 2026/03/15."""
    id: str
    parent: str
    """The id of a page's parent."""
    sections: list[str]
    """Each category's slugs, like news/golf."""


def is_wordpress_export(head: bytes) -> bool:
    return b"<rss" in head and b"wordpress.org/export/" in head


def read_wordpress(files: FileSystem, path: str) -> Iterator[dict[str, Any]]:
    """The url, title, text and categories of each post that anyone may read. Of a `restricted` one, only the url."""
    categories: _Categories = {}  # the export lists them before the posts
    examples: dict[str, _Naming] = {}  # a public post and a public page
    page_links: dict[str, str] = {}  # by id
    restricted: list[tuple[str, _Naming]] = []
    with open_bounded(files, path) as content:
        for element in xml_elements(content, path, ("item", "{*}category"), "Export the site again."):
            kind = _field(element, "post_type")
            if element.tag != "item":
                name = html.unescape(_field(element, "cat_name"))
                categories[_field(element, "category_nicename")] = name, _field(element, "category_parent")
            elif _field(element, "post_password") or _field(element, "status") not in ("publish", "inherit"):
                restricted.append((kind, _naming(element, categories)))
            elif kind in ("post", "page"):
                naming = _naming(element, categories)
                if kind == "page":
                    page_links[naming.id] = naming.link
                examples[kind] = min(examples.get(kind, naming), naming, key=_plainness)
                place = f"{path}, post {naming.link}"
                meta = {
                    _field(pair, "meta_key"): _field(pair, "meta_value") for pair in element.iterfind("{*}postmeta")
                }
                yield {
                    "url": naming.link,
                    "title": strip_markup(element.findtext("title") or "", place),
                    "text": _whole_text(element, meta, place),
                    "categories": _paths(element, categories),
                    "noindex": meta.get("_yoast_wpseo_meta-robots-noindex") == "1"
                    or "noindex" in meta.get("rank_math_robots", ""),
                }
                yield from _short_link(naming)
    if not examples:
        raise InputError(f'{path}: the export has no published post or page. Export "All content", or leave it out.')
    for kind, naming in restricted:
        yield {"url": naming.link, "restricted": True}
        yield from _short_link(naming)
        parent = page_links.get(naming.parent)
        addresses = _addresses_when_published(naming, examples[kind]) if kind in examples else []
        for address in [f"{parent.rstrip('/')}/{naming.slug}"] if parent and naming.slug else addresses:
            yield {"url": address, "restricted": True}


def _short_link(naming: _Naming) -> Iterator[dict[str, Any]]:
    """It shows the post, so it must not pass for a page of which nothing is known."""
    if naming.id and "?" not in naming.link:
        yield {"url": urljoin(naming.link, f"/?p={naming.id}"), "restricted": True}


def _naming(item: Any, categories: _Categories) -> _Naming:
    return _Naming(
        _field(item, "link") or f"/?p={_field(item, 'post_id')}",
        _field(item, "post_name").removesuffix("__trashed"),
        _field(item, "post_date")[:10].replace("-", "/"),
        _field(item, "post_id"),
        _field(item, "post_parent"),
        ["/".join(reversed(names)) for names in _lineages(item, categories)],
    )


def _plainness(naming: _Naming) -> tuple[bool, int]:
    """Lowest for an address that shows its slug, as the home page's does not, and has no parent page."""
    return f"/{naming.slug}" not in naming.link, naming.link.count("/")


def _addresses_when_published(post: _Naming, example: _Naming) -> list[str]:
    """A post that was taken down is exported as `/?p=7`, but the logs know it by an address like the example's."""
    before, slug, after = example.link.rpartition(f"/{example.slug}")
    if not ("?" in post.link and post.slug and example.slug and slug):
        return []
    before += "/"
    for length in (len("2026/03/15"), len("2026/03"), len("2026")):
        if example.day and f"/{example.day[:length]}/" in before:
            before = before.replace(f"/{example.day[:length]}/", f"/{post.day[:length]}/")
            break
    section = max((section for section in example.sections if f"/{section}/" in before), key=len, default=None)
    starts = [before.replace(f"/{section}/", f"/{own}/") for own in post.sections] if section else []
    return [f"{start}{post.slug}{after}" for start in starts or [before]]


def _field(element: Any, name: str) -> str:
    """In any namespace, since WordPress's changes with the version of the format."""
    return (element.findtext(f"{{*}}{name}") or "").strip()


def _whole_text(item: Any, meta: dict[str, str], place: str) -> str:
    """Page builders keep their text in the post's meta, or in the settings of blocks and shortcodes."""
    content = item.findtext(_CONTENT) or ""
    # Advanced Custom Fields marks each of its own with a twin.
    stores = [
        value for key, value in meta.items() if _BUILDER.match(key) or meta.get(f"_{key}", "").startswith("field_")
    ]
    pieces = [piece for store in [*stores, *_BLOCK_SETTINGS.findall(content)] for piece in _prose_in(store)]
    text = _text(content, place)
    more = dict.fromkeys(_text(piece, place) for piece in [*pieces, *_SHORTCODE_TEXT.findall(content)])
    return " ".join(filter(None, [text, *(piece for piece in more if piece not in text)]))


def _prose_in(store: str) -> list[str]:
    """The sentences among settings that are kept as JSON, as PHP serialises them, or bare."""
    if _SERIALISED.match(store):
        texts = _PHP_TEXT.findall(store)
    elif re.match(r'\[?\s*\{\s*"', store):
        texts = []
        for literal in _JSON_TEXT.findall(store):
            with suppress(ValueError):
                texts.append(json.loads(literal).encode(errors="replace").decode())
    else:
        texts = [store]
    return [text for text in texts if _PROSE.search(text) and not _STYLE.match(text)][:_MOST_PIECES]


def _text(content: str, place: str) -> str:
    closed = {name for slash, name, _ in _BRACKETED.findall(content) if slash}

    def unless_shortcode(match: re.Match[str]) -> str:
        """`[sic]` and `[see below]` are prose."""
        _, name, rest = match.groups()
        is_code = name in closed or name in _BARE_SHORTCODES or "_" in name or "=" in rest or rest.endswith("/")
        return " " if is_code else match[0]

    return " ".join(_BARE_URL.sub("", strip_markup(_BRACKETED.sub(unless_shortcode, content), place)).split())


def _lineages(item: Any, categories: _Categories) -> Iterator[dict[str, str]]:
    """For each of a post's categories, its name and then its ancestors', by slug."""
    for label in item.iterfind("category[@domain='category']"):
        slug = label.get("nicename", "")
        name, parent = categories.get(slug, (html.unescape(label.text or ""), ""))
        names = {slug: name}
        while parent in categories and parent not in names:
            names[parent], parent = categories[parent]
        yield names


def _paths(item: Any, categories: _Categories) -> list[str]:
    paths = set()
    for names in _lineages(item, categories):
        kept = [name for slug, name in names.items() if not {slug, name.lower()} & {"uncategorized", "uncategorised"}]
        paths.add(" > ".join(reversed(kept)))
    return sorted(paths - {""})
