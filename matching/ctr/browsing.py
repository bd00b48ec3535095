"""A table of who read which page, as the examples of the look-alike model's second task."""

from dataclasses import replace

import numpy as np
import polars as pl

from matching.ctr.features import Field, Rows, category_field, encode
from matching.ctr.sampling import Table, draw_sample, read_tables
from matching.ctr.settings import DataSettings
from matching.errors import InputError
from matching.storage.files import FileSystem
from matching.tables.cells import as_text
from matching.tables.columns import ROW, Column, match_header

_KEYS = (
    Column("user", synonyms=("user_id", "visitor", "visitor_id", "cookie", "uid"), required=True),
    Column("page", synonyms=("page_id", "url", "page_url", "path", "domain", "item", "item_id"), required=True),
)
_VISITED = "a visit"


def read_browsing(files: FileSystem, path: str, settings: DataSettings) -> Table:
    """At most `max_rows` visits."""
    batches = (
        replace(t, frame=t.frame.with_columns(pl.lit(1).alias(_VISITED))) for t in read_tables(files, path, _KEYS)
    )
    return draw_sample(batches, DataSettings(_VISITED, max_rows=settings.max_rows, seed=settings.seed), path).table


def shared_fields(clicks: Table, browsing: Table, seed: int) -> tuple[tuple[Field, ...], Rows]:
    """The fields of the columns that both tables have, user first, and the browsing task's rows.

    Each visit is a row that is "clicked". Beside it stands one that is not: the same user, on a page drawn at random.
    """
    own, theirs = (match_header(table.columns, _KEYS[:1], table.source)["user"] for table in (clicks, browsing))
    page = match_header(browsing.columns, _KEYS, browsing.source)["page"]
    own_page = match_header(clicks.columns, [replace(_KEYS[1], required=False)], clicks.source).get("page", "")
    names = {theirs: own, page: own_page or " page"}
    others = {name: clicks.find(name) for name in sorted(browsing.columns) if name not in names}
    names |= {name: spelt for name, spelt in others.items() if spelt and spelt not in names.values()}
    visits = pl.DataFrame({spelt: as_text(browsing.cells(name)) for name, spelt in names.items()})
    visits = visits.drop_nulls(visits.columns[:2]).sort(pl.all())

    fields: list[Field] = []
    for name in visits.columns:
        values = pl.concat([visits[name], as_text(clicks.cells(name))]) if name in clicks.columns else visits[name]
        fields += category_field(Table(values.alias(name).to_frame(), browsing.source).cells(name))
    users = as_text(clicks.cells(own))
    if [field.column for field in fields[:2]] != visits.columns[:2]:
        raise InputError(
            f"{browsing.source}: this needs several users and several pages, and some that repeat. "
            "Users must be ids, and not e-mail or IP addresses."
        )
    if not users.is_in(visits[own].implode()).any():
        raise InputError(
            f"{browsing.source}: no user here is in {clicks.source}, which has {users.drop_nulls().first()!r} "
            f"where this has {visits[own][0]!r}. Use the same user ids in both."
        )

    page = visits.columns[1]
    of_page = [name for name in visits.columns[1:] if visits.n_unique({page, name}) == visits[page].n_unique()]
    pages = visits.select(of_page).unique(maintain_order=True)
    unvisited = visits.with_columns(pages[np.random.default_rng(seed).integers(pages.height, size=visits.height)])
    unvisited = unvisited.join(visits, on=[own, page], how="anti", maintain_order="left")
    both = pl.concat([visits, unvisited]).with_row_index(ROW)
    rows = encode(Table(both, browsing.source), tuple(fields), np.arange(both.height) < visits.height)
    return tuple(field for field in fields if field.column in clicks.columns), rows
