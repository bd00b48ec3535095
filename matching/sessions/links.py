"""Which page links to which: the site's map, for rebuilding sessions where the log has no referrers."""

from collections.abc import Sequence

import polars as pl

from matching.errors import InputError
from matching.storage.files import FileSystem
from matching.tables.cells import cells_of
from matching.tables.reader import Column, read_table
from matching.urls import page_keys, site_of, split_url

_SOURCE = ("from", "source url", "source page", "from url", "from page", "src")
_TARGET = ("to", "destination", "target url", "target page", "to url", "to page", "destination url", "dst", "href")
COLUMNS = (Column("source", synonyms=_SOURCE, required=True), Column("target", synonyms=_TARGET, required=True))


def read_links(files: FileSystem, path: str, sites: Sequence[str] = ()) -> pl.DataFrame:
    """Distinct, sorted pairs of page keys. Links to other sites, which a crawler's report lists too, are left out."""
    table = read_table(files, path, COLUMNS)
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
