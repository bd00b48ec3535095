"""What sets a segment apart from the other users, and the name that it gets from that."""

from collections import Counter

import polars as pl

from matching.content.taxonomy import SEPARATOR

EXCESS = pl.col("inside") - pl.col("outside")
_TELLING = 0.15
"""A category names a segment only if its share of the segment's reading is this much above its share elsewhere."""
_NARROWER = 0.6
"""A category stands for its parent if it has this much of the parent's excess."""
_SECOND = 0.5


def label_segments(interests: pl.DataFrame, reads: dict[int, int], top_pages: dict[int, list[str]]) -> dict[int, str]:
    """`interests` has (segment, category, reads). Where categories fail, or name two alike, a typical page steps in."""
    if len(reads) == 1:
        return dict.fromkeys(reads, "All visitors")
    excesses = _excesses(interests, reads)
    names = {segment: _name(excesses.get(segment, {})) for segment in reads}
    uses = Counter(names.values())
    labels = {}
    for segment, name in names.items():
        page = next(iter(top_pages.get(segment, [])), None)
        if name is None:
            labels[segment] = f"Readers of {page}" if page else "Mixed interests"
        else:
            labels[segment] = f"{name} ({page})" if page and uses[name] > 1 else name
    uses = Counter(labels.values())
    return {segment: f"{label} {segment}" if uses[label] > 1 else label for segment, label in labels.items()}


def _excesses(interests: pl.DataFrame, reads: dict[int, int]) -> dict[int, dict[str, float]]:
    """Each segment's excess share of each category, with all below it."""
    names = pl.col("category").str.split(SEPARATOR)
    lineages = interests.with_columns(depth=pl.int_ranges(1, names.list.len() + 1)).explode("depth")
    totals = lineages.group_by("segment", names.list.head("depth").list.join(SEPARATOR)).agg(pl.col("reads").sum())
    rows = contrasted(totals, "category", "reads", reads).select("segment", "category", EXCESS).sort("category")
    excesses: dict[int, dict[str, float]] = {}
    for segment, category, excess in rows.iter_rows():
        excesses.setdefault(segment, {})[category] = excess
    return excesses


def _name(excesses: dict[str, float]) -> str | None:
    branches: dict[str, dict[str, float]] = {}
    for path, excess in excesses.items():
        branches.setdefault(path.partition(SEPARATOR)[0], {})[path] = excess
    leading = sorted(branches.values(), key=lambda branch: -max(branch.values()))[:2]
    needed = max(_TELLING, _SECOND * max(excesses.values(), default=0))
    return ", ".join(_narrowest(branch) for branch in leading if max(branch.values()) >= needed) or None


def _narrowest(branch: dict[str, float]) -> str:
    close = [path for path, excess in branch.items() if excess >= _NARROWER * max(branch.values())]
    return max(close, key=lambda path: (path.count(SEPARATOR), branch[path])).rpartition(SEPARATOR)[2]


def contrasted(counts: pl.DataFrame, item: str, count: str, totals: dict[int, int]) -> pl.DataFrame:
    """Adds `inside`, a row's count as a share of its segment's total, and `outside`, the same for all the others."""
    total = pl.col("segment").replace_strict(totals, return_dtype=pl.Int64)
    elsewhere = pl.col(count).sum().over(item) - pl.col(count)
    return counts.with_columns(
        inside=pl.col(count) / total, outside=elsewhere / (sum(totals.values()) - total).clip(lower_bound=1)
    )
