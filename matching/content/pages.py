"""A run's pages: joined with what the logs say of them, sampled for the fit, and classified."""

from dataclasses import dataclass
from itertools import compress
from typing import Any

import numpy as np
import polars as pl
from scipy import sparse

from matching.content.examples import page_items
from matching.content.model import ContentModel, ranked_categories
from matching.content.naive_bayes import LIKELIEST
from matching.content.taxonomy import Taxonomy, builtin_taxonomy
from matching.content.vectors import Descriptions, top_places
from matching.sources.pages import PAGE_SCHEMA, distinct_pages, url_pages
from matching.urls import url_words

_COUNTS = 0.02  # so that the sum for a category above them is nearly whole
_NAMES_A_SEGMENT = 0.35  # a less likely category is a guess, and would mislead in a segment's label
LIKELY = 0.25  # a page counts as being in every category that is at least this likely
TEXT_AND_CONTEXT = pl.concat_str("text", "context", separator=" ", ignore_nulls=True)
_BY_AUTHOR = r"^[^?]*/author/[^/?]+(/page/[0-9]+)?$"  # a writer's name says nothing of what they write about
_TRAFFIC = {"views": pl.Int64, "users": pl.Int64}


def as_listed(pages: pl.DataFrame) -> pl.DataFrame:
    """Pages from files, or rows of `page_stats`, in the one schema that `with_traffic` takes."""
    schema = pl.DataFrame(schema={**PAGE_SCHEMA, **_TRAFFIC}).drop("links")
    return pl.concat([schema, pages.select(name for name in schema.columns if name in pages)], how="diagonal_relaxed")


def with_traffic(listed: pl.DataFrame, has_logs: bool) -> pl.DataFrame:
    """One row for each page, sorted: page, url, title, text, categories, sizes, has_text, views, users.

    A page that only the logs know has no `url`, and the words of its address as its text. Each also has a null
    `context`, `context_pages`, `variant_of` and `article_text`, for what it may take from other pages.
    """
    traffic = listed.drop_nulls("views").select("page", *_TRAFFIC)
    in_files = listed.filter(pl.col("views").is_null()).drop(*_TRAFFIC)
    unseen = url_pages(traffic.join(in_files, on="page", how="anti")["page"])
    unseen = unseen.with_columns(
        text=pl.when(pl.col("page").str.contains(_BY_AUTHOR)).then(pl.lit("")).otherwise("text")
    )
    pages = distinct_pages(pl.concat([in_files.with_columns(links=pl.lit([], pl.List(pl.String))), unseen]))
    has_text = pl.col("url").is_not_null() & ((pl.col("title") != "") | (pl.col("text") != ""))
    pages = pages.drop("links").with_columns(
        has_text=has_text,
        context=pl.lit(None, pl.String),
        context_pages=pl.lit(None, pl.List(pl.String)),
        variant_of=pl.lit(None, pl.String),
        article_text=pl.lit(None, pl.String),
    )
    pages = pages.join(traffic, on="page", how="left", maintain_order="left")
    return pages.with_columns(pl.col(*_TRAFFIC).fill_null(0)) if has_logs else pages


def as_articles(pages: pl.DataFrame) -> pl.DataFrame:
    """Each variant under its article's address, so that the two are judged alike."""
    if "variant_of" not in pages:
        return pages
    return pages.with_columns(page=pl.coalesce("variant_of", "page"), url=pl.coalesce("url", "variant_of"))


def is_public(min_users: int) -> pl.Expr:
    """An address that few have seen, and that no pages file lists, may be somebody's receipt or inbox."""
    return pl.col("url").is_not_null() | ((pl.col("users") >= min_users) & ~pl.col("restricted"))


def in_sample_order(pages: pl.DataFrame, labels: pl.DataFrame | None, min_users: int, seed: int) -> pl.DataFrame:
    """The pages that the model may be fitted on, with a `draw`: the lowest draws of all shards are the sample.

    Labelled pages come first, then those with a text of their own.
    """
    from matching.kernels.hashing import hash_text, reseeded

    pages = pages.filter(is_public(min_users), as_articles(pages)["page"] == pages["page"])
    labelled = pages["page"].is_in([] if labels is None else labels["page"].drop_nulls().implode())
    tier = np.where(labelled, 0, np.where(pages["has_text"], 1, 2))
    # 63 bits in all, since Beam's whole numbers are signed.
    draw = tier << 61 | (reseeded(hash_text(pages["page"]), seed) >> np.uint64(3)).astype(np.int64)
    return pages.with_columns(draw=draw).sort("draw")


def sampled(drawn: pl.DataFrame, last_draw: int, ads: pl.DataFrame | None) -> pl.DataFrame:
    """The pages up to the last draw, and the first of each category that an ad blocks, so that the model knows it."""

    def names(column: str) -> pl.Expr:
        """Each name in a list of paths, in lower case and without the spaces around it."""
        return pl.col(column).list.join(">").str.to_lowercase().str.extract_all(r"[^>,\s](?:[^>,]*[^>,\s])?")

    blocked = (
        [] if ads is None else ads.select(names("blocked_categories")).to_series().explode().drop_nulls().to_list()
    )
    named = drawn.select("draw", name=names("categories")).explode("name").filter(pl.col("name").is_in(blocked))
    firsts = named.group_by("name").agg(pl.col("draw").min())["draw"]
    return drawn.filter((pl.col("draw") <= last_draw) | pl.col("draw").is_in(firsts.implode()))


@dataclass(frozen=True, eq=False)
class ClassifiedPages:
    frame: pl.DataFrame
    """The columns of `with_traffic`, the top `category`, and `likely`: the top, given and `LIKELY` categories,
    with the sensitive built-in ones that the text alone suggests."""
    descriptions: Descriptions

    def __len__(self) -> int:
        return self.frame.height

    def __getitem__(self, rows: Any) -> "ClassifiedPages":
        return ClassifiedPages(self.frame[rows], self.descriptions[rows])

    def where(self, condition: pl.Expr | pl.Series) -> "ClassifiedPages":
        return self[self.frame.with_row_index("row").filter(condition)["row"].to_numpy()]


def classify_pages(model: ContentModel, pages: pl.DataFrame) -> ClassifiedPages:
    texts = as_articles(pages).with_columns(TEXT_AND_CONTEXT)
    descriptions = model.describe_pages(texts)
    found = [_likely(descriptions.probabilities, model.taxonomy)]
    # No section, label or taxonomy of the user's may hide that a text is in a sensitive category.
    rows = pl.Series(np.flatnonzero((pages["categories"].list.len().fill_null(0) > 0) | model.has_learnt))
    if len(rows):
        by_text = _likely(model.second_opinion(_texts(pages[rows])), builtin_taxonomy())
        by_text = by_text.with_columns(row=rows.gather(by_text["row"]))
        found.append(by_text.filter(pl.col("category").is_in(sensitive_paths(builtin_taxonomy()))))
    likely = pl.concat(found).unique(maintain_order=True).group_by("row").agg(likely="category")
    names = pages["categories"].explode().drop_nulls().unique()
    paths = {name: model.taxonomy.resolve(name) or name for name in names}
    given = pl.col("categories").list.eval(pl.element().replace(paths))
    frame = (
        pages.with_columns(row=pl.int_range(pl.len()))
        .join(likely, on="row", how="left", maintain_order="left")
        .with_columns(category=pl.col("likely").list.first(), likely=pl.col("likely").fill_null([]).list.concat(given))
    )
    return ClassifiedPages(frame.drop("row"), descriptions)


def _likely(probabilities: sparse.csr_array, taxonomy: Taxonomy) -> pl.DataFrame:
    """(row, category): each row's top category, then those that are `LIKELY` together with all below them.

    An everyday category adds nothing to a sensitive one above it: a page on credit cards tells of nobody's debts.
    """
    below, above = taxonomy.lineages.nonzero()
    sensitive = np.array(taxonomy.sensitive)
    lineages = sparse.csr_array((1.0 * (sensitive[below] >= sensitive[above]), (below, above)), taxonomy.lineages.shape)
    totals = probabilities @ lineages
    totals.data[totals.data < LIKELY] = 0
    found = [ranked_categories(probabilities, taxonomy, 1), ranked_categories(totals, taxonomy, len(taxonomy))]
    return pl.concat(found).select("row", "category")


def category_table(model: ContentModel, keys: pl.DataFrame, descriptions: Descriptions) -> pl.DataFrame:
    """The columns of `keys`, then rank, category and probability: the three likeliest, and any others that count."""
    found = model.categories(descriptions, LIKELIEST).filter((pl.col("rank") <= 3) | (pl.col("probability") >= _COUNTS))
    return keys[found["row"]].hstack(found.drop("row"))


def targetable_categories(model: ContentModel, pages: ClassifiedPages) -> pl.DataFrame:
    """(row, category, probability). A page filed under the site's own "Baking" is in the built-in ones by its text.

    Its own probabilities will not do, since the site's category has taken the place of the one that means the same.
    """
    found, builtin = model.categories(pages.descriptions, LIKELIEST), builtin_taxonomy()
    is_own = pl.col("category").is_in(model.taxonomy.paths[len(builtin) :] if model.uses_builtin else [])
    rows = found.filter(is_own, rank=1)["row"]
    if rows.is_empty():
        return found
    by_text = ranked_categories(model.second_opinion(_texts(pages.frame[rows])), model.taxonomy, LIKELIEST)
    kept = found.filter(is_own | ~pl.col("row").is_in(rows.implode()))
    return pl.concat([kept, by_text.with_columns(row=rows.gather(by_text["row"]))])


def _texts(pages: pl.DataFrame) -> pl.Series:
    return page_items(pages.with_columns(TEXT_AND_CONTEXT))["text"]


def sensitive_paths(taxonomy: Taxonomy) -> list[str]:
    return list(compress(taxonomy.paths, taxonomy.sensitive))


def top_categories(model: ContentModel, pages: ClassifiedPages) -> pl.DataFrame:
    """(page, category, sensitive). A page is sensitive if any category that it is likely to be in is.

    Where the top category is only a guess, the page has the nearest one above it that is not, or none.
    """
    paths = sensitive_paths(model.taxonomy) + sensitive_paths(builtin_taxonomy())
    probabilities, taxonomy = pages.descriptions.probabilities, model.taxonomy
    totals = (probabilities @ taxonomy.lineages).multiply(taxonomy.lineages[top_places(probabilities)]).tocoo()
    sure, narrowest = totals.data >= _NAMES_A_SEGMENT, np.full(len(pages), -1)
    np.maximum.at(narrowest, totals.row[sure], totals.col[sure])  # a category comes after those above it
    return pages.frame.select(
        "page",
        category=pl.Series([*taxonomy.paths, None]).gather(narrowest),
        sensitive=pl.col("likely").list.eval(pl.element().is_in(paths)).list.any(),
    )


def visible_text(pages: pl.DataFrame) -> pl.Series:
    """All that a reader sees of each page: its title, its whole text and its address."""
    pages = as_articles(pages)
    address = pl.when(pl.col("url").is_not_null()).then(url_words(pages["page"]))
    return pages.select(pl.concat_str("title", "text", address, separator=" ", ignore_nulls=True)).to_series()
