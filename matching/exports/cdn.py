"""Static files for a CDN, and the browser snippet that reads them.

OUT/index.json                      has the version of each data file; replacing it is the commit
OUT/data/admatch-<version>-<n>.json    the pages whose key's CRC-32 leaves the remainder n; never changed once written
OUT/data/admatch-<version>-u<n>.json   for pages that the run never saw
OUT/admatch.js
OUT/admatch-count.json              requested for each impression and click

A file's version is its content's hash, so an export writes only what has changed, and browsers keep the rest.
"""

import hashlib
import json
import os
import re
import zlib
from collections.abc import Callable, Container, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext, suppress
from functools import partial
from typing import Any

import polars as pl

from matching.errors import InputError
from matching.exports import gam
from matching.exports.html_pages import template_text
from matching.exports.public_data import PublicData
from matching.exports.tables import Contents, ExportTables
from matching.exports.text_files import as_json
from matching.exports.unread import unread_files
from matching.logs.ad_urls import BEACON
from matching.serving.wording import counted
from matching.storage.files import FileSystem
from matching.storage.locks import sole_writer
from matching.urls import patterns_for_javascript

PAGES_PER_FILE = 64
"""At most, on average. The number of files is a power of two, so that it seldom changes."""
INDEX, _SNIPPET = "index.json", "admatch.js"
_SNIPPET_PARTS = ("keys.js", "lookup.js", "choice.js", "cards.js")
_SIGNATURES = {INDEX: b'{"admatch":', _SNIPPET: b"// admatch:"}
_LETTERS = {"files": "", "unread": "u"}  # the index's lists of versions, and what marks their files' names
_DATA_NAME = r"admatch-[0-9a-f]{8,16}-u?\d+\.json"
# Also the hidden folder in which a killed export left one half written.
_DATA_FILE = re.compile(rf"[/\\]data[/\\](?:({_DATA_NAME})$|\.({_DATA_NAME})\.parts)")


def snippet() -> str:
    """Without its comments and indentation, as every reader downloads it."""
    template = partial(template_text, __package__)
    parts = re.sub(r"(?m)^ *(//.*\n|\n)?", "", "".join(map(template, _SNIPPET_PARTS)))
    script = template(_SNIPPET).replace("PARTS_OF_THE_SNIPPET", parts).replace("NAME_OF_THE_BEACON", BEACON)
    script = script.replace("PATTERNS_OF_THE_PIPELINE", json.dumps(patterns_for_javascript()))
    return script.encode("ascii", "backslashreplace").decode()  # a page's own encoding may be any


def contents(source: ExportTables) -> Contents:
    served = source.served_ads
    safe = gam.risk_values(source).filter(value=gam.NO_RISK)["page"]
    pages = pl.concat([source.ranked_pages, source.categories["page"], source.iab_categories["page"], safe])
    return Contents(f"{counted(served.height, 'place')} for {counted(served['ad_id'].n_unique(), 'ad')}", pages)


def one_file(source: ExportTables) -> bytes:
    data = PublicData(source)
    return as_json(data.index() | data.part(data.pages))


def write_folder(source: ExportTables, files: FileSystem, out: str) -> None:
    _check_ours(files, out)
    data = PublicData(source)
    index, named = data.index(), dict[str, bytes]()
    for kind, parts in {"files": _parts(data), "unread": unread_files(source, data)}.items():
        if encoded := list(map(as_json, parts)):
            index[kind] = [hashlib.sha256(part).hexdigest()[:8] for part in encoded]
            named.update(zip(_names({kind: index[kind]}), encoded, strict=True))
    # Two exports at once would take each other's files for stale ones.
    with nullcontext() if "://" in out else sole_writer(out):
        _replace(files, out, as_json(index), named, data.pages)


def _parts(data: PublicData) -> Iterable[dict[str, Any]]:
    keys: list[list[str]] = [[] for _ in range(2 ** (len(data.pages) // PAGES_PER_FILE).bit_length())]
    for page in data.pages:
        keys[zlib.crc32(page.encode()) % len(keys)].append(page)
    return map(data.part, keys)


def _names(index: dict[str, Any]) -> list[str]:
    """Of the data files that an index names."""
    if "prefix" in index:  # of release 0.1.0
        return [f"{index['prefix'].removeprefix('data/')}{number}.json" for number in range(index["files"])]
    return [
        f"admatch-{version}-{letter}{number}.json"
        for kind, letter in _LETTERS.items()
        for number, version in enumerate(index.get(kind, ()))
    ]


def _replace(files: FileSystem, out: str, index: bytes, named: dict[str, bytes], pages: Container[str]) -> None:
    """Write the new data files, then the index that names them, and only then delete stale ones.

    Those of the index before stay for readers who still hold it, unless they name a page that is now withheld.
    """
    found = [match for file in files.find(f"{out}/data") if (match := _DATA_FILE.search(file.path))]
    whole, half_written = ({match[group] for match in found if match[group]} for group in (1, 2))
    before = _read(files, f"{out}/{INDEX}")
    replaced = whole.intersection(_names(json.loads(before))) - named.keys() if before else set()

    def delete(name: str) -> None:
        files.delete(f"{out}/data/{name}")

    def delete_if_stale(name: str) -> None:
        earlier = _read(files, f"{out}/data/{name}") if name in replaced else None
        if earlier is None or not all(page in pages for page in json.loads(earlier).get("pages", ())):
            delete(name)

    new = named.keys() - (whole - half_written)
    try:
        _each(lambda name: files.write(f"{out}/data/{name}", named[name]), new)
        for name, content in {BEACON: b"{}", _SNIPPET: snippet().encode()}.items():
            if _read(files, f"{out}/{name}") != content:  # or browsers would download it again
                files.write(f"{out}/{name}", content)
    except BaseException:
        with suppress(Exception):  # the next export clears what stays
            _each(delete, new - whole)
        raise
    # Outside the `try`: a store may report a failure and yet have taken the index, which then needs its files.
    if index != before:
        files.write(f"{out}/{INDEX}", index)
    _each(delete_if_stale, (whole | half_written) - named.keys())


def _read(files: FileSystem, path: str) -> bytes | None:
    if not files.find(path):
        return None
    with files.open(path) as content:
        return content.read()


def _each(action: Callable[[str], None], names: Iterable[str]) -> None:
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(action, names))


def _check_ours(files: FileSystem, out: str) -> None:
    if os.path.isfile(os.path.expanduser(out)):
        raise InputError(f"--out {out} is a file. Name a folder, or a .json file.")
    for name, signature in _SIGNATURES.items():
        if not (_read(files, path := f"{out}/{name}") or signature).startswith(signature):
            raise InputError(f"{path} was not written by admatch. Move it away, or name another --out.")
