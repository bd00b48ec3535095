"""The site's links as one sorted array of hashes: eight bytes a link, so that every worker can hold them."""

from collections.abc import Iterable, Sequence

import numpy as np
import polars as pl

from matching.errors import InputError
from matching.kernels.hashing import combine, combine_hashes, hash_text
from matching.kernels.intrinsics import inlined
from matching.storage.files import FileSystem
from matching.urls import page_keys, site_of, split_url

_HAS_LINKS, _IS_LISTED = np.uint64(1), np.uint64(2)  # in place of a target's hash


def map_of_links(links: pl.DataFrame) -> np.ndarray:
    """From (source, target)."""
    source = hash_text(links["source"])
    return merge_maps([combine_hashes(source, hash_text(links["target"])), _marked(source, _HAS_LINKS)])


def map_of_link_table(links: pl.DataFrame) -> np.ndarray:
    """From the `read_links` of the user, who thereby lists each page that is linked to."""
    return merge_maps([map_of_links(links), _marked(hash_text(links["target"]), _IS_LISTED)])


def map_of_pages(pages: pl.DataFrame) -> np.ndarray:
    """From (page, list of links)."""
    links = pages.select(source="page", target="links").explode("target", empty_as_null=True).drop_nulls()
    return merge_maps([map_of_links(links), _marked(hash_text(pages["page"]), _IS_LISTED)])


def merge_maps(maps: Iterable[np.ndarray]) -> np.ndarray:
    hashes = np.sort(np.concatenate([np.empty(0, np.uint64), *maps]))
    return hashes[np.diff(hashes, prepend=~hashes[:1]) != 0]


def are_listed(site_map: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """Whether the pages file has each of these pages."""
    marks = _marked(keys, _IS_LISTED)
    return np.searchsorted(site_map, marks, "right") > np.searchsorted(site_map, marks)


def _marked(keys: np.ndarray, mark: np.uint64) -> np.ndarray:
    return combine_hashes(keys, np.full(len(keys), mark))


@inlined
def is_linked(site_map: np.ndarray, source: np.uint64, target: np.uint64) -> bool:
    wanted, low, high = combine(source, target), 0, len(site_map)
    while low < high:
        middle = (low + high) // 2
        if site_map[middle] < wanted:
            low = middle + 1
        else:
            high = middle
    return low < len(site_map) and site_map[low] == wanted


@inlined
def knows_links_of(site_map: np.ndarray, page: np.uint64) -> bool:
    return is_linked(site_map, page, _HAS_LINKS)


_SOURCE = ("from", "source url", "source page", "from url", "from page", "src")
_TARGET = ("to", "destination", "target url", "target page", "to url", "to page", "destination url", "dst", "href")


def read_links(files: FileSystem, path: str, sites: Sequence[str] = ()) -> pl.DataFrame:
    """Distinct, sorted pairs of page keys. Links to other sites, which a crawler's report lists too, are left out."""
    # Imported here, since a run of logs alone would wait a tenth of a second for them.
    from matching.tables.cells import cells_of
    from matching.tables.reader import Column, read_table

    columns = Column("source", synonyms=_SOURCE, required=True), Column("target", synonyms=_TARGET, required=True)
    table = read_table(files, path, columns)
    cells_of(table, "source", path).refuse(
        table["source"].is_null(), "needs the linking page. Add it, or delete the row."
    )
    links = table.select("source", "target").drop_nulls()  # a page with no links has no target
    urls = pl.concat([links["source"], links["target"]]).unique()
    hosts = pl.Series([split_url(url)[0] for url in urls], dtype=pl.String)
    known = pl.DataFrame({"url": urls, "host": hosts, "page": page_keys(urls, sites)})
    own = _own_hosts(known, links["source"], sites)
    is_page = ~pl.col("url").str.contains(r"(?i)^(?:mailto:|tel:|javascript:|#)")
    known = known.filter(is_page, pl.col("host").is_in(own).fill_null(True))
    keys = pl.all().replace_strict(known["url"], known["page"], default=None, return_dtype=pl.String)
    links = links.select(keys).drop_nulls().unique().sort(pl.all())
    if links.is_empty():
        raise InputError(f"{path}: no row links one page of the site to another. Check the file, or leave out --links.")
    return links


def _own_hosts(known: pl.DataFrame, sources: pl.Series, sites: Sequence[str]) -> list[str]:
    """The named sites if the file has them, else those of the linking pages, else the one most like those pages."""
    linking = known.filter(pl.col("url").is_in(sources.implode()))
    named = [site_of(site) for site in sites]
    if linking["host"].is_in(named).any():
        return named
    if hosts := linking["host"].drop_nulls().unique().to_list():
        return hosts
    alike = known.filter(pl.col("page").is_in(linking["page"].implode()), pl.col("page") != "/")
    return named or alike["host"].drop_nulls().mode().sort().head(1).to_list()
