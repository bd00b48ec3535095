"""The entries of an RSS or Atom feed."""

import io
import re
from collections.abc import Iterator
from typing import Any

from matching.errors import InputError
from matching.sources.markup import strip_markup
from matching.storage.files import FileSystem
from matching.tables.formats import read_head
from matching.urls import split_url

MAX_FEED_BYTES = 50_000_000
_START = re.compile(rb"(?:\xef\xbb\xbf)?\s*(?:<[?!][^>]*>(?:\s*\]>)?\s*)*<(?:rss|feed|rdf:RDF)\b")
_END = re.compile(rb"</(?:rss|feed|rdf:RDF)\s*>")


def is_feed(head: bytes) -> bool:
    return bool(_START.match(head))


def read_feed(files: FileSystem, path: str) -> Iterator[dict[str, Any]]:
    """The url, title and text of each entry. Those that only link to another site's story are left out."""
    content = read_head(files, path, MAX_FEED_BYTES + 1)
    if len(content) > MAX_FEED_BYTES:
        raise InputError(f"{path}: the feed is over the limit of 50 MB. Save fewer entries in each file.")
    if not _END.search(content[-4096:]):
        raise InputError(f"{path}: the feed is truncated. Save it again.")
    feed = parse_feed(content, path)
    entries = [(url, entry) for entry in feed.entries if (url := entry_address(entry))]
    if not entries:
        raise InputError(f"{path}: no entry of the feed has a link. Save it again, or leave it out.")
    site = split_url(feed.feed.get("link", ""))[0]
    for url, entry in [pair for pair in entries if split_url(pair[0])[0] in (site, None)] or entries:
        texts = [_text(part, path) for part in (*entry.get("content", ()), entry.get("summary_detail")) if part]
        yield {"url": url, "title": _text(entry.get("title_detail", {}), path), "text": max(texts, key=len, default="")}


def parse_feed(content: bytes, source: str) -> Any:
    import feedparser

    if b"<!ENTITY" in content:
        raise InputError(f"{source}: a feed needs no entities of its own, but this declares some. Save it again.")
    # Given anything but a stream, feedparser may take it for a path or an address.
    return feedparser.parse(io.BytesIO(content), sanitize_html=False, resolve_relative_uris=False)


def entry_address(entry: Any) -> str | None:
    url = entry.get("feedburner_origlink") or entry.get("link") or ""
    return url.strip() if url.strip().startswith(("/", "http://", "https://")) else None


def _text(part: Any, source: str) -> str:
    text = part.get("value", "")
    return strip_markup(text, source) if "html" in part.get("type", "") else " ".join(text.split())
