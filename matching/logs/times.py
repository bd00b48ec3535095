"""From the text of a time to the moment in UTC, and to what the site's own clock showed."""

import re
from collections.abc import Callable, Iterator
from datetime import datetime
from functools import partial

import polars as pl

from matching.errors import InputError

_MINUTE = 60_000_000
_DAY = 1440 * _MINUTE
_TEXT = pl.col("text")
_ZONES = {"%z": 5, "%:z": 6}
_FORMATS = (
    "%d/%b/%Y:%H:%M:%S %z",
    "%Y-%m-%d %H:%M:%S%.fZ",
    "%Y-%m-%dT%H:%M:%S%.fZ",
    "%Y-%m-%dT%H:%M:%S%.f%:z",
    "%Y-%m-%dT%H:%M:%S%.f%z",
    "%Y-%m-%d %H:%M:%S%.f %z",
    "%Y-%m-%d %H:%M:%S%.f%:z",
    "%d/%b/%Y:%H:%M:%S%.f %z",
    "[%d/%b/%Y:%H:%M:%S %z]",  # Apache's %t, as a value of JSON
    "%a, %d %b %Y %H:%M:%S GMT",
)
_WITH_NO_OFFSET = ("%d/%b/%Y:%H:%M:%S%.f", "%Y-%m-%d %H:%M:%S%.f", "%Y-%m-%dT%H:%M:%S%.f")
_EARLIEST, _LATEST = 0, 4102444800 * 1_000_000  # 1970 and 2100

Reading = Callable[[pl.DataFrame], pl.DataFrame]
"""text → `written` (microseconds on the log's clock), `offset` (its minutes east of UTC; null if unsaid), `dated`."""


def decode_times(texts: pl.Series, own_format: str | None, month: str | None, timezone: str | None) -> pl.DataFrame:
    """`time` and `local` in microseconds, `offset` in minutes, `dated` (false without a month), and `valid`."""
    pending, parts = texts.to_frame("text").with_row_index(), []
    for reading in _readings(own_format, month):
        read = reading(pending).with_columns(pending["index"])
        failed = read["written"].is_null()
        parts.append(read.filter(~failed) if failed.any() else read)
        pending = pending.filter(failed)
        if pending["text"].null_count() == pending.height:
            break
    frame = pl.concat([*parts, pending.select("index")], how="diagonal")
    frame = frame.sort("index") if parts[0].height < frame.height else frame

    written, offset, dated, time = pl.col("written"), pl.col("offset"), pl.col("dated"), pl.col("time")
    utc = written - offset.fill_null(0) * _MINUTE
    local = written
    if timezone:
        on_site = written.cast(pl.Datetime).dt.replace_time_zone(timezone, ambiguous="earliest", non_existent="null")
        utc = pl.when(offset.is_null() & dated).then(on_site.dt.epoch()).otherwise(utc)
        shown = time.cast(pl.Datetime(time_zone="UTC")).dt.convert_time_zone(timezone).dt.replace_time_zone(None)
        local = pl.when(dated).then(shown.dt.epoch()).otherwise(written)
    return frame.with_columns(time=utc).select(
        time.fill_null(0),
        local.fill_null(0).alias("local"),
        offset.fill_null(0),
        dated.fill_null(False),
        valid=time.is_between(_EARLIEST, _LATEST).fill_null(False),
    )


def check_time_format(form: str) -> None:
    """Of a `%{...}t` in the user's own log format."""
    if "%Z" in form:
        raise InputError(
            "--log-format: %Z, a zone's abbreviation, is ambiguous. Put its letters there, and add --timezone."
        )
    if not re.search("%[sTRXrc]|%[HIkl].*%M", form):
        raise InputError("--log-format: the time lacks its hour or minute. Sessions need both, beside the date.")
    try:
        decode_times(pl.Series(["0"]), form, None, None)
    except pl.exceptions.PolarsError as error:
        reason = str(error).splitlines()[0].rstrip(".")
        raise InputError(f"--log-format: the time {form} cannot be read ({reason}). Correct its directives.") from None


def _readings(own_format: str | None, month: str | None) -> Iterator[Reading]:
    if own_format and not own_format.startswith("%s"):
        in_utc = own_format.endswith("Z") or "%z" in own_format  # Polars applies an offset that is not at the end
        yield partial(_formatted, own_format.replace(".%3f", "%.3f").replace(".%6f", "%.6f"), 0 if in_utc else None)
        return
    yield from (partial(_formatted, form, 0) for form in _FORMATS[:4])
    yield _epoch
    yield from (partial(_formatted, form, 0) for form in _FORMATS[4:])
    yield from (partial(_formatted, form, None) for form in _WITH_NO_OFFSET)
    yield partial(_short, month)


def _formatted(form: str, default_offset: int | None, frame: pl.DataFrame) -> pl.DataFrame:
    text, offset = _TEXT, pl.lit(default_offset, pl.Int64)
    for zone, width in _ZONES.items():
        if form.endswith(zone):
            # Polars reads a time much faster without its zone, and the offset is wanted anyway.
            form, text, offset = form.removesuffix(zone), _TEXT.str.head(-width), _minutes(_TEXT.str.tail(width), width)
            frame = frame.with_columns(pl.when(offset.is_not_null()).then(_TEXT)) if width == 6 else frame
    written = text.str.to_datetime(form, time_unit="us", strict=False, cache=False).dt.epoch()
    frame = frame.select(written=written, offset=offset, dated=True)
    return frame.with_columns(pl.when(pl.col("offset").is_not_null() | (default_offset is None)).then("written"))


def _minutes(zone: pl.Expr, width: int) -> pl.Expr:
    digits = (zone.str.replace(":", "", literal=True) if width == 6 else zone).cast(pl.Int64, strict=False)
    return digits - digits.sign() * (digits.abs() // 100) * 40


def _epoch(frame: pl.DataFrame) -> pl.DataFrame:
    """Seconds, milliseconds, microseconds or nanoseconds since 1970, told apart by their size."""
    number = _TEXT.cast(pl.Float64, strict=False)
    thousands = ((number.log10() - 8) // 3).clip(0, 3)
    written = pl.when(number >= 1e8).then(number * 1e6 / 1000**thousands).round().cast(pl.Int64, strict=False)
    return frame.select(written=written, offset=pl.lit(0, pl.Int64), dated=True)


def _short(month: str | None, frame: pl.DataFrame) -> pl.DataFrame:
    """day:hour:minute:second. With no month it is placed in January 1970."""
    start = datetime.strptime(month[:7], "%Y-%m") if month else datetime(1970, 1, 1)
    zone = (month or "")[7:].strip().replace(":", "")
    frame = _formatted("%Y-%m-%d:%H:%M:%S", None, frame.select(text=f"{start:%Y-%m}-" + _TEXT))
    return frame.with_columns(offset=_minutes(pl.lit(zone), 5), dated=month is not None)


def local_day(local: pl.Expr) -> pl.Expr:
    """Days since 1970."""
    return (local // _DAY).cast(pl.Int32)


def local_hour(local: pl.Expr) -> pl.Expr:
    """Hours since 1970."""
    return (local // (60 * _MINUTE)).cast(pl.Int32)
