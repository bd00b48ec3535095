"""Static files for a CDN, and the browser snippet that reads them. They are public, so they hold no bid and no score.

OUT/index.json                     names the current files; replacing it is the commit
OUT/data/admatch-<version>-<n>.json   the pages whose key's CRC-32 leaves the remainder n; never changed once written
OUT/admatch.js
"""

import hashlib
import json
import os
import re
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext, suppress
from importlib.resources import files as package_files
from typing import Any

import polars as pl

from matching.errors import InputError
from matching.exports import gam
from matching.exports.prebid import ortb2_by_page
from matching.exports.tables import Contents, ExportTables
from matching.exports.text_files import as_json
from matching.ranking.stored import load_page_rules
from matching.serving.articles import Articles
from matching.serving.wording import counted
from matching.storage.files import FileSystem
from matching.storage.locks import sole_writer
from matching.urls import Sites, patterns_for_javascript, site_of

PAGES_PER_FILE = 50
INDEX, _SNIPPET = "index.json", "admatch.js"
_SIGNATURES = {INDEX: b'{"admatch":', _SNIPPET: b"// admatch:"}
_DATA_NAME = r"admatch-[0-9a-f]{16}-\d+\.json"
# Also the hidden folder in which a killed export left one half written.
_DATA_FILE = re.compile(rf"[/\\]data[/\\]({_DATA_NAME}$|\.{_DATA_NAME}\.parts)")

Entries = dict[str, dict[str, Any]]


def snippet() -> str:
    template = (package_files("matching.exports") / "templates" / _SNIPPET).read_text("utf-8")
    return template.replace("PATTERNS_OF_THE_PIPELINE", json.dumps(patterns_for_javascript()))


def contents(source: ExportTables) -> Contents:
    pages = pl.concat([source.ranked_pages, source.categories["page"], source.iab_categories["page"]])
    return Contents(
        f"{counted(source.tables['assignments'].height, 'assignment')} of {counted(source.tables['ads'].height, 'ad')}",
        pages,
    )


def one_file(source: ExportTables) -> bytes:
    pages = _pages(source)
    return as_json(_index(source) | _part(pages, pages, _ads(source)))


def write_folder(source: ExportTables, files: FileSystem, out: str) -> None:
    _check_ours(files, out)
    parts = _parts(source)
    version = hashlib.sha256(b"".join(hashlib.sha256(part).digest() for part in parts)).hexdigest()[:16]
    index = as_json(_index(source) | {"prefix": f"data/admatch-{version}-", "files": len(parts)})
    # Two exports at once would take each other's files for stale ones.
    with nullcontext() if "://" in out else sole_writer(out):
        _replace(files, out, index, {f"admatch-{version}-{number}.json": part for number, part in enumerate(parts)})


def _replace(files: FileSystem, out: str, index: bytes, named: dict[str, bytes]) -> None:
    """Write the data files, then the index that names them, and only then delete those that it does not name."""
    earlier = {found[1] for file in files.find(f"{out}/data") if (found := _DATA_FILE.search(file.path))}

    def delete(name: str) -> None:
        files.delete(f"{out}/data/{name}")

    try:
        _each(lambda name: files.write(f"{out}/data/{name}", named[name]), named)
        files.write(f"{out}/{_SNIPPET}", snippet().encode())
    except BaseException:
        with suppress(Exception):  # the next export clears what stays
            _each(delete, named.keys() - earlier)
        raise
    # Outside the `try`: a store may report a failure and yet have taken the index, which then needs its files.
    files.write(f"{out}/{INDEX}", index)
    _each(delete, earlier - named.keys())


def _each(action: Callable[[str], None], names: Iterable[str]) -> None:
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(action, names))


def _check_ours(files: FileSystem, out: str) -> None:
    if os.path.isfile(os.path.expanduser(out)):
        raise InputError(f"--out {out} is a file. Name a folder, or a .json file.")
    for name, signature in _SIGNATURES.items():
        if files.find(path := f"{out}/{name}"):
            with files.open(path) as content:
                if content.read(len(signature)) != signature:
                    raise InputError(f"{path} was not written by admatch. Move it away, or name another --out.")


def _index(source: ExportTables) -> dict[str, Any]:
    settings, findings = source.run.manifest["settings"], source.run.manifest["findings"]
    segments = source.tables.get("segments")
    return {
        "admatch": 1,
        "run": source.run.manifest["id"],
        "sites": [site_of(site) for site in settings["site"]] if len(settings["site"]) > 1 else [],
        "kept": _kept_parameters(source),
        "timezone": settings["timezone"],
        "utc_offset_minutes": findings.get("utc_offset_minutes") or 0,
        "segments": {} if segments is None else dict(segments.select("segment", "label").iter_rows()),
    }


def _kept_parameters(source: ExportTables) -> dict[str, list[str]]:
    """The parts of addresses that select a page, on those paths that the export names anyway."""
    kept = Sites.of_settings(source.run.manifest["settings"]).kept
    named = set(source.tables["assignments"]["page"].str.extract("/[^?#]*", 0)) if kept else set()
    return {path: sorted(names) for path, names in kept.items() if path in named}


def _pages(source: ExportTables) -> Entries:
    def by_page(table: pl.DataFrame, *keys: str, value: str | list[str]) -> Iterable[tuple]:
        return table.drop_nulls("page").group_by("page", *keys, maintain_order=True).agg(value).iter_rows()

    pages: Entries = defaultdict(dict)
    for page, ad_ids in by_page(source.tables["assignments"], value="ad_id"):
        pages[page]["ads"] = ad_ids
    if (table := source.tables.get("segment_assignments")) is not None:
        for page, segment, ad_ids in by_page(table, "segment", value="ad_id"):
            pages[page].setdefault("segments", {})[segment] = ad_ids
    if (table := source.tables.get("allocations")) is not None:
        for page, ad_ids, shares in by_page(table, value=["ad_id", "share"]):
            pages[page]["shares"] = dict(zip(ad_ids, shares, strict=True))
    for page, values in by_page(gam.category_values(source), value="value"):
        pages[page]["gam"] = {gam.CATEGORY: values}
    for page, ortb2 in ortb2_by_page(source).items():
        pages[page]["ortb2"] = ortb2
    for page in Articles(source.run, load_page_rules(source.run)).open_to_variants() & pages.keys():
        pages[page]["variants"] = True
    return pages


def _ads(source: ExportTables) -> Entries:
    address = pl.col("^(url|image)$")
    # A browser ignores spaces and control characters in a scheme, and runs a `javascript:` link.
    scheme = address.str.replace_all(r"[\x00-\x20]", "").str.extract(r"^([A-Za-z][A-Za-z0-9+-]*):")
    is_link = scheme.fill_null("https").str.to_lowercase().is_in(["http", "https"])
    ads = source.tables["ads"].select(
        pl.exclude("url", "image", "max_impressions"),
        pl.when(is_link).then(address),
        capped=pl.when(pl.col("max_impressions").is_not_null()).then(True),
    )
    return {
        ad["ad_id"]: {name: value for name, value in ad.items() if value is not None}
        | {"gam": {gam.AD: gam.value_for(ad["ad_id"])}}
        for ad in ads.iter_rows(named=True)
    }


def _parts(source: ExportTables) -> list[bytes]:
    pages, ads = _pages(source), _ads(source)
    keys: list[list[str]] = [[] for _ in range(len(pages) // PAGES_PER_FILE + 1)]
    for page in pages:
        keys[zlib.crc32(page.encode()) % len(keys)].append(page)
    return [as_json(_part(some, pages, ads)) for some in keys]


def _part(keys: Iterable[str], pages: Entries, ads: Entries) -> dict[str, Entries]:
    """Some pages, and the ads that they name."""
    chosen = {page: pages[page] for page in sorted(keys)}
    named: set[str] = set()
    for entry in chosen.values():
        named.update(entry.get("ads", ()), entry.get("shares", ()), *entry.get("segments", {}).values())
    return {"pages": chosen, "ads": {ad_id: ads[ad_id] for ad_id in sorted(named)}}
