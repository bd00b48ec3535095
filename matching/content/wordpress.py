"""The public posts and pages of a WordPress export (WXR), read one at a time."""

import html
import re
from collections.abc import Iterator
from typing import Any, BinaryIO

from matching.content.markup import strip_markup
from matching.errors import InputError
from matching.storage.compression import open_decompressed
from matching.storage.files import FileSystem

_CHUNK = 1 << 16
# WordPress writes whatever a post holds, though XML forbids these.
_CONTROL = bytes(set(range(32)) - set(b"\t\n\r"))
_CONTENT = "{http://purl.org/rss/1.0/modules/content/}encoded"
_BRACKETED = re.compile(r"\[(/?)([a-z][\w-]*)((?:\s[^\[\]]{0,5000})?/?)\]", re.IGNORECASE)
_BARE_SHORTCODES = {"gallery", "playlist", "audio", "video", "embed", "caption", "toc", "more"}
_BARE_URL = re.compile(r"https?://\S+")


def is_wordpress_export(head: bytes) -> bool:
    return b"<rss" in head and b"wordpress.org/export/" in head


def read_wordpress(files: FileSystem, path: str) -> Iterator[dict[str, Any]]:
    """The url, title, text and categories of each post that anyone may read."""
    categories: dict[str, tuple[str, str]] = {}  # name and parent, by slug; the export lists them before the posts
    empty = True
    with open_decompressed(files, path) as content:
        for element in _elements(content, path):
            if element.tag != "item":
                name = html.unescape(_field(element, "cat_name"))
                categories[_field(element, "category_nicename")] = name, _field(element, "category_parent")
            elif _is_public(element):
                empty = False
                yield {
                    "url": _field(element, "link") or f"/?p={_field(element, 'post_id')}",
                    "title": strip_markup(element.findtext("title") or ""),
                    "text": _text(element.findtext(_CONTENT) or ""),
                    "categories": _paths(element, categories),
                }
    if empty:
        raise InputError(f'{path}: the export has no published post or page. Export "All content", or leave it out.')


def _elements(content: BinaryIO, path: str) -> Iterator[Any]:
    """The channel's items and categories, each freed once it has been read."""
    from lxml import etree

    parser = etree.XMLPullParser(tag=("item", "{*}category"), resolve_entities=False, no_network=True)
    chunk = content.read(_CHUNK).removeprefix(b"\xef\xbb\xbf").lstrip()
    if b"<!DOCTYPE" in chunk.partition(b"<rss")[0]:
        raise InputError(f"{path}: a WordPress export has no DOCTYPE, but this has. Export the site again.")
    try:
        while chunk:
            parser.feed(chunk.translate(None, _CONTROL))
            for _, element in parser.read_events():
                if element.getparent().tag == "channel":
                    yield element
                    element.clear()
                    while element.getprevious() is not None:
                        del element.getparent()[0]
            chunk = content.read(_CHUNK)
        parser.close()
    except etree.XMLSyntaxError as error:
        raise InputError(
            f"{path}: the export is truncated or damaged, or a post is over 10 MB ({error.msg}). Export the site again."
        ) from None


def _field(element: Any, name: str) -> str:
    """In any namespace, since WordPress's changes with the version of the format."""
    return (element.findtext(f"{{*}}{name}") or "").strip()


def _is_public(item: Any) -> bool:
    published = _field(item, "status") == "publish" and not _field(item, "post_password")
    return published and _field(item, "post_type") in ("post", "page")


def _text(content: str) -> str:
    closed = {name for slash, name, _ in _BRACKETED.findall(content) if slash}

    def unless_shortcode(match: re.Match[str]) -> str:
        """`[sic]` and `[see below]` are prose."""
        _, name, rest = match.groups()
        is_code = name in closed or name in _BARE_SHORTCODES or "_" in name or "=" in rest or rest.endswith("/")
        return " " if is_code else match[0]

    return " ".join(_BARE_URL.sub("", strip_markup(_BRACKETED.sub(unless_shortcode, content))).split())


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
