"""Which page links to which: the site's map, for rebuilding sessions where the log has no referrers."""

from collections.abc import Sequence

import polars as pl

from matching.storage.cells import cells_of
from matching.storage.files import FileSystem
from matching.storage.tables import Column, read_table
from matching.urls import page_keys, site_of, split_url

COLUMNS = (
    Column("source", synonyms=("from", "source url", "source page", "from url", "from page", "src"), required=True),
    Column(
        "target",
        synonyms=(
            "to",
            "destination",
            "target url",
            "target page",
            "to url",
            "to page",
            "destination url",
            "dst",
            "href",
        ),
        required=True,
    ),
)


def read_links(files: FileSystem, path: str, sites: Sequence[str] = ()) -> pl.DataFrame:
    """Distinct, sorted pairs of page keys. Links to other sites, which a crawler's report lists too, are left out."""
    table = read_table(files, path, COLUMNS)
    cells_of(table, "source", path).refuse(
        table["source"].is_null(), "needs the linking page. Add it, or delete the row."
    )
    links = table.select("source", "target").drop_nulls()  # a page with no links has no target
    urls = pl.concat([links["source"], links["target"]]).unique()
    hosts = pl.Series([split_url(url)[0] for url in urls], dtype=pl.String)
    own = {*map(site_of, sites), *hosts.filter(urls.is_in(links["source"].implode())).drop_nulls()}
    foreign = (
        (~hosts.is_in(own)).fill_null(False)
        if own
        else hosts.is_not_null() & hosts.is_null().any() & (hosts.n_unique() > 2)
    )
    foreign |= urls.str.contains(r"(?i)^(?:mailto:|tel:|javascript:|#)")
    keys = page_keys(urls, sites).set(foreign, None)
    return (
        links.select(pl.all().replace_strict(urls, keys, return_dtype=pl.String)).drop_nulls().unique().sort(pl.all())
    )
