"""Reading `--clicks`: an ad server's report of counts, or a row for each impression."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import polars as pl

from matching.errors import InputError
from matching.sources.ads import as_catalogued
from matching.sources.fields import PAGE_URL
from matching.storage.files import FileSystem, find_inputs
from matching.storage.runs import MANIFEST
from matching.tables.cells import Cells, as_count, as_flag, as_text
from matching.tables.columns import ROW, Column, match_header, plain_name
from matching.tables.formats import read_batches
from matching.tables.reader import table_files
from matching.tables.times import as_time, holds_times

SCHEMA = pl.Schema(
    {"ad_id": pl.String, "url": pl.String, "impressions": pl.Int64, "clicks": pl.Int64}
    | {"time": pl.Int64, "user": pl.UInt64, "user_id": pl.Int64}
)
"""Of every source of clicks. `time` is in seconds.

`user` tells users apart whatever this run's key, and is never written. It is 0 for ids that cannot be admatch's.
"""


def _metric(name: str, *others: str) -> Column:
    """With the names that Google Ad Manager gives it on screen, and in its CSV_DUMP format."""
    kinds = ("ad server", "total", "total line item level")
    spelt = [f"{prefix}{kind} {name}" for kind in kinds for prefix in ("", "Column.")]
    return Column(name, synonyms=(*spelt, f"ad {name}", f"{name} count", *others))


_OF_AD_SERVERS = ("creative id", "line item id", "creative name", "line item name")
_ADS = (
    Column("ad_id", synonyms=("ad identifier",), required=True, unless=(*_OF_AD_SERVERS, "ad", "id")),
    *(Column(name, synonyms=(f"Dimension.{name}", name.removesuffix(" name"))) for name in _OF_AD_SERVERS),
    Column("ad", synonyms=("ad name",)),
    Column("id"),
)
COLUMNS = (
    *_ADS,
    Column("page", synonyms=("url", *PAGE_URL, "Dimension.URL")),
    _metric("impressions", "impr", "imps"),
    _metric("clicks"),
    Column("clicked", synonyms=("click", "is click", "is clicked", "was clicked", "has click", "label")),
    Column("time", synonyms=("timestamp", "event time", "impression time", "datetime", "ts")),
    Column("date", synonyms=("day", "hour")),
    Column("user", synonyms=("user id", "visitor", "visitor id", "uid")),
)
_OF_A_SUM = r"(?:(?:grand|report|sub|sous|zwischen)[ -]?)"
_SUM = r"(?:totals?|gesamt|summe|totale|totaal)(?:$|\s*[:(]|\s(?:for|of)\s)"
_TOTAL, _SURELY_TOTAL = rf"(?i)^\W*{_OF_A_SUM}?{_SUM}", rf"(?i)^\W*{_OF_A_SUM}{_SUM}"
_HOLDS_NAMES = re.compile(r"advertiser|brand|company|client|order|campaign|adgroup|lineitem|creative|name|title")
_KEY_VALUES = re.compile(r"(?:dimension)?(?:keyvalues?(?:name)?|customcriteria|targeting)")
_NO_VALUE = r"(?i)^\(?(?:[-–—]+|n/a|null|not applicable|not set|unknown)\)?$"


@dataclass(frozen=True)
class ClickFiles:
    path: str
    parts: list[str]
    size: int
    key_fingerprint: str | None
    """Of the run that wrote the table, if it is a run's own."""

    @classmethod
    def find(cls, files: FileSystem, path: str, ad_ids: pl.Series) -> Self:
        """Also reads the first rows, so that most mistakes show before any work."""
        parts = table_files(files, path)
        next(read_clicks(files, parts[0], ad_ids))
        size = sum(file.size for file in find_inputs(files, [path]))
        return cls(path, parts, size, _key_fingerprint(files, parts[0]))


def read_clicks(files: FileSystem, path: str, ad_ids: pl.Series) -> Iterator[pl.DataFrame]:
    """One file in batches of `SCHEMA`. Of several columns that could name the ad, the first that fits `ad_ids` does."""
    ad_column = None
    keys: set[str] = set()
    for batch in read_batches(files, path, COLUMNS):
        found = match_header(batch.columns, COLUMNS, path)
        keys |= _targeting_keys(batch)
        if len(keys) > 1 and "impressions" in found:
            raise InputError(
                f"{path}: the report is broken down by key-values, so an impression counts once for each key, such as "
                f"{' and '.join(map(repr, sorted(keys)[:2]))}. Run it without that dimension, or for one key."
            )
        batch = batch.filter(pl.any_horizontal(pl.lit(batch[name].is_not_null()) for name in found.values()))
        cells = {name: Cells(batch[spelt], batch[ROW], path) for name, spelt in found.items()}
        ads = {ad.name: as_catalogued(_named(cells[ad.name]), ad_ids) for ad in _ADS if ad.name in cells}
        # Beside another, a bare `id` is the row's own.
        ad_column = ad_column or max(ads, key=lambda name: name != "id" and ads[name].is_in(ad_ids.implode()).any())
        columns = {"ad_id": ads[ad_column], **({"url": _named(cells["page"])} if "page" in cells else {})}
        if "impressions" in cells and cells.keys() & {"clicks", "clicked"}:
            is_total = _is_total(batch, columns["ad_id"].is_in(ad_ids.implode()), {found[name] for name in ads})
            rows = pl.DataFrame(columns | _counts(batch, found, path)).filter(~is_total)
        elif "clicked" in cells:
            rows = pl.DataFrame(columns | _impressions(cells))
        else:
            shown = ", ".join(repr(name.strip()[:40]) for name in batch.columns[:20] if name != ROW)
            raise InputError(
                f"{path}: this needs the columns `impressions` and `clicks` or, with a row for each impression, "
                f"`clicked`. Add them, or rename those that hold them. The header has {shown}."
            )
        yield pl.concat([SCHEMA.to_frame(), rows], how="diagonal")


def _targeting_keys(batch: pl.DataFrame) -> set[str]:
    columns = (
        column for column in batch if column.dtype == pl.String and _KEY_VALUES.fullmatch(plain_name(column.name))
    )
    # A row that lists all of its key-values repeats nothing.
    return {key for column in columns for key in column.str.extract(r"^([^=]+)=[^=]*$").drop_nulls().unique()}


def _named(cells: Cells) -> pl.Series:
    text = as_text(cells)
    return text.set(text.str.contains(_NO_VALUE), None)


def _counts(batch: pl.DataFrame, found: dict[str, str], path: str) -> dict[str, pl.Series]:
    impressions, clicks = batch[found["impressions"]], batch[found.get("clicks") or found["clicked"]]
    return {
        name: as_count(Cells(own, batch[ROW], path, (peer,))).fill_null(0)
        for name, own, peer in (("impressions", impressions, clicks), ("clicks", clicks, impressions))
    }


def _is_total(batch: pl.DataFrame, has_known_ad: pl.Series, ad_columns: set[str]) -> pl.Series:
    """A report's own sums would count twice. Beside a known ad, a line item or an advertiser may be called Total."""
    is_total = pl.repeat(False, batch.height, eager=True)
    for column in batch:
        if column.dtype == pl.String:
            says_total = column.str.contains(_TOTAL) & ~column.str.starts_with("/")
            if column.name in ad_columns or _HOLDS_NAMES.search(plain_name(column.name)):
                says_total &= ~has_known_ad.fill_null(False) | column.str.contains(_SURELY_TOTAL)
            is_total |= says_total.fill_null(False)
    return is_total


def _impressions(cells: dict[str, Cells]) -> dict[str, pl.Series]:
    """An empty `clicked` is no click: that is what joining a table of clicks to one of impressions leaves."""
    clicks = as_flag(cells["clicked"]).fill_null(False).cast(pl.Int64)
    columns = {"impressions": pl.ones(len(clicks), pl.Int64, eager=True), "clicks": clicks}
    # A `time` beside a date may be a bare time of day, and a `day` or an `hour` need not be a date.
    dated = (cells[name] for name in ("time", "date") if name in cells and holds_times(cells[name]))
    if (times := next(dated, cells.get("time"))) is not None:
        columns["time"] = as_time(times).dt.epoch("s")
    if "user" in cells:
        users = _named(cells["user"])
        columns["user_id"] = users.cast(pl.Int64, strict=False)
        columns["user"] = columns["user_id"].reinterpret(signed=False).fill_null(0).set(users.is_null(), None)
    return columns


def _key_fingerprint(files: FileSystem, part: str) -> str | None:
    run, own_table, _ = part.rpartition("/impressions/part-")
    if not own_table or not files.find(f"{run}/{MANIFEST}"):
        return None
    with files.open(f"{run}/{MANIFEST}") as manifest:
        try:
            return json.load(manifest)["findings"]["key_fingerprint"]
        except (ValueError, KeyError, TypeError):
            return None
