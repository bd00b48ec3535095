"""What the classifier learns from: the categories' names and keywords, labels, and the pages' and ads' own categories.

An *item* is a page or an ad, as the columns key, text and categories. *Examples* are the columns text, place (in the
taxonomy) and weight.
"""

import zlib
from collections.abc import Iterable

import polars as pl

from matching.content.taxonomy import Taxonomy, builtin_namesakes, builtin_taxonomy
from matching.errors import InputError

SEED_WEIGHT = 3.0  # a category's keywords count as this many labelled texts
EXAMPLES = {"text": pl.String, "place": pl.Int64, "weight": pl.Float64}
NO_LABELS = pl.DataFrame(schema=dict.fromkeys(("category", "text", "page", "ad_id"), pl.String))


def page_items(pages: pl.DataFrame) -> pl.DataFrame:
    return pages.select(key="page", text=_joined("title", "text"), categories=pl.col("categories").fill_null([]))


def ad_items(ads: pl.DataFrame | None) -> pl.DataFrame:
    if ads is None:
        return pl.DataFrame(schema={"key": pl.String, "text": pl.String, "categories": pl.List(pl.String)})
    return ads.select(
        key="ad_id",
        text=_joined("title", "description", pl.col("keywords").cast(pl.List(pl.String)).list.join(", ")),
        categories=pl.col("category").cast(pl.String).str.split("; ").fill_null([]),
    )


def text_hashes(texts: pl.Series, seed: int) -> pl.Series:
    return pl.Series([zlib.crc32(f"{seed} {text}".encode()) >> 8 for text in texts], dtype=pl.Int64)


def sample(rows: pl.DataFrame, count: int, seed: int) -> pl.DataFrame:
    """At most `count` distinct rows, chosen and ordered by a hash of their text."""
    rows = rows.unique()
    return rows.sort(text_hashes(rows["text"], seed), *rows.columns).head(count)


def taxonomy_for(given: Taxonomy | None, labelled: pl.Series, in_files: pl.Series, keep_builtin: bool) -> Taxonomy:
    """The user's taxonomy as it is; without one, the built-in one and the categories that labels and files name."""
    if given is not None:
        if unknown := sorted(name for name in labelled.unique() if given.place(name) is None):
            raise InputError(
                f"The labels name {unknown[0]!r}, which is no id, name or path in the taxonomy "
                f"({len(unknown)} such in all). Correct the label, or add the category."
            )
        return given
    builtin = builtin_taxonomy()
    paths = dict(zip(builtin.ids, builtin.paths, strict=True))
    # Labels 1, 2 and 3 are the user's own classes, unless all of them are ids.
    named = [paths[name] for name in labelled.unique()] if _all_ids(labelled) else labelled.unique().to_list()
    if named and not keep_builtin:
        return Taxonomy().with_paths(named)
    taxonomy = builtin.with_paths(named)
    return taxonomy.with_paths(name for name in in_files.unique() if taxonomy.place(name) is None)


def _all_ids(labelled: pl.Series) -> bool:
    return labelled.is_in(builtin_taxonomy().ids).all()


def seed_examples(taxonomy: Taxonomy) -> pl.DataFrame:
    """Each category's name and keywords, and those of the built-in categories that it stands for."""
    builtin = builtin_taxonomy()
    borrowers: dict[int, list[int]] = {}
    for place, path in enumerate(taxonomy.paths):
        for namesake in builtin_namesakes(path):
            borrowers.setdefault(namesake, []).append(place)
    seeds = [(category, place) for place, category in enumerate(taxonomy.categories)]
    for lender, category in enumerate(builtin.categories):
        # A user's plain "Sports" stands for Golf too, unless the user has a Golf.
        nearest = next((borrowers[above] for above in builtin.lineage(lender) if above in borrowers), [])
        seeds += [(category, place) for place in nearest]
    texts = [(", ".join((category.name, *category.keywords)), place, 0.0) for category, place in seeds]
    examples = pl.DataFrame(texts, EXAMPLES, orient="row").unique(maintain_order=True)
    return examples.with_columns(weight=SEED_WEIGHT / pl.len().over("place").sqrt())


def placed(names: pl.Series, taxonomy: Taxonomy) -> pl.Series:
    """Each category's place, or null."""
    places = {name: taxonomy.place(name) for name in names.drop_nulls().unique()}
    return pl.Series("place", [places.get(name) for name in names], pl.Int64)


def own_places(items: pl.DataFrame, labelled: pl.DataFrame, taxonomy: Taxonomy) -> pl.DataFrame:
    """(row, text, place, weight) for each category that an item is known to have. `labelled` is (key, place)."""
    rows = items.with_row_index("row")
    listed = rows.explode("categories")
    parts: Iterable[pl.DataFrame] = (
        listed.with_columns(placed(listed["categories"], taxonomy)),
        rows.join(labelled, on="key"),
    )
    known = pl.concat(part.select("row", "text", "place") for part in parts).drop_nulls().unique()
    return known.sort("row", "place").with_columns(weight=1 / pl.len().over("row"))


def _joined(*columns: str | pl.Expr) -> pl.Expr:
    return pl.concat_str(columns, separator=" ", ignore_nulls=True).str.strip_chars()
