"""The user's own examples of categories: texts, or pages and ads of the run."""

from collections.abc import Sequence

import polars as pl

from matching.errors import InputError
from matching.sources.fields import PAGE_URL, category_paths
from matching.sources.markup import plain_text
from matching.storage.files import FileSystem
from matching.tables.cells import cells_of
from matching.tables.reader import Column, read_table
from matching.urls import page_keys

COLUMNS = (
    Column(
        "category", "names", ("categories", "category path", "category id", "label", "class", "topic"), required=True
    ),
    Column(
        "text", synonyms=("content", "body", "document", "description"), required=True, unless=("title", "url", "ad_id")
    ),
    Column("title", synonyms=("headline",)),
    Column("url", synonyms=PAGE_URL),
    Column("ad_id", synonyms=("ad", "creative id")),
)


def read_labels(files: FileSystem, path: str, sites: Sequence[str] = ()) -> pl.DataFrame:
    """Sorted rows of category, text, page and ad_id, in which at least one of the last three is not null."""
    table = read_table(files, path, COLUMNS)
    # A sheet that is only partly labelled is still of use.
    table = table.with_columns(category_paths(pl.col("category"))).filter(pl.col("category").list.len() > 0)
    if table.is_empty():
        raise InputError(f"{path}: no row has a category. Fill in the `category` column.")
    wording = table.select(pl.concat_str("title", "text", separator=" ", ignore_nulls=True)).to_series()
    text = plain_text(wording, path)
    labels = table.select(
        "category", "row", text=text.replace("", None), page=page_keys(table["url"], sites), ad_id="ad_id"
    )
    labels = labels.explode("category")
    cells_of(labels, "category", path).refuse(
        labels["text"].is_null() & labels["page"].is_null() & labels["ad_id"].is_null(),
        "labels nothing. Give the row a text, url or ad_id, or delete it.",
    )
    return labels.drop("row").sort(pl.all())
