"""The site's links as one sorted array of hashes: eight bytes a link, so that every worker can hold them."""

from collections.abc import Iterable

import numpy as np
import polars as pl

from matching.kernels.hashing import combine, combine_hashes, hash_text
from matching.kernels.intrinsics import inlined

_HAS_LINKS, _IS_LISTED = np.uint64(1), np.uint64(2)  # in place of a target's hash


def map_of_links(links: pl.DataFrame) -> np.ndarray:
    """From (source, target)."""
    source = hash_text(links["source"])
    return merge_maps([combine_hashes(source, hash_text(links["target"])), _marked(source, _HAS_LINKS)])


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
