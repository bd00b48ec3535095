"""Where an ad was sold to run. Any item of a column will do, and every column that is filled must hold."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Self

import numpy as np
import polars as pl

from matching.content.keywords import keywords_in
from matching.content.taxonomy import Taxonomy
from matching.ranking.patterns import PagePatterns
from matching.ranking.terms import NO_PAIR, Check, Terms, listed_terms, paths_below

TARGET_COLUMNS = ("target_pages", "target_categories", "target_keywords")
IS_TARGETED = pl.any_horizontal(pl.col(*TARGET_COLUMNS).list.len() > 0)
RUN_OF_SITE = "*"
_LEAST_PROBABILITY = 0.5  # a page is sold as being in a category only if that is at least as likely as not

Matches = dict[str, pl.DataFrame]
"""For each column that some ad has filled, the (row, term) of the pages that its items match."""


@dataclass(frozen=True, eq=False)
class Targeting:
    items: dict[str, Terms]
    """By column. A list that holds `*` limits nothing, and is empty here."""
    patterns: PagePatterns
    categories: pl.DataFrame
    """The `paths_below` each target category."""
    taxonomy: Taxonomy

    @classmethod
    def of(cls, ads: pl.DataFrame, taxonomy: Taxonomy, sites: Sequence[str]) -> Self:
        items = {
            column: Terms.of([] if RUN_OF_SITE in listed else listed for listed in ads[column].to_list())
            for column in TARGET_COLUMNS
        }
        patterns = PagePatterns.of(items["target_pages"].distinct, sites)
        return cls(items, patterns, paths_below(items["target_categories"].distinct.to_list(), taxonomy), taxonomy)

    def matches(
        self, pages: pl.DataFrame, categories: Callable[[], pl.DataFrame], texts: Callable[[], pl.Series]
    ) -> Matches:
        """The pages' likeliest (row, category, probability), and their `visible_text`, are asked for only if needed."""
        found = {}
        if self.items["target_pages"]:
            found["target_pages"] = self.patterns.matches(pages).rename({"entry": "term"})
        if self.items["target_categories"]:
            found["target_categories"] = self._in_categories(pages, categories())
        if keywords := self.items["target_keywords"]:
            found["target_keywords"] = keywords_in(texts(), keywords.distinct)
        return found

    def outside(self, matches: Matches, pages: int) -> Check:
        checks = [self.items[column].missing_from(found, pages) for column, found in matches.items()]
        return lambda rows, ads: reduce(np.logical_or, (check(rows, ads) for check in checks), NO_PAIR)

    def _in_categories(self, pages: pl.DataFrame, likeliest: pl.DataFrame) -> pl.DataFrame:
        """A category is as likely as all below it together. Those that a page's file gives are certain."""
        given = listed_terms(pages["categories"])
        paths = {name: self.taxonomy.resolve(name) or name for name in given["term"].unique()}
        found = [
            given.select("row", category=pl.col("term").replace(paths), probability=1.0),
            likeliest.select(pl.col("row").cast(pl.UInt32), "category", pl.col("probability").cast(pl.Float64)),
        ]
        below = pl.concat(found).join(self.categories, on="category")
        chances = below.group_by("row", "term").agg(pl.col("probability").sum().round(6))
        return chances.filter(pl.col("probability") >= _LEAST_PROBABILITY).select("row", "term")
