"""Reading `--clicks`: an ad server's report of counts, or a row for each impression."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import polars as pl

from matching.ctr.ad_manager import Overlaps, check_not_cut_short, slot_in_key_values
from matching.errors import InputError
from matching.sources.ads import as_catalogued
from matching.sources.fields import PAGE_URL
from matching.storage.files import FileSystem, find_inputs
from matching.storage.runs import MANIFEST
from matching.tables.cells import Cells, as_count, as_flag, as_text
from matching.tables.columns import ROW, Column, match_header, plain_name, spellings
from matching.tables.formats import read_batches
from matching.tables.reader import table_files
from matching.tables.times import as_time, holds_times

SCHEMA = pl.Schema(
    {"ad_id": pl.String, "url": pl.String, "impressions": pl.Int64, "clicks": pl.Int64}
    | {"date": pl.Date, "time": pl.Int64, "user": pl.UInt64, "user_id": pl.Int64, "slot": pl.String}
)
"""Of every source of clicks. `date` is the day as a file writes it, and `time` is in seconds.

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
IMPRESSIONS, _CLICKS = _metric("impressions", "impr", "imps"), _metric("clicks")
SLOT = Column(
    "slot",
    synonyms=(
        "ad slot",
        "slot id",
        "slot name",
        "position",
        "ad position",
        "pos",
        "ad unit",
        "ad unit name",
        "ad unit id",
        "Dimension.AD_UNIT_NAME",
        "Dimension.AD_UNIT_ID",
        "placement",
    ),
    kind="hint",
)
COLUMNS = (
    SLOT,
    *_ADS,
    Column("page", synonyms=("url", *PAGE_URL, "Dimension.URL")),
    IMPRESSIONS,
    _CLICKS,
    Column("clicked", synonyms=("click", "is click", "is clicked", "was clicked", "has click", "label")),
    Column("time", synonyms=("timestamp", "event time", "impression time", "datetime", "ts")),
    Column("date", synonyms=("Dimension.DATE", "day", "hour")),
    Column("user", synonyms=("user id", "visitor", "visitor id", "uid")),
)
_OF_A_SUM = r"(?:(?:grand|report|sub|sous|zwischen)[ -]?)"
_SUM = r"(?:totals?|gesamt|summe|totale|totaal)(?:$|\s*[:(]|\s(?:for|of)\s)"
_TOTAL, _SURELY_TOTAL = rf"(?i)^\W*{_OF_A_SUM}?{_SUM}", rf"(?i)^\W*{_OF_A_SUM}{_SUM}"
_HOLDS_NAMES = re.compile(r"advertiser|brand|company|client|order|campaign|adgroup|lineitem|creative|name|title")
_RESULT = re.compile(
    r"(?<![a-z])(?:ctr|click ?through|clicks|impressions|conversions?|revenue|earnings|spend|e?cp[acm]|rpm)(?![a-z])"
)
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
    overlaps, days, ends_in_total = Overlaps(path), _ReportDays(), False
    for number, batch in enumerate(read_batches(files, path, COLUMNS)):
        found = match_header(batch.columns, COLUMNS, path)
        batch = batch.filter(
            pl.any_horizontal(pl.lit(batch[spelt].is_not_null()) for name, spelt in found.items() if name != "slot")
        )
        cells = {name: Cells(batch[spelt], batch[ROW], path) for name, spelt in found.items()}
        ads = {ad.name: as_catalogued(_named(cells[ad.name]), ad_ids) for ad in _ADS if ad.name in cells}
        # Beside another, a bare `id` is the row's own.
        ad_column = ad_column or max(ads, key=lambda name: name != "id" and ads[name].is_in(ad_ids.implode()).any())
        columns = {"ad_id": ads[ad_column], **({"url": _named(cells["page"])} if "page" in cells else {})}
        if "impressions" in cells and cells.keys() & {"clicks", "clicked"}:
            is_total = _is_total(batch, columns["ad_id"].is_in(ad_ids.implode()), {found[name] for name in ads})
            ends_in_total = is_total[-1] if batch.height else ends_in_total
            rows, batch = pl.DataFrame(columns | _counts(batch, found, path)).filter(~is_total), batch.filter(~is_total)
            rows = rows.with_columns(date=days.read(batch, found, path))
            overlaps.add(batch, rows.select(list(columns)), found["impressions"])
        elif "clicked" in cells:
            rows = pl.DataFrame(columns | _impressions(cells))
        else:
            shown = ", ".join(repr(name.strip()[:40]) for name in batch.columns[:20] if name != ROW)
            raise InputError(
                f"{path}: this needs the columns `impressions` and `clicks` or, with a row for each impression, "
                f"`clicked`. Add them, or rename those that hold them. The header has {shown}."
            )
        slots = _named(Cells(batch[found["slot"]], batch[ROW], path)) if "slot" in found else None
        # An ad unit may be a whole section of the site, so a position tells more.
        rows = rows.with_columns(slot=pl.coalesce(*slot_in_key_values(batch), pl.lit(slots, pl.String)))
        if number == 0:  # `ClickFiles.find` reads no further
            overlaps.check()
        yield pl.concat([SCHEMA.to_frame(), rows], how="diagonal")
    overlaps.check()
    if not overlaps.is_possible:
        check_not_cut_short(files, path, ends_in_total)


def impressions_beside(clicks: str, header: Sequence[str]) -> str | None:
    """The column of impressions, if `clicks` is named as a report's count of clicks. Ad Manager has several pairs."""
    if plain_name(clicks) not in spellings([_CLICKS]):
        return None
    given = {plain_name(name): name for name in header}
    names = (
        plain_name(clicks).replace("clicks", "impressions"),
        *map(plain_name, (IMPRESSIONS.name, *IMPRESSIONS.synonyms)),
    )
    return next((given[name] for name in names if name in given), None)


def is_result(column: str) -> bool:
    """Whether a report's column is worked out from the impressions or clicks of its own row, as CTR is."""
    return bool(_RESULT.search(re.sub(r"[\W_]+|(?<=[a-z]{2})(?=[A-Z])", " ", column).lower()))


def counted_rows(batch: pl.DataFrame, impressions: str, clicks: str, path: str) -> tuple[pl.DataFrame, pl.DataFrame]:
    """A report's rows without its totals, and their (impressions, clicks), where no catalogue says what an ad is."""
    names = [name for name in batch.columns if name not in (ROW, impressions, clicks) and not is_result(name)]
    texts = [_named(Cells(batch[name], batch[ROW], path)) for name in names if batch[name].dtype == pl.String]
    filled = sum((text.is_not_null().cast(pl.Int32) for text in texts), pl.zeros(batch.height, pl.Int32, eager=True))
    batch = batch.filter(~_is_total(batch, filled > 1, set()))
    return batch, pl.DataFrame(_counts(batch, {"impressions": impressions, "clicks": clicks}, path))


def _named(cells: Cells) -> pl.Series:
    text = as_text(cells)
    return text.set(text.str.contains(_NO_VALUE), None)


def _counts(batch: pl.DataFrame, found: dict[str, str], path: str) -> dict[str, pl.Series]:
    impressions, clicks = batch[found["impressions"]], batch[found.get("clicks") or found["clicked"]]
    return {
        name: as_count(Cells(own, batch[ROW], path, (peer,))).fill_null(0)
        for name, own, peer in (("impressions", impressions, clicks), ("clicks", clicks, impressions))
    }


class _ReportDays:
    """The day of each row of counts. Rates need none, so dates that can be read two ways leave the report undated."""

    def __init__(self) -> None:
        self._earlier = pl.Series(dtype=pl.String)
        """The spelt dates so far, which show how to read the next."""
        self._ambiguity: InputError | None = None
        self._has_dates = False

    def read(self, batch: pl.DataFrame, found: dict[str, str], path: str) -> pl.Series:
        columns = (Cells(batch[found[name]], batch[ROW], path) for name in ("date", "time") if name in found)
        days = pl.repeat(None, batch.height, dtype=pl.Date, eager=True)
        if (cells := next(filter(holds_times, columns), None)) is not None:
            if cells.values.dtype == pl.String:
                self._earlier = pl.concat([self._earlier, cells.values.unique()]).unique()
                cells = replace(cells, values=_named(cells))
            try:
                days, self._has_dates = as_time(replace(cells, peers=(self._earlier,))).dt.date(), True
            except InputError as error:
                self._ambiguity = self._ambiguity or error
        if self._ambiguity and self._has_dates:  # or a part of the report would pass for the whole
            raise self._ambiguity
        return days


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
        read = as_time(times).dt
        columns |= {"date": read.date(), "time": read.epoch("s")}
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
