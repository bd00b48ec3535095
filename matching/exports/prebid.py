"""Prebid's first-party data for each page: its IAB content categories, as OpenRTB's `site.content.data`."""

from collections.abc import Sequence
from functools import cache
from typing import Any

from matching.content.taxonomy import SEGTAX_2_2, SEGTAX_3_1
from matching.errors import InputError
from matching.exports.tables import Contents, ExportTables
from matching.exports.text_files import as_json
from matching.serving.wording import counted
from matching.urls import site_of, split_url

# Version 2.2 shares its ids with 3.1, but for these. Some are new; a genre's id meant only its films or its programmes.
_NOT_IN_2_2 = frozenset(
    """80DV8O JLBCU7 8VZQHL SPSHQ5 VKIV56 EZWB7V TIFQA5 A0AH3G KHPC5A KHPC6A 700 1KXCLD 8YPBBL W3CW2J WQC6HR MQ2XML
    ZJG29S VWGKS7 II436J VK7KD0 325 326 331 332 335 336 641 643 645 646 647 648 649 650 652""".split()
)
_PARENTS_IN_2_2 = {
    "379": {"380", "381", "383", "386", "389", "390"},  # News and Politics, of Crime to Weather
    "150": {"8VZQHL", "163", "157", "156", "161"},  # Events and Attractions
    "42": {"44", "51"},  # Books and Literature
    "338": {"370", "371"},  # Music and Audio
    "640": {"642", "651"},  # Television
}


def ortb2_by_page(source: ExportTables) -> dict[str, dict[str, Any]]:
    """Segments of users never go here. OpenRTB's `segment` is its word for a category."""
    categories = source.iab_categories.group_by("page", "segtax", maintain_order=True).agg("iab_id")
    urls = dict(source.run.frame("pages", ["page", "url"]).iter_rows())
    manifest = source.run.manifest
    sites = manifest["settings"].get("site") or manifest["findings"].get("sites") or ["admatch"]
    ortb2, found = cache(_ortb2), {}  # many pages share one
    for page, segtax, ids in categories.iter_rows():
        # The name says who resolved the categories, which is the publisher.
        name = split_url(page)[0] or split_url(urls[page] or "")[0] or site_of(sites[0])
        found[page] = ortb2(name, segtax, tuple(ids))
    return found


def _ortb2(name: str, segtax: int, ids: tuple[str, ...]) -> dict[str, Any]:
    """Prebid passes only version 2.2 on to Ad Manager, so it goes beside 3.1."""
    versions = {segtax: list(ids)} | ({SEGTAX_2_2: ids_in_2_2(ids)} if segtax == SEGTAX_3_1 else {})
    data = [
        {"name": name, "ext": {"segtax": version}, "segment": [{"id": id} for id in stated]}
        for version, stated in versions.items()
        if stated
    ]
    return {"site": {"content": {"data": data}}}


def ids_in_2_2(ids: Sequence[str]) -> list[str]:
    """For a page's ids in Content Taxonomy 3.1, which include those above each."""
    parents = [parent for parent, children in _PARENTS_IN_2_2.items() if not children.isdisjoint(ids)]
    return list(dict.fromkeys([*parents, *(id for id in ids if id not in _NOT_IN_2_2)]))


def first_party_data(source: ExportTables) -> bytes:
    """{page: the argument of `pbjs.mergeConfig`}."""
    if source.run.frame("taxonomy", ["iab_id"])["iab_id"].is_null().all():
        raise InputError(
            "Prebid takes IAB's category ids, and this run's categories are your own. "
            "Run again without --taxonomy, or with one of IAB's files."
        )
    return as_json({page: {"ortb2": ortb2} for page, ortb2 in ortb2_by_page(source).items()})


def contents(source: ExportTables) -> Contents:
    stated = source.iab_categories
    return Contents(counted(stated.height, "category id"), stated["page"], "with no IAB category that is likely enough")
