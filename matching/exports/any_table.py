"""Any table of a run that holds no ids of people, less what it says of private and little-seen pages."""

import polars as pl
import polars.selectors as cs

from matching.content.pages import is_public
from matching.errors import InputError
from matching.ranking.settings import RankingSettings
from matching.serving.tables import labels_hiding
from matching.storage.runs import StoredRun

_OF_PEOPLE = {"user_id", "session_id", "client", "user"}
_BORROWED_TEXTS = ("context", "article_text")  # the words of other pages, which may be private
_LISTS_OF_PAGES = ("pages", "top_pages", "context_pages")
_IS_PAGE_LEVEL = pl.col("level").is_in(["page", "page_factor"])
_PAGES_OF_A_ROW: dict[str, list[pl.Expr]] = {
    "transitions": [pl.col("source"), pl.col("target")],
    "click_rates": [pl.when(_IS_PAGE_LEVEL).then("place")],
}
"""Where that is not the column `page`."""


def shareable_table(run: StoredRun, name: str) -> tuple[pl.DataFrame, int]:
    """The table, sorted, and the number of rows that were left out."""
    if not run.has(name):
        raise InputError(f"--table {name}: this run has only {', '.join(run.manifest['tables'])}.")
    if _OF_PEOPLE.intersection(next(run.parts(name)).columns):
        raise InputError(
            f"--table {name} holds what single visitors did, so it is not exported. "
            f"For your own analysis, read the Parquet files in {run.folder}/{name}."
        )
    whole = run.frame(name).drop(_BORROWED_TEXTS, strict=False)
    public = _public_pages(run).implode()
    pages = _PAGES_OF_A_ROW.get(name, [pl.col("page")] if "page" in whole else [])
    lists = cs.by_name(_LISTS_OF_PAGES, require_all=False) & cs.list()
    article = cs.by_name("variant_of", require_all=False)
    table = whole.filter(True, *(page.is_in(public).fill_null(True) for page in pages)).with_columns(
        lists.list.filter(pl.element().is_in(public)), pl.when(article.is_in(public)).then(article)
    )
    if name == "segments":  # a label may be made of a page's address
        hidden = whole["top_pages"].explode().drop_nulls()
        table = table.with_columns(labels_hiding(whole, hidden.filter(~hidden.is_in(public)))["label"])
    return table.sort(~cs.nested()) if table.select(~cs.nested()).width else table, whole.height - table.height


def _public_pages(run: StoredRun) -> pl.Series:
    """A page of an earlier run that this one does not know is not among them."""
    least = run.manifest["settings"].get("min_users", RankingSettings.min_users)
    if not run.has("pages"):
        raise InputError(
            f"`admatch {run.manifest['command']}` does not find out which pages are private, so its tables are not "
            f"exported. Export a run of `admatch run` or `admatch segments`, or read the files in {run.folder}."
        )
    pages = run.frame("pages", ["page", "url", "users", "restricted"])
    return pages.filter(is_public(least), ~pl.col("restricted"))["page"]
