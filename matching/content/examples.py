"""What the classifier learns from: the categories' names and keywords, labels, and the pages' and ads' own categories.

An *item* is a page or an ad, as the columns key, text and categories. *Examples* are the columns text, place (in the
taxonomy) and weight.
"""

from collections.abc import Iterable, Sequence
from hashlib import blake2b

import numpy as np
import polars as pl

from matching.content.embeddings import embed
from matching.content.taxonomy import Taxonomy, builtin_namesakes, builtin_taxonomy
from matching.content.vectors import centred, unit
from matching.content.words import cut
from matching.errors import InputError
from matching.urls import url_words

ALIKE = 0.4
SEED_WEIGHT = 5.0  # a category's keywords count as this many labelled texts
EXAMPLES = {"text": pl.String, "place": pl.Int64, "weight": pl.Float64}
NO_LABELS = pl.DataFrame(schema=dict.fromkeys(("category", "text", "page", "ad_id"), pl.String))


def page_items(pages: pl.DataFrame) -> pl.DataFrame:
    return pages.select(key="page", text=_joined("title", "text"), categories=pl.col("categories").fill_null([]))


def ad_items(ads: pl.DataFrame | None) -> pl.DataFrame:
    if ads is None:
        return pl.DataFrame(
            schema={**dict.fromkeys(("key", "title", "text", "names"), pl.String), "categories": pl.List(pl.String)}
        )
    link = ads["url"].cast(pl.String).str.replace(r"^\w+://(?:www\.)?([^/]*)\.[^/]*", "/$1").str.replace(r"[?#].*", "")
    return ads.select(
        key="ad_id",
        title=pl.col("title").str.strip_chars(),
        text=_joined("title", "description", pl.col("keywords").cast(pl.List(pl.String)).list.join(", ")),
        names=_joined("advertiser", pl.lit(url_words(link))),
        categories=pl.col("category").cast(pl.String).str.split("; ").fill_null([]),
    )


def sample(rows: pl.DataFrame, count: int, seed: int) -> pl.DataFrame:
    """At most `count` distinct rows, chosen and ordered by a hash of their text."""
    rows = rows.unique()
    hashes = [blake2b(f"{seed} {text}".encode(), digest_size=8).digest() for text in rows["text"]]
    return rows.sort(pl.Series(hashes, dtype=pl.Binary), *rows.columns).head(count)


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
    names = set(labelled)
    numbered = set(map(str, range(1, len(names) + 1)))
    # Labels 1, 2 and 3 are the user's own classes, though they are also ids.
    paths = {} if names == numbered or "0" in names else dict(zip(builtin.ids, builtin.paths, strict=True))
    named = [paths.get(name, name) for name in names]
    if named and not keep_builtin:
        own = Taxonomy().with_paths(named)
        ids = {own.place(paths[name]): name for name in names if name in paths}
        return Taxonomy(tuple(c._replace(id=ids.get(place, c.id)) for place, c in enumerate(own.categories)))
    taxonomy = builtin.with_paths(named)
    return taxonomy.with_paths(name for name in in_files.unique() if taxonomy.place(name) is None)


def seeds(taxonomy: Taxonomy, embedding: str) -> pl.DataFrame:
    """Each category's name and keywords, and those of the built-in categories that it stands for."""
    builtin = builtin_taxonomy()
    namesakes: dict[int, list[int]] = {}
    for place, path in enumerate(taxonomy.paths):
        for namesake in builtin_namesakes(path):
            namesakes.setdefault(namesake, []).append(place)
    # A user's plain "Sports" stands for Golf too, unless the user has a Golf.
    borrowers = [
        next((namesakes[above] for above in builtin.lineage(lender) if above in namesakes), [])
        for lender in range(len(builtin))
    ]
    if not all(borrowers):
        borrowers = [named or alike for named, alike in zip(borrowers, _alike(taxonomy, embedding), strict=True)]
    texts = [(category.text, place, 0.0) for place, category in enumerate(taxonomy.categories)]
    for lender, places in zip(builtin.categories, borrowers, strict=True):
        texts += [(lender.text, place, 0.0) for place in places]
    examples = pl.DataFrame(texts, EXAMPLES, orient="row").unique(maintain_order=True)
    return examples.with_columns(weight=SEED_WEIGHT / pl.len().over("place"))


def _alike(taxonomy: Taxonomy, embedding: str) -> list[list[int]]:
    """For each built-in category, the user's that means nearly the same, if any: "Cars" for Automotive."""

    def meaning(texts: Iterable[str]) -> np.ndarray:
        return embed(embedding, cut(pl.Series(list(texts)), frozenset({"and", "the"})))

    builtin = builtin_taxonomy()
    keywords = meaning(category.text for category in builtin.categories)
    lenders = unit(meaning(category.name for category in builtin.categories) + centred(keywords, keywords.mean(axis=0)))
    cosines = unit(builtin.with_ancestors @ lenders) @ meaning(taxonomy.paths).T
    return [[int(row.argmax())] if row.max() > ALIKE else [] for row in cosines]


def placed(names: pl.Series, taxonomy: Taxonomy) -> pl.Series:
    """Each category's place, or null."""
    places = {name: taxonomy.place(name) for name in names.drop_nulls().unique()}
    return pl.Series("place", [places.get(name) for name in names], pl.Int64)


def known_places(
    items: pl.DataFrame, labelled: pl.DataFrame, taxonomy: Taxonomy, passed_over: Sequence[int] = ()
) -> pl.DataFrame:
    """(row, text, place, listed, weight) for each category that an item has: `listed` in its own row, or else in
    `labelled`, which is (key, place)."""
    rows = items.with_row_index("row")
    listed = rows.explode("categories")
    listed = listed.with_columns(placed(listed["categories"], taxonomy), listed=True)
    parts = rows.join(labelled, on="key").with_columns(listed=False), listed.filter(~pl.col("place").is_in(passed_over))
    known = pl.concat(part.select("row", "text", "place", "listed") for part in parts).drop_nulls()
    known = known.unique(["row", "place"], keep="first").sort("row", "place")
    return known.with_columns(weight=1 / pl.len().over("row"))


def unused(
    labels: pl.DataFrame, pages: pl.DataFrame, ads: pl.DataFrame, in_files: pl.Series, taxonomy: Taxonomy
) -> list[str]:
    """Notes on what the user gave that teaches nothing."""
    bare = labels.filter(pl.col("text").is_null())
    lost = {
        "Labels name pages that the run does not have": set(bare["page"].drop_nulls()) - set(pages["key"]),
        "Labels name ads that the run does not have": set(bare["ad_id"].drop_nulls()) - set(ads["key"]),
        "Pages have categories that are not in use here, and are classified by their text": {
            name for name in in_files.unique() if taxonomy.place(name) is None
        },
    }
    return [
        f"{problem}: {len(names)}, such as {min(names)!r}. Check the spelling."
        for problem, names in lost.items()
        if names
    ]


def _joined(*columns: str | pl.Expr) -> pl.Expr:
    return pl.concat_str(columns, separator=" ", ignore_nulls=True).str.strip_chars()
