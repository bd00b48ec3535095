"""The posts and pages of a WordPress export (WXR), read one at a time."""

import html
import re
from collections.abc import Iterator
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


class _Naming(NamedTuple):
    """What WordPress makes a post's address from."""

    link: str
    slug: str
    day: str
    """Like 2026/03/15."""
    id: str


def is_wordpress_export(head: bytes) -> bool:
    return b"<rss" in head and b"wordpress.org/export/" in head


def read_wordpress(files: FileSystem, path: str) -> Iterator[dict[str, Any]]:
    """The url, title, text and categories of each post that anyone may read. Of a `restricted` one, only the url."""
    categories: dict[str, tuple[str, str]] = {}  # name and parent, by slug; the export lists them before the posts
    examples: dict[str, _Naming] = {}  # a public post and a public page
    restricted: list[tuple[str, _Naming]] = []
    with open_bounded(files, path) as content:
        for element in xml_elements(content, path, ("item", "{*}category"), "Export the site again."):
            kind = _field(element, "post_type")
            if element.tag != "item":
                name = html.unescape(_field(element, "cat_name"))
                categories[_field(element, "category_nicename")] = name, _field(element, "category_parent")
            elif _field(element, "post_password") or _field(element, "status") not in ("publish", "inherit"):
                restricted.append((kind, _naming(element)))
            elif kind in ("post", "page"):
                naming = _naming(element)
                examples[kind] = min(examples.get(kind, naming), naming, key=_plainness)
                place = f"{path}, post {naming.link}"
                yield {
                    "url": naming.link,
                    "title": strip_markup(element.findtext("title") or "", place),
                    "text": _text(element.findtext(_CONTENT) or "", place),
                    "categories": _paths(element, categories),
                }
    if not examples:
        raise InputError(f'{path}: the export has no published post or page. Export "All content", or leave it out.')
    for kind, naming in restricted:
        yield {"url": naming.link, "restricted": True}
        if naming.id and "?" not in naming.link:
            yield {"url": urljoin(naming.link, f"/?p={naming.id}"), "restricted": True}  # its short link
        if kind in examples and (address := _address_when_published(naming, examples[kind])):
            yield {"url": address, "restricted": True}


def _naming(item: Any) -> _Naming:
    return _Naming(
        _field(item, "link") or f"/?p={_field(item, 'post_id')}",
        _field(item, "post_name").removesuffix("__trashed"),
        _field(item, "post_date")[:10].replace("-", "/"),
        _field(item, "post_id"),
    )


def _plainness(naming: _Naming) -> tuple[bool, int]:
    """Lowest for an address that shows its slug, as the home page's does not, and has no parent page."""
    return f"/{naming.slug}" not in naming.link, naming.link.count("/")


def _address_when_published(post: _Naming, example: _Naming) -> str | None:
    """A post that was taken down is exported as `/?p=7`, but the logs know it by an address like the example's."""
    before, slug, after = example.link.rpartition(f"/{example.slug}")
    if not ("?" in post.link and post.slug and example.slug and slug):
        return None
    for length in (len("2026/03/15"), len("2026/03"), len("2026")):
        if before.endswith(f"/{example.day[:length]}"):
            return f"{before[:-length]}{post.day[:length]}/{post.slug}{after}"
    return f"{before}/{post.slug}{after}"


def _field(element: Any, name: str) -> str:
    """In any namespace, since WordPress's changes with the version of the format."""
    return (element.findtext(f"{{*}}{name}") or "").strip()


def _text(content: str, place: str) -> str:
    closed = {name for slash, name, _ in _BRACKETED.findall(content) if slash}

    def unless_shortcode(match: re.Match[str]) -> str:
        """`[sic]` and `[see below]` are prose."""
        _, name, rest = match.groups()
        is_code = name in closed or name in _BARE_SHORTCODES or "_" in name or "=" in rest or rest.endswith("/")
        return " " if is_code else match[0]

    return " ".join(_BARE_URL.sub("", strip_markup(_BRACKETED.sub(unless_shortcode, content), place)).split())


def _paths(item: Any, categories: dict[str, tuple[str, str]]) -> list[str]:
    paths = set()
    for label in item.iterfind("category[@domain='category']"):
        slug = label.get("nicename", "")
        name, parent = categories.get(slug, (html.unescape(label.text or ""), ""))
        names = {slug: name}
        while parent in categories and parent not in names:
            names[parent], parent = categories[parent]
        kept = [name for slug, name in names.items() if not {slug, name.lower()} & {"uncategorized", "uncategorised"}]
        paths.add(" > ".join(reversed(kept)))
    return sorted(paths - {""})
