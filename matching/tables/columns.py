"""The columns that a reader expects, which names in a user's header stand for them, and near misses."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher, get_close_matches
from functools import lru_cache
from typing import Literal

import polars as pl

from matching.errors import InputError

ROW = " row number"  # no name in a header starts with a space, once it is read
HEADER_ROWS = 50  # how far down the header may stand
MAX_COLUMNS = 2000

# A note that does not change what the column means. `Bid (cents)` does, and is not taken for `bid`.
_NOTE = re.compile(r"\s*[(\[]\s*(?:[$€£¥₹%]|usd|eur|gbp|cad|aud|optional|required)\s*[)\]]\s*$", re.IGNORECASE)
_MISSPELT = 0.9  # the likeness of `statuss` to `status`, but not of `stars` to `start`


@dataclass(frozen=True)
class Column:
    name: str
    kind: Literal["text", "number", "count", "date", "list", "names", "flag", "hint"] = "text"
    """A count is a whole number from 0 up. Names are a list whose items may hold commas. A hint is text that
    is never refused, as other tools use its name, or one like it, for other things."""
    synonyms: tuple[str, ...] = ()
    """Where a header has several, the name wins, and then the first of these."""
    required: bool = False
    unless: tuple[str, ...] = ()
    """Columns that will do instead of a required one."""


@lru_cache(1 << 12)
def plain_name(name: str) -> str:
    """`Ad ID`, `ad_id` and `AdId` are all `adid`."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", _NOTE.sub("", name)).casefold())


def spellings(columns: Iterable[Column]) -> set[str]:
    return {plain_name(name) for column in columns for name in (column.name, *column.synonyms)}


def known_names(header: Sequence[str | None], known: set[str]) -> set[str]:
    return known & {plain_name(cell) for cell in header if cell and len(cell) < 100}


def find_header(rows: Sequence[Sequence[str | None]], columns: Sequence[Column]) -> tuple[int, int]:
    """Which of a table's first rows is its header, and how many known names that row has."""
    known = spellings(columns)
    named = [len(known_names(row, known)) for row in rows]
    filled = [sum(bool(cell and cell.strip()) for cell in row) for row in rows]
    # Of equals, the first that is wider than a title.
    index = max(range(len(rows)), key=lambda i: (named[i], filled[i] * 2 > max(filled)), default=0)
    return index, max(named, default=0)


def named_places(header: Sequence[str | None], source: str) -> dict[str, int]:
    """The place of each column that has a name. A repeat gains spaces, so that `match_header` still sees it as one."""
    names = [(cell.strip(), place) for place, cell in enumerate(header) if cell and cell.strip()]
    check_width(len(names), source)
    seen: Counter[str] = Counter()
    places = {}
    for name, place in names:
        places[name + " " * seen[name]] = place
        seen[name] += 1
    return places


def check_width(columns: int, source: str) -> None:
    if columns > MAX_COLUMNS:
        raise InputError(f"{source}: {columns:,} columns are over the limit of {MAX_COLUMNS:,}. Leave some out.")


def match_header(header: Sequence[str], columns: Sequence[Column], source: str) -> dict[str, str]:
    """The user's name for each column that is present. All mistakes in the header are reported at once."""
    given: dict[str, list[str]] = {}
    for name in header:
        if name != ROW and plain_name(name):
            given.setdefault(plain_name(name), []).append(name)
    found: dict[str, str] = {}
    mistakes = []
    wanted = [(column, column.name) for column in columns]
    wanted += [(column, synonym) for column in columns for synonym in column.synonyms]
    for column, spelling in wanted:
        if column.name not in found and (names := given.pop(plain_name(spelling), None)):
            found[column.name] = names[0]
            if len(names) > 1:
                mistakes.append(f"{len(names)} columns are named {names[0].strip()!r}: keep one.")
    known = spellings(columns)
    strangers = [name for name in given if name not in known]
    for column in columns:
        if column.name in found:
            continue
        # A misspelt `status` or `end date` that was passed over would publish ads that must not run.
        if column.kind != "hint" and (alike := _misspellings(column, strangers)):
            mistakes.append(
                f"The column {given[alike[0]][0]!r} looks like `{column.name}`: "
                "give it that name, or a quite different one if it is something else."
            )
        elif column.required and not found.keys() & column.unless:
            choices = " or ".join(f"`{name}`" for name in (column.name, *column.unless))
            mistakes.append(f"There is no column {choices}: add one, or rename the one that holds it.")
    if mistakes:
        shown = ", ".join(repr(name.strip()[:40]) for name in header[:20] if name != ROW and name.strip())
        unread = ", ".join(repr(given[name][0].strip()[:40]) for name in strangers[:20])
        if found and unread:
            mistakes.append(f"These names are not known: {unread}.")
        raise InputError(f"{source}: {' '.join(mistakes)} The header has {shown or 'no names'}.")
    return found


def _misspellings(column: Column, names: Sequence[str]) -> list[str]:
    """Not of short synonyms, nor of numbered names: one letter turns those into something else."""
    long = [spelling for spelling in spellings([column]) if len(spelling) > 6 or spelling == plain_name(column.name)]
    return sorted(
        name
        for spelling in long
        for name in get_close_matches(spelling, names, cutoff=_MISSPELT)
        if abs(len(name) - len(spelling)) <= 1 and (name + spelling).isalpha()
    )


_SHOWN, _COMPARED = 3, 50
_ALIKE = 0.6
_LONGEST = 200


def suggestion(typed: str, known: pl.DataFrame) -> str:
    """A sentence that offers some of the `known` names, which are in the first column, each with its `title`."""
    alike = _near_misses(typed, known)
    titles = dict(known.filter(pl.first().is_in(alike or [known[0, 0]])).select(pl.first(), "title").rows())
    named = [repr(name) + (f" ({titles[name][:60]})" if titles[name] else "") for name in alike or titles]
    return f"Is it {' or '.join(named)}?" if alike else f"Name one like {named[0]}."


def _near_misses(typed: str, known: pl.DataFrame) -> list[str]:
    """From the first column: those most like the text, or that hold it there or in the `title`."""
    typed = typed.lower().strip("/ ")[:_LONGEST]
    if not typed:
        return []
    name = pl.first().str.to_lowercase()
    pieces = list({typed[start : start + 3] for start in range(max(len(typed) - 2, 1))})
    holds = pl.concat_str(name, pl.col("title").str.to_lowercase(), separator="\n").str.contains(typed, literal=True)
    # Counting shared pieces is quick on any site. Only the best few are compared letter by letter.
    shared = name.str.extract_many(pieces, overlapping=True).list.n_unique()
    scored = known.select(name=pl.first(), holds=holds, shared=shared, shortness=-name.str.len_chars().cast(int))
    likely = scored.sort("holds", "shared", "shortness", descending=True, maintain_order=True).head(_COMPARED)
    likeness = {
        found: SequenceMatcher(None, typed, found.lower().strip("/")[:_LONGEST]).ratio() + held
        for found, held in likely.select("name", "holds").iter_rows()
    }
    alike = [found for found in likeness if likeness[found] >= _ALIKE]
    return sorted(alike, key=lambda found: -likeness[found])[:_SHOWN]
