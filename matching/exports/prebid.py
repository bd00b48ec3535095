"""Prebid's first-party data for each page: its IAB content categories, as OpenRTB's `site.content.data`."""

from functools import cache
from typing import Any

from matching.errors import InputError
from matching.exports.tables import Contents, ExportTables
from matching.exports.text_files import as_json
from matching.serving.wording import counted
from matching.urls import site_of, split_url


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
    data = {"name": name, "ext": {"segtax": segtax}, "segment": [{"id": id} for id in ids]}
    return {"site": {"content": {"data": [data]}}}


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
