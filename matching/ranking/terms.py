"""The lists that ads carry, of keywords, categories, sizes and the like, compared with many pages at once."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Self

import numpy as np
import polars as pl
from scipy import sparse

from matching.content.taxonomy import Taxonomy, builtin_namesakes, builtin_taxonomy

Check = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""Takes rows of pages and rows of ads, and marks pairs: an array that broadcasts to pages × ads."""

NO_PAIR = np.zeros((1, 1), bool)


@dataclass(frozen=True, eq=False)
class Terms:
    """A list of texts for each ad. Many ads share a list, so pages are compared with the distinct lists.

    What pages have is a frame of (row, term).
    """

    list_of_ad: np.ndarray
    """0 for the empty list."""
    members: pl.DataFrame
    """(list, term)."""

    @classmethod
    def of(cls, lists: Iterable[Iterable[str]]) -> Self:
        numbers: dict[frozenset[str], int] = {frozenset(): 0}
        list_of_ad = np.array([numbers.setdefault(frozenset(terms), len(numbers)) for terms in lists], np.intp)
        members = [(number, term) for terms, number in numbers.items() for term in terms]
        return cls(list_of_ad, pl.DataFrame(members, {"list": pl.Int32, "term": pl.String}, orient="row"))

    def __bool__(self) -> bool:
        return not self.members.is_empty()

    @property
    def distinct(self) -> pl.Series:
        return self.members["term"].unique().sort()

    def among(self, found: pl.DataFrame, ad: int) -> list[str]:
        """One ad's terms that are among a page's own."""
        return sorted(set(self.members.filter(list=self.list_of_ad[ad])["term"]) & set(found["term"]))

    def shared_with(self, found: pl.DataFrame, pages: int) -> Check:
        """Marks the pairs that have a term in common."""
        terms = self.distinct.to_frame().with_row_index("column")
        held, listed = found.join(terms, on="term"), self.members.join(terms, on="term")
        by_page = _marks(held["row"], held["column"], (pages, len(terms)))
        by_list = _marks(listed["column"], listed["list"], (len(terms), self.list_of_ad.max(initial=0) + 1))

        def shared(rows: np.ndarray, ads: np.ndarray) -> np.ndarray:
            if not (lists := self.list_of_ad[ads]).any() or not (common := by_page[rows] @ by_list).nnz:
                return NO_PAIR
            return common.toarray().take(lists, axis=1)

        return shared

    def missing_from(self, found: pl.DataFrame, pages: int) -> Check:
        """Marks the pairs where the ad has terms, and the page has none of them."""
        shared = self.shared_with(found, pages)
        return lambda rows, ads: has & ~shared(rows, ads) if (has := self.list_of_ad[ads] > 0).any() else NO_PAIR


def listed_terms(lists: pl.Series) -> pl.DataFrame:
    """(row, term) from a list for each page."""
    return lists.to_frame("term").with_row_index("row").explode("term").drop_nulls()


def paths_below(names: Sequence[str], taxonomy: Taxonomy) -> pl.DataFrame:
    """(term, category): all that each name of a category covers. One that is not in the taxonomy has no row."""
    rows = []
    for name in names:
        # A comma may be part of a name, or stand between names.
        listed = [_covered(part, taxonomy) for part in name.split(",") if part.strip()]
        paths = _covered(name, taxonomy) or ([path for part in listed for path in part] if all(listed) else [])
        rows += [(name, path) for path in set(paths)]
    return pl.DataFrame(rows, {"term": pl.String, "category": pl.String}, orient="row")


def not_a_category(name: str, taxonomy: Taxonomy, otherwise: str) -> str:
    """The end of a message, with a likely spelling or else the advice given."""
    alike = get_close_matches(name, [category.name for category in taxonomy.categories], 1)
    return f"{name!r} is not in the taxonomy. {f'Is it {alike[0]!r}?' if alike else otherwise}"


def _covered(name: str, taxonomy: Taxonomy) -> list[str]:
    """A site's own "Finance" covers the built-in finance categories too."""
    meant = [name, *(builtin_taxonomy().paths[place] for place in builtin_namesakes(name))]
    return [path for top in meant for path in taxonomy.descendants(top)]


def _marks(rows: pl.Series, columns: pl.Series, shape: tuple[int, int]) -> sparse.csr_array:
    return sparse.csr_array((np.ones(len(rows), bool), (rows.to_numpy(), columns.to_numpy())), shape=shape)
