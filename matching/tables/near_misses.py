"""What a user may have meant by a name that is not known."""

from difflib import SequenceMatcher

import polars as pl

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
