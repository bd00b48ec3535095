"""An editor's corrections: pin or ban an ad, give a page its category, or mark it safe or unsafe."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

import polars as pl

from matching.content.taxonomy import Taxonomy
from matching.errors import InputError, Mistakes
from matching.ranking.patterns import PagePatterns
from matching.ranking.terms import not_a_category
from matching.sources.ads import as_catalogued
from matching.sources.fields import PAGE_URL, category_path
from matching.storage.files import FileSystem
from matching.tables.cells import cells_of
from matching.tables.columns import suggestion
from matching.tables.reader import Column, read_table, table_files
from matching.urls import is_page_pattern

COLUMNS = (
    Column("url", synonyms=(*PAGE_URL, "pattern"), required=True),
    Column("action", synonyms=("override",), required=True),
    Column("value", synonyms=("ad id", "ad", "category")),
)
_QUESTIONS = {"pin": "ad", "ban": "ad", "safe": "safety", "unsafe": "safety", "category": "category"}
"""What each action decides. Of the rows that answer one question about a page, one counts."""
_SCHEMA = pl.Schema(dict.fromkeys(("url", "action", "value", "source"), pl.String) | {"row": pl.Int64})
_ACTION = pl.col("action")
_QUESTION = _ACTION.replace(_QUESTIONS).alias("question")
_WHICH_AD = pl.when(_QUESTION == "ad").then("value").alias("ad_id")


@dataclass(frozen=True, eq=False)
class Overrides:
    rows: pl.DataFrame = field(default_factory=_SCHEMA.to_frame)
    """(url, action, value, source, row): the last two say where the user wrote it."""
    patterns: PagePatterns = field(default_factory=PagePatterns)

    @classmethod
    def of(cls, rows: pl.DataFrame, sites: Sequence[str] = ()) -> Self:
        return cls(rows.select(_SCHEMA.names()).cast(_SCHEMA), PagePatterns.of(rows["url"], sites))

    def deciding(self, pages: pl.DataFrame) -> pl.DataFrame:
        """The rows that hold on these pages, each with its `page_row`.

        Where rows disagree, the longest address or pattern counts, and of equals the one that keeps ads off.
        """
        found = self.patterns.matches(pages).rename({"row": "page_row", "entry": "url"})
        if found.is_empty():
            return self.rows.clear().with_columns(page_row=pl.lit(None, pl.UInt32))
        lengths = {url: len(keys[0].removesuffix("/*").replace("*", "")) for url, keys in self.patterns.entries.items()}
        length = pl.col("url").replace_strict(lengths, return_dtype=pl.Int64)
        found = self.rows.join(found, on="url").sort(
            "page_row", -length, _ACTION.is_in(["pin", "safe"]), "source", "row"
        )
        return found.filter(pl.struct("page_row", _QUESTION, _WHICH_AD).is_first_distinct())

    def with_categories(self, pages: pl.DataFrame) -> pl.DataFrame:
        """Pages that are not yet classified, where a `category` takes the place of those that their file gives."""
        given = self.deciding(pages).filter(action="category").select("page_row", categories=pl.concat_list("value"))
        return pages.with_row_index("page_row").update(given, on="page_row").drop("page_row") if len(given) else pages

    def check_categories(self, taxonomy: Taxonomy) -> None:
        named = self.rows.filter(action="category").unique("value", keep="first", maintain_order=True)
        mistakes = [
            f"{source}, row {row}: the category {not_a_category(name, taxonomy, 'Name one of its categories.')}"
            for name, source, row in named.select("value", "source", "row").rows()
            if taxonomy.resolve(name) is None
        ]
        if mistakes:
            raise InputError("\n".join(mistakes[:10]))


def read_overrides(files: FileSystem, path: str, ads: pl.DataFrame, sites: Sequence[str] = ()) -> Overrides:
    """A file with no rows is fine: there may be nothing to correct yet."""
    with Mistakes() as mistakes:
        parts = [_checked(read_table(files, part, COLUMNS), part, ads, mistakes) for part in table_files(files, path)]
    overrides = Overrides.of(pl.concat(parts), sites)
    _check_agreement(overrides)
    return overrides


def _checked(table: pl.DataFrame, source: str, ads: pl.DataFrame, mistakes: Mistakes) -> pl.DataFrame:
    table = table.filter(~pl.col("url").str.starts_with("#").fill_null(False)).with_columns(_ACTION.str.to_lowercase())
    value = pl.when(_QUESTION == "ad").then(as_catalogued(table["value"], ads["ad_id"]))
    value = value.when(_QUESTION == "category").then(category_path(pl.col("value")))  # type: ignore[assignment]
    table = table.with_columns(value=value.otherwise("value"), source=pl.lit(source))

    def refuse(column: str, is_bad: pl.Expr, problem: str) -> None:
        mistakes.attempt(cells_of(table, column, source).refuse, table.select(is_bad).to_series(), problem)

    addresses = [url for url in table["url"].drop_nulls().unique() if is_page_pattern(url)]
    refuse(
        "url",
        ~pl.col("url").is_in(addresses).fill_null(False),
        "is not an address or a pattern. Write it like /politics/* or https://example.com/page.",
    )
    refuse(
        "action",
        ~_ACTION.is_in(list(_QUESTIONS)).fill_null(False),
        "is not an action. Write pin, ban, category, safe or unsafe.",
    )
    is_blank = pl.col("value").is_null()
    refuse("value", (_QUESTION == "ad") & is_blank, "needs the id of the ad to pin or ban.")
    refuse("value", (_QUESTION == "category") & is_blank, "needs the page's category.")
    is_unknown = (_ACTION == "pin") & ~pl.col("value").is_in(ads["ad_id"].implode())
    for ad_id in table.filter(is_unknown)["value"].head(1):
        hint = suggestion(ad_id, ads["ad_id", "title"])
        refuse("value", is_unknown, f"is no ad's id, so it cannot be pinned. Correct or delete the row. {hint}")
    return table


def _check_agreement(overrides: Overrides) -> None:
    """No rule can say which of two rows about the very same pages is meant."""
    keys = {url: " ".join(key.removesuffix("/*") for key in keys) for url, keys in overrides.patterns.entries.items()}
    answer = pl.when(_QUESTION == "category").then(pl.col("value").str.to_lowercase()).otherwise(_ACTION)
    rows = overrides.rows.with_columns(_QUESTION, _WHICH_AD, key=pl.col("url").replace(keys), answer=answer)
    rows = rows.filter(pl.col("answer").n_unique().over("key", "question", "ad_id") > 1)
    mistakes = []
    for _, group in list(rows.group_by("key", "question", "ad_id", maintain_order=True))[:10]:
        one, other, *_ = group.unique("answer", keep="first", maintain_order=True).to_dicts()
        mistakes.append(f"{worded(one)} contradicts {worded(other)}. Keep one.")
    if mistakes:
        raise InputError("\n".join(mistakes))


def worded(override: dict) -> str:
    """One row, as messages and `explain` quote it."""
    said = " ".join(filter(None, (override["url"], override["action"], override["value"])))
    return f"{override['source']}, row {override['row']} ({said})"
