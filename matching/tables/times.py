"""Which columns hold times, and what they say. A time is read as it is written, in its own zone."""

import re
from dataclasses import replace

import polars as pl

from matching.tables.cells import Cells, as_date, as_text
from matching.tables.column_types import words_of

_NAMED = re.compile(r"time|date|\b(?:ts|dt|day|hour|at|when)\b")
_NOT_THE_EVENT = re.compile(r"\b(?:birth\w*|dob|sign\w*|regist\w*|join\w*|start|end|first|last|launch\w*|publish\w*)\b")
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_SPELT = (
    r"(?i)^(?:[a-z]+,? )?(?:\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d"
    rf"|\d\d?[-/ ]{_MONTH}[-/ ,]+\d{{2,4}}|{_MONTH} \d\d?,? \d{{4}})(?:$|[t ,:]+(?:at )?\d\d?:\d\d)"
)
_DAY = r"(?:0[1-9]|1[0-2])(?:[0-2]\d|3[01])"
_PACKED = {rf"^20\d\d{_DAY}[0-2]\d{{5}}$": "", rf"^20\d\d{_DAY}[0-2]\d$": "0000", rf"^(?:19|20)\d\d{_DAY}$": "000000"}
_SHORT_HOUR = rf"^[12]\d{_DAY}[0-2]\d$"  # YYMMDDHH
_EPOCH = r"^(1\d{9}|[6-9]\d{8})(?:\d{3}){0,3}(?:\.\d+)?$"  # seconds, down to nanoseconds
_SERIAL = r"^(4\d{4}(?:\.\d+)?)$"  # a spreadsheet's days, from 2009 to 2036
_SERIAL_OF_1970 = 25569
_ISO = r"^[0-9]{4}-[0-9]{2}-[0-9]{2}[T ][0-9]{2}:[0-9]{2}:[0-9]{2}[0-9.:+Z-]*$"
_CLOCK = r"(?i)(?:[t ]|\d{4}:)(\d\d?):(\d\d)(?::(\d\d)(?:[.,]\d+)?)?\s*([ap]m)?"


def holds_times(cells: Cells) -> bool:
    """Digits alone count only under a name that speaks of time."""
    if isinstance(cells.values.dtype, pl.Date | pl.Datetime):
        return True
    if not cells.values.dtype.is_numeric() and cells.values.dtype not in (pl.String, pl.Categorical, pl.Enum):
        return False
    text = as_text(replace(cells, values=cells.values.drop_nulls().unique().cast(pl.String).top_k(1000)))
    text = text.filter(text.str.contains(r"\d"))
    patterns = [
        _SPELT,
        *((*_PACKED, _SHORT_HOUR, _EPOCH, _SERIAL) if _NAMED.search(words_of(cells.values.name)) else ()),
    ]
    return bool(len(text)) and bool(text.str.contains("|".join(patterns)).all())


def event_time(columns: list[str]) -> str | None:
    """Of the columns that hold times, the one that says when the ad was shown."""
    likely = [name for name in columns if not _NOT_THE_EVENT.search(words_of(name))]
    return max(likely, key=lambda name: ("time" in name.lower(), bool(_NAMED.search(words_of(name)))), default=None)


def as_time(cells: Cells) -> pl.Series:
    if isinstance(cells.values.dtype, pl.Date | pl.Datetime):
        values = cells.values if cells.values.dtype == pl.Date else cells.values.dt.replace_time_zone(None)
        return values.cast(pl.Datetime("ms"))
    text = as_text(cells)
    if text.str.contains(_ISO).all():  # a log's times seldom repeat, so the search of every spelling would be slow
        times = (
            text.str.slice(0, 19)
            .str.replace(" ", "T", literal=True)
            .str.to_datetime("%FT%T", time_unit="ms", strict=False)
        )
        if times.count() == text.count():
            return times
    firsts = text.arg_unique()
    distinct = text.gather(firsts)
    times = _spelt_times(replace(cells, values=distinct, rows=cells.rows.gather(firsts)))
    return text.replace_strict(distinct, times, return_dtype=pl.Datetime("ms"))


def _spelt_times(cells: Cells) -> pl.Series:
    text = pl.col("text")
    packed = pl.coalesce(
        *(pl.when(text.str.contains(pattern)).then(text + rest) for pattern, rest in _PACKED.items()),
        pl.when(text.str.contains(_SHORT_HOUR)).then("20" + text + "0000"),
    )
    clock = text.str.extract_groups(_CLOCK).struct
    hour, minute, second = (clock.field(group).cast(pl.Int64).fill_null(0) for group in "123")
    half = clock.field("4").str.to_lowercase()
    hour = pl.when(half.is_null()).then(hour).otherwise(hour % 12 + 12 * (half == "pm"))
    serial_seconds = (text.str.extract(_SERIAL).cast(pl.Float64) - _SERIAL_OF_1970) * 86_400
    read = pl.DataFrame({"text": cells.values}).select(
        plain=pl.coalesce(
            text.str.extract(r"^(\d{4}-\d\d-\d\d)(?:$|[T ])").str.to_datetime("%F", time_unit="ms", strict=False),
            packed.str.to_datetime("%Y%m%d%H%M%S", time_unit="ms", strict=False),
            (text.str.extract(_EPOCH).cast(pl.Int64) * 1000).cast(pl.Datetime("ms")),
            (serial_seconds.round().cast(pl.Int64) * 1000).cast(pl.Datetime("ms")),
        ),
        clock=pl.duration(hours=hour, minutes=minute, seconds=second, time_unit="ms"),
    )
    days, others = read["plain"], cells.values.set(read["plain"].is_not_null(), None)
    if others.count():
        others = others.str.replace(r"(\d{4}):(\d\d:)", "$1 $2")  # as a web server writes it
        days = days.fill_null(as_date(replace(cells, values=others)).cast(pl.Datetime("ms")))
    return days + read["clock"]
