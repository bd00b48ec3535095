"""`admatch match` and `admatch classify` for pandas frames, with no pipeline and no run folder."""

import dataclasses
import io
import os
from collections.abc import Iterator, Sequence
from difflib import get_close_matches
from numbers import Integral, Real
from typing import Any, BinaryIO, NamedTuple, TypeAlias

import pandas as pd
import polars as pl

from matching.content.model import FIT_PAGES, ContentModel
from matching.content.pages import PAGE_SCHEMA, read_pages
from matching.content.settings import ContentSettings
from matching.content.vectors import blocks
from matching.errors import InputError, Mistakes
from matching.logs.settings import SiteSettings
from matching.publish.arguments import as_day, as_texts
from matching.ranking.classified import (
    ClassifiedPages,
    as_listed,
    category_table,
    classify_pages,
    fit_on_sample,
    in_sample_order,
    with_traffic,
)
from matching.ranking.inputs import PageInputs, load_ads, load_pages
from matching.ranking.ranker import Ranker
from matching.ranking.relevance_settings import RelevanceSettings
from matching.ranking.rules import today
from matching.ranking.settings import AdFiles, PageFiles, RankingSettings
from matching.ranking.tallies import catalogue_tally
from matching.storage.files import FileInfo, LocalFiles

Table: TypeAlias = pd.DataFrame | str | os.PathLike[str]
"""A frame with the columns that the file would have, or the file's path."""

_PAGES_AT_ONCE = 5_000
_WANTED = {
    str: (str, "text, or for a file its path or a pandas frame"),
    int: (Integral, "a whole number"),
    float: (Real, "a number"),
}
"""For each type of setting, the type that a caller may pass, and its name in a message."""


class Matched(NamedTuple):
    assignments: pd.DataFrame
    unassigned: pd.DataFrame
    notes: list[str]
    """What the command would tell you in its summary."""


def match(pages: Table, ads: Table, *, seed: int = 0, **options: Any) -> Matched:
    """The best ads for each page. `options` are those of `admatch match`, as in `top_k=5` or `ctr=frame`."""
    files = _Frames()
    if isinstance(blocked := options.get("blocklist"), list | tuple | set | frozenset | pd.Series):
        options["blocklist"] = pd.DataFrame({"url": as_texts("blocklist", blocked)}) if len(blocked) else None
    kinds = PageFiles, SiteSettings, ContentSettings, AdFiles, RelevanceSettings, RankingSettings
    page_files, site, content, ad_files, *ranking = _settings(kinds, files.named(options, pages=pages, ads=ads))
    with Mistakes() as mistakes:
        page_inputs = mistakes.attempt(load_pages, files, page_files, site, content)
        inputs = mistakes.attempt(load_ads, files, ad_files, site, *ranking)
    model, batches = _classified(files, page_inputs, inputs.ads, seed)
    ranker = Ranker.of(model, inputs, inputs.settings.date or today(inputs.timezone))
    assigned = [ranker.assign(batch) for batch in batches]
    assignments = pl.concat(part.assignments for part in assigned)
    unassigned = pl.concat(part.unassigned for part in assigned)
    notes = sorted(
        {*model.notes, *catalogue_tally(ranker, inputs, has_logs=False).notes, *inputs.blocklist.notes(unassigned)}
    )
    return Matched(assignments.to_pandas(), unassigned.to_pandas(), notes)


def classify(pages: Table, *, seed: int = 0, **options: Any) -> pd.DataFrame:
    """The `page_categories` table, with any notes in `attrs["notes"]`. `options` are those of `admatch classify`."""
    files = _Frames()
    settings = _settings((PageFiles, SiteSettings, ContentSettings), files.named(options, pages=pages))
    model, batches = _classified(files, load_pages(files, *settings), None, seed)
    tables = (category_table(model, batch.frame.select("page", "url"), batch.descriptions) for batch in batches)
    categories = pl.concat(tables).to_pandas()
    categories.attrs["notes"] = sorted(model.notes)
    return categories


def _classified(
    files: "_Frames", inputs: PageInputs, ads: pl.DataFrame | None, seed: int
) -> tuple[ContentModel, Iterator[ClassifiedPages]]:
    """The fitted model, and the pages in batches, each classified only when its turn comes."""
    batches = [batch for source in inputs.sources for batch in read_pages(files, source, inputs.sites)]
    pages = with_traffic(as_listed(pl.concat([pl.DataFrame(schema=PAGE_SCHEMA), *batches])), has_logs=False)
    drawn = in_sample_order(pages, inputs.labels, RankingSettings.min_users, seed)
    model = fit_on_sample(drawn, max(drawn["draw"].head(FIT_PAGES), default=0), inputs, ads, seed)
    return model, (classify_pages(model, pages[rows]) for rows in blocks(pages.height, _PAGES_AT_ONCE))


def _settings(kinds: Sequence[Any], options: dict[str, Any]) -> list[Any]:
    """One of each kind, from the options that are its fields."""
    fields = {field.name: field for kind in kinds for field in dataclasses.fields(kind)}
    if unknown := sorted(options.keys() - fields.keys()):
        alike = get_close_matches(unknown[0], fields, 1)
        hint = f"Is it {alike[0]!r}?" if alike else f"There are: {', '.join(fields)}."
        raise InputError(f"There is no option {unknown[0]!r}. {hint}")
    given = {name: _as_setting(fields[name], value) for name, value in options.items() if value is not None}
    with Mistakes() as mistakes:
        return [mistakes.attempt(_built, kind, given) for kind in kinds]


def _built(kind: Any, given: dict[str, Any]) -> Any:
    return kind(**{field.name: given[field.name] for field in dataclasses.fields(kind) if field.name in given})


def _as_setting(field: dataclasses.Field[Any], value: Any) -> Any:
    if field.default == ():
        return tuple(map(str, value)) if pd.api.types.is_list_like(value) else as_texts(field.name, value)
    if field.name == "date":
        return as_day("date", value)
    for kind, (accepted, wanted) in _WANTED.items():
        if field.type in (kind, kind | None) and not isinstance(value, accepted):
            raise InputError(f"{field.name} is of type {type(value).__name__}: give {wanted}.")
    return value


class _Frames(LocalFiles):
    """Frames as Parquet files in memory, so that they are read and checked just as files are."""

    def __init__(self) -> None:
        self._contents: dict[str, bytes] = {}

    def named(self, options: dict[str, Any], **tables: Table) -> dict[str, Any]:
        """The options, with a path in place of each frame."""
        for name, table in tables.items():
            if table is None:
                raise InputError(f"{name} is None: give a pandas frame, or a file's path.")
        return {name: self._path(name, value) for name, value in (options | tables).items()}

    def find(self, pattern: str) -> list[FileInfo]:
        return [FileInfo(pattern, len(self._contents[pattern]))] if pattern in self._contents else super().find(pattern)

    def open(self, path: str) -> BinaryIO:
        return io.BytesIO(self._contents[path]) if path in self._contents else super().open(path)

    def _path(self, name: str, value: Any) -> Any:
        if not isinstance(value, pd.DataFrame):
            return os.fspath(value) if isinstance(value, os.PathLike) else value
        frame = value.reset_index(drop=not any(value.index.names) or value.index.name in value.columns)
        if frame.columns.has_duplicates:
            raise InputError(
                f"The {name} frame has two columns {frame.columns[frame.columns.duplicated()][0]!r}. Drop one."
            )
        # Parquet takes one type in a column, and a spreadsheet's ids are often numbers and text mixed.
        mixed = [
            column
            for column in frame.select_dtypes("object", "string")
            if not frame[column].map(pd.api.types.is_list_like).any()
        ]
        path = f"The {name} frame"
        self._contents[path] = frame.astype(dict.fromkeys(mixed, "string")).rename(columns=str).to_parquet(index=False)
        return path
