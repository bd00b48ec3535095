"""A tree of categories: the built-in one, the user's, or IAB's."""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cache, cached_property
from importlib.resources import files as package_files
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy import sparse

from matching.errors import InputError
from matching.storage.files import FileSystem
from matching.tables.cells import cells_of
from matching.tables.reader import Column, conform, read_table

SEPARATOR = " > "
MAX_DEPTH = 20
COLUMNS = (
    Column("id", synonyms=("unique id", "category id", "code"), required=True),
    Column("name", synonyms=("category", "category name", "label", "title"), required=True),
    Column("parent_id", synonyms=("parent", "parent category id")),
    Column("keywords", "list", ("keyword", "terms", "tags")),
    Column("sensitive", "flag"),
    Column("tier_1"),
)


class Category(NamedTuple):
    id: str
    path: str
    parent: int | None
    """The parent's place in the taxonomy."""
    keywords: tuple[str, ...] = ()
    sensitive: bool | None = None
    """None to follow the parent."""
    iab_id: str | None = None
    """In IAB Content Taxonomy 3.1."""

    @property
    def name(self) -> str:
        return self.path.rpartition(SEPARATOR)[2]

    @property
    def text(self) -> str:
        return ", ".join((self.name, *self.keywords))


@dataclass(frozen=True)
class Taxonomy:
    """Categories, each after its parent. A category's place here is its column in `Descriptions.classes`."""

    categories: tuple[Category, ...] = ()

    def __len__(self) -> int:
        return len(self.categories)

    @cached_property
    def ids(self) -> list[str]:
        return [category.id for category in self.categories]

    @cached_property
    def paths(self) -> list[str]:
        return [category.path for category in self.categories]

    @cached_property
    def parents(self) -> list[int | None]:
        return [category.parent for category in self.categories]

    @cached_property
    def keywords(self) -> list[tuple[str, ...]]:
        return [category.keywords for category in self.categories]

    @cached_property
    def texts(self) -> list[str]:
        return [category.text for category in self.categories]

    @cached_property
    def sensitive(self) -> list[bool]:
        """Each category's own mark, or else that of the nearest one above it that has one."""
        marks = ((self.categories[above].sensitive for above in self.lineage(place)) for place in range(len(self)))
        return [next((mark for mark in lineage if mark is not None), False) for lineage in marks]

    @cached_property
    def iab_ids(self) -> list[str | None]:
        return [category.iab_id for category in self.categories]

    @cached_property
    def name_words(self) -> list[set[str]]:
        return [_words(category.name) for category in self.categories]

    def resolve(self, text: str) -> str | None:
        """The path of the category with this id, path or name, in any case; of several so named, the highest."""
        place = self.place(text)
        return None if place is None else self.paths[place]

    def descendants(self, text: str) -> list[str]:
        """The paths of the category that `text` resolves to and of all below it; none if it is unknown."""
        top = self.place(text)
        return [] if top is None else [self.paths[place] for place in self.with_ancestors[:, [top]].nonzero()[0]]

    def place(self, text: str) -> int | None:
        return self._places.get(text.strip(), self._places.get(_plain(text)))

    def lineage(self, place: int | None) -> Iterator[int]:
        """This place, its parent's, and so on up."""
        while place is not None:
            yield place
            place = self.categories[place].parent

    def with_paths(self, paths: Iterable[str]) -> "Taxonomy":
        """With these paths too, spelt as given, and their ancestors."""
        categories = list(self.categories)
        places = {_plain(path): place for place, path in enumerate(self.paths)}
        for names in sorted(map(_names_in, paths), reverse=True):
            parent = None
            for depth in range(1, len(names) + 1):
                path = SEPARATOR.join(names[:depth])
                place = places.setdefault(_plain(path), len(categories))
                if place == len(categories):
                    categories.append(_like_builtin(Category(path, path, parent)))
                elif depth == len(names):
                    categories[place] = categories[place]._replace(path=path)
                parent = place
        return replace(self, categories=tuple(categories))

    @cached_property
    def with_ancestors(self) -> sparse.csr_array:
        """Categories × categories: 1 for a category itself, and for each ancestor half of what its child has."""
        cells = [(0.5**up, row, above) for row in range(len(self)) for up, above in enumerate(self.lineage(row))]
        weights, rows, columns = zip(*cells, strict=True)
        return sparse.csr_array((weights, (rows, columns)), shape=(len(self), len(self)))

    @cached_property
    def lineages(self) -> sparse.csr_array:
        """Categories × categories: 1 for a category itself and each above it. So `probabilities @ lineages` gives each
        category the sum of its own probability and of all below it."""
        return self.with_ancestors.sign()

    @cached_property
    def tops(self) -> np.ndarray:
        """The place of the top category above each."""
        return np.array([list(self.lineage(place))[-1] for place in range(len(self))])

    @cached_property
    def _places(self) -> dict[str, int]:
        """Later entries win: an id beats a whole path, which beats the end of one."""
        places: dict[str, int] = {}
        for place in sorted(range(len(self)), key=lambda place: (self.paths[place].count(SEPARATOR), place))[::-1]:
            names = _plain(self.paths[place]).split(SEPARATOR)
            places |= {SEPARATOR.join(names[start:]): place for start in range(len(names))}
        return places | {id: place for place, id in enumerate(self.ids)}


@cache
def builtin_taxonomy() -> Taxonomy:
    text = (package_files("matching.content") / "data" / "taxonomy.tsv").read_bytes()
    table = pl.read_csv(text, separator="\t", infer_schema=False, quote_char=None)
    tree = _tree(conform(table, COLUMNS, "taxonomy.tsv"), "taxonomy.tsv")
    return Taxonomy(tuple(category._replace(iab_id=category.id) for category in tree))


def read_taxonomy(files: FileSystem, path: str) -> Taxonomy:
    """The user's table, or a Content Taxonomy file as IAB publishes it."""
    table = read_table(files, path, COLUMNS)
    if table.is_empty():
        raise InputError(f"{path}: holds no category. Add a row for each, with an id and a name.")
    # A column of numbers with blanks, as parent_id is, often comes back from a spreadsheet or pandas as 1.0.
    table = table.with_columns(pl.col("id", "parent_id").str.replace(r"^(\d+)\.0$", "$1"))
    for column in ("id", "name"):
        cells_of(table, column, path).refuse(
            ~table[column].str.contains(r"[^>\s]").fill_null(False), "must be filled in."
        )
    cells_of(table, "id", path).refuse(~table["id"].is_first_distinct(), "is the id of an earlier row too.")
    from_iab = {"Automotive", "Video Gaming"} <= set(table["tier_1"])  # the first and last categories of every version
    if from_iab:
        table = _without_other_branches(table)
    # A top category's parent is often written as 0, or as itself.
    parent = pl.col("parent_id")
    is_top = (parent == pl.col("id")) | ((parent == "0") & ~(pl.col("id") == "0").any())
    tree = _tree(table.with_columns(parent_id=pl.when(~is_top).then(parent)), path)
    counts = Counter(_plain(category.path) for category in tree)
    if twice := [category.id for category in tree if counts[_plain(category.path)] > 1]:
        raise InputError(f"{path}: category {twice[0]!r} has the same name and parent as another. Rename or merge it.")
    if from_iab and table["version_3"].all():
        tree = [category._replace(iab_id=category.id) for category in tree]
    return Taxonomy(tuple(map(_like_builtin, tree)))


def _without_other_branches(table: pl.DataFrame) -> pl.DataFrame:
    """Without the branches of version 2 that say what form, language or source a page has, and not what it is about."""
    is_other = pl.coalesce("tier_1", "name").str.contains("^(Content |Brand Suitability)")
    return table.with_columns(version_3=~is_other.any()).filter(~is_other)


def builtin_namesakes(path: str) -> list[int]:
    """The built-in categories that a user's category means: the one of its name, else the top ones that hold its name.

    "Golf" is Sports > Golf; "Finance" is both Personal Finance and Business and Finance.
    """
    builtin = builtin_taxonomy()
    names = _plain(path).split(SEPARATOR)
    for start in range(len(names)):
        place = builtin.place(SEPARATOR.join(names[start:]))
        if place is not None and _plain(builtin.categories[place].name) == names[-1]:
            return [place]
    wanted = _words(names[-1])
    return [place for place, name in enumerate(builtin.name_words) if builtin.parents[place] is None and wanted <= name]


def _like_builtin(category: Category) -> Category:
    namesakes = builtin_namesakes(category.path)
    builtin = builtin_taxonomy()
    # For privacy a looser likeness is enough: "Debt" is as sensitive as Personal Debt, "Diabetes care" as Diabetes.
    # But "Games" is not, since most of the names that hold it are not.
    words, names = _words(category.name), list(enumerate(builtin.name_words))
    related = namesakes or [place for place, name in names if name <= words]
    wider = [] if namesakes else [builtin.sensitive[place] for place, name in names if words <= name]
    is_sensitive = any(builtin.sensitive[place] for place in related) or 0 < len(wider) <= 2 * sum(wider)
    return category._replace(
        sensitive=is_sensitive or category.sensitive,
        iab_id=category.iab_id or (builtin.ids[namesakes[0]] if len(namesakes) == 1 else None),
    )


def _tree(table: pl.DataFrame, source: str) -> list[Category]:
    """The rows (id, parent_id, name, keywords, sensitive), each after its parent."""
    children: dict[str | None, list[dict]] = {}
    for row in table.iter_rows(named=True):
        children.setdefault(row["parent_id"], []).append(row)
    categories: list[Category] = []
    waiting: list[tuple[dict, int | None]] = [(row, None) for row in reversed(children.pop(None, []))]
    while waiting:
        row, parent = waiting.pop()
        path = SEPARATOR.join(_names_in(row["name"] if parent is None else f"{categories[parent].path}>{row['name']}"))
        if path.count(SEPARATOR) >= MAX_DEPTH:
            raise InputError(
                f"{source}: category {row['id']!r} is over the limit of {MAX_DEPTH} levels deep. Check its parents."
            )
        waiting += [(child, len(categories)) for child in reversed(children.pop(row["id"], []))]
        categories.append(Category(row["id"], path, parent, tuple(row["keywords"]), row["sensitive"]))
    if children:
        row = next(iter(children.values()))[0]
        raise InputError(
            f"{source}: category {row['id']!r} has the parent {row['parent_id']!r}, which is missing or leads to no "
            "top category. Add it, or leave parent_id blank."
        )
    return categories


def _names_in(path: str) -> list[str]:
    return [" ".join(name.split()) for name in path.split(">") if name.strip()]


def _words(name: str) -> set[str]:
    return set(_plain(name).split())


def _plain(path: str) -> str:
    return SEPARATOR.join(_names_in(unicodedata.normalize("NFKC", path).casefold().replace("&", " and ").rstrip(".")))


# From AdCOM's list of category taxonomies, which OpenRTB's `segtax` shares.
SEGTAX_2_1, SEGTAX_2_2, SEGTAX_3_1 = 5, 6, 9
_IN_VERSION_2 = {("1", "Automotive"), ("150", "Events and Attractions"), ("680", "Video Gaming")}
_NEW_IN_2_2 = ("v9i3On", "Sensitive Topics")


def taxonomy_table(taxonomy: Taxonomy) -> pl.DataFrame:
    """(id, category, sensitive, iab_id, segtax). A user's own category has no IAB id, though its name may be IAB's."""
    named = set(zip(taxonomy.ids, taxonomy.paths, strict=True))
    table = pl.DataFrame(
        [taxonomy.ids, taxonomy.paths, taxonomy.sensitive, taxonomy.iab_ids],
        {"id": pl.String, "category": pl.String, "sensitive": pl.Boolean, "iab_id": pl.String},
        orient="col",
    )
    if named >= _IN_VERSION_2:
        is_iab, segtax = pl.lit(True), SEGTAX_2_2 if _NEW_IN_2_2 in named else SEGTAX_2_1
    else:
        is_iab, segtax = pl.col("id") == pl.col("iab_id"), SEGTAX_3_1
    return table.with_columns(iab_id=pl.when(is_iab).then("id"), segtax=pl.when(is_iab).then(pl.lit(segtax, pl.Int32)))
