"""From cells as people type them to typed columns. What one cell leaves open, the rest of its column decides."""

from collections.abc import Callable
from dataclasses import dataclass

import polars as pl

from matching.errors import InputError
from matching.tables.text_files import MAX_LINE

THOUSANDS_OR_DECIMALS = r"^[+-]?[1-9]\d{0,2}\.\d{3}$"

_NOTHING = ["", "-", "--", "–", "—", "[]", "n/a", "na", "nan", "nat", "null", "none", "\\n"]  # \N is MySQL's null
_NO_LIMIT = ["unlimited", "no limit", "no end date", "no end", "ongoing", "never", "immediately"]
_YES = ["true", "t", "yes", "y", "1", "1.0", "on", "x", "✓", "wahr", "ja", "vrai", "oui", "verdadero", "sí"]
_NO = ["false", "f", "no", "n", "0", "0.0", "off", "falsch", "nein", "faux", "non", "falso"]

_CURRENCY = (
    r"(?:us|ca?|au?|nz|hk|mx|r|s)?[\p{Sc}--¢]"
    r"|usd|eur|gbp|jpy|cny|inr|cad|aud|nzd|chf|brl|mxn|pln|sek|nok|dkk|czk|kr\.?|zł"
)
_TIME_OF_DAY = r"(?:t|,?\s+(?:at\s+)?)\d{1,2}:\d\d.*$"
_WEEKDAY = r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\W+"
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_EXCEL_EPOCH = -25569  # Excel's day 0, in days since 1970
_MAY_BE_DECOMPOSED = r"[^\x00-\u02ff\u2010-\u20cf]"  # NFC leaves Latin letters and punctuation as they are
_EXACT_FLOATS = 2**53
_ROWS_NAMED = 8


@dataclass(frozen=True)
class Cells:
    """One column of a user's table, with what it takes to point at a cell."""

    values: pl.Series
    rows: pl.Series
    source: str
    peers: tuple[pl.Series, ...] = ()
    """The table's other columns of this kind: an end on 31/03 shows how to read a start on 01/03."""

    def refuse(self, bad: pl.Series, problem: str) -> None:
        """Raise for the first bad cell, if there is one."""
        places = bad.head(len(self.values)).arg_true()
        if places.is_empty():
            return
        value = self.values[places[0]]
        shown = "the empty cell" if value is None else repr(str(value)[:80])
        rows = ", ".join(map(str, self.rows[places[:_ROWS_NAMED]])) + " and more" * (len(places) > _ROWS_NAMED)
        more = f" ({len(places):,} rows are like this: {rows}.)" if len(places) > 1 else ""
        place = f"{self.source}, row {self.rows[places[0]]}, column {self.values.name.strip()!r}"
        raise InputError(f"{place}: {shown} {problem}{more}")


def cells_of(table: pl.DataFrame, name: str, source: str) -> Cells:
    """A column of a table from `read_table`, for checks of its own."""
    return Cells(table[name], table["row"], source)


def as_text(cells: Cells) -> pl.Series:
    values = cells.values
    if values.dtype.is_float():  # ids that a spreadsheet or pandas took for numbers
        values = values.fill_nan(None)
        cells.refuse(values.abs() > _EXACT_FLOATS, "is too long for a number and has lost digits. Store it as text.")
        return values.cast(pl.String).str.strip_suffix(".0")
    if isinstance(values.dtype, pl.List | pl.Array) and not values.dtype.inner.is_nested():
        values = values.cast(pl.List(pl.String)).list.join("; ")
    elif isinstance(values.dtype, pl.Struct) and "rendered" in values.struct.fields:  # WordPress's REST API
        values = values.struct["rendered"]
    if values.dtype.is_nested() or values.dtype in (pl.Object, pl.Binary, pl.Duration):
        cells.refuse(values.is_not_null(), "is not plain text. Put one value in each cell.")
        return pl.repeat(None, len(values), dtype=pl.String, eager=True)
    text = values.cast(pl.String)
    if not text.count():  # as for most columns that a table may have
        return text
    lengths = text.str.len_chars()
    cells.refuse(lengths > MAX_LINE, f"is longer than the limit of {MAX_LINE:,} characters. Shorten it.")
    if len(rows := (text.str.len_bytes() > lengths).arg_true()):
        text = text.clone().scatter(rows, _composed(text[rows]).str.replace_all("\xa0", " ", literal=True))
    text = text.str.strip_chars()
    return text.set(text == "", None)


def _composed(text: pl.Series) -> pl.Series:
    """macOS stores an accent apart from its letter."""
    rows = text.str.contains(_MAY_BE_DECOMPOSED).arg_true()
    return text.clone().scatter(rows, text[rows].str.normalize("NFC"))


def as_hint(cells: Cells) -> pl.Series:
    return pl.Series([None] * len(cells.values), dtype=pl.String) if cells.values.dtype.is_nested() else as_text(cells)


def as_number(cells: Cells, whole: bool = False) -> pl.Series:
    if cells.values.dtype.is_numeric() or cells.values.dtype == pl.Boolean:
        numbers = cells.values.cast(pl.Float64).fill_nan(None)
        if "%" in cells.values.name:
            if (numbers.abs() <= 1).all():  # a spreadsheet stores the cell that shows 1.5% as 0.015
                cells.refuse(
                    numbers != 0, "could be a fraction or a percentage. Give fractions, and no % in the header."
                )
            numbers = numbers / 100
    else:
        numbers = _spelt_numbers(cells, whole).head(len(cells.values))
    cells.refuse(numbers.is_infinite(), "is not a finite number. Write one, or leave the cell empty.")
    return numbers


def as_count(cells: Cells) -> pl.Series:
    numbers = as_number(cells, whole=True)
    bad = (numbers != numbers.round()) | ~numbers.is_between(0, _EXACT_FLOATS)
    cells.refuse(bad, "is not a whole number from 0 up. Write it like 25000.")
    return numbers.cast(pl.Int64)


def _spelt_numbers(cells: Cells, whole: bool) -> pl.Series:
    text = _with_peers(cells) if whole else as_text(cells)
    in_percent = "%" in cells.values.name
    plain = text.cast(pl.Float64, strict=False)
    if plain.null_count() == text.null_count() and not text.str.contains(THOUSANDS_OR_DECIMALS).any():
        return plain.fill_nan(None) / (100 if in_percent else 1)
    text = _filled(text)
    currency = text.str.extract(_CURRENCY, 0).replace({"usd": "$", "us$": "$", "eur": "€", "gbp": "£"})
    if first := currency.drop_nulls().first():
        cells.refuse(currency != first, f"is not in {first!s}, as earlier rows are. Use one currency.")
    bare = text.str.replace(_CURRENCY, "").str.strip_chars("' ").str.replace("−", "-")
    percent = bare.str.ends_with("%") | in_percent
    bare = bare.str.replace(r"\s*%$", "")
    with_point, with_comma = _decimals(bare, ".", ","), _decimals(bare, ",", ".")
    if whole:  # no count has decimals, so 1,234 is over a thousand; only 1.000 could be either
        twofold = with_point.is_not_null() & with_comma.is_not_null()
        with_comma = with_comma.set(twofold & bare.str.contains(",", literal=True), None)
        with_point = with_point.set(twofold & (with_point != with_point.round()), None)
    numbers = _decide(
        cells,
        with_point,
        with_comma,
        "could have a thousands mark or three decimals. Write it like 1234, or like 1.2340.",
    )
    cells.refuse(text.is_not_null() & numbers.is_null(), "is not a number. Write it like 1234.5.")
    return (numbers / 100).round(15).zip_with(percent, numbers)


def _decimals(text: pl.Series, point: str, mark: str) -> pl.Series:
    """The numbers that are well formed with this decimal point and this thousands mark."""
    marks = rf"[{mark}\s'’]"
    grouped = rf"[1-9][0-9]{{0,2}}(?:{marks}[0-9]{{3}})+|[1-9][0-9]?(?:{marks}[0-9]{{2}})+{marks}[0-9]{{3}}"
    formed = text.str.contains(rf"^[+-]?(?:{grouped}|[0-9]*)(?:[{point}][0-9]*)?(?:e[+-]?[0-9]+)?$")
    digits = text.str.replace_all(marks, "").str.replace(point, ".", literal=True)
    return digits.cast(pl.Float64, strict=False).set(~formed, None)


def as_date(cells: Cells) -> pl.Series:
    if isinstance(cells.values.dtype, pl.Date | pl.Datetime):
        return cells.values.dt.date()
    text = _filled(_with_peers(cells))
    day = text.str.replace(_TIME_OF_DAY, "").str.replace(_WEEKDAY, "").str.replace(r"(\d)(?:st|nd|rd|th)\b", "$1")
    parts = day.str.replace(_MONTH, " $1 ").str.replace_all(r"[\s,./年月日-]+", " ").str.strip_chars()

    def spelt(pattern: str, layout: str) -> pl.Series:
        return parts.set(~parts.str.contains(f"^{pattern}$"), None).str.to_date(layout, strict=False)

    serial = day.str.extract(r"^([3-7][0-9]{4})(?:\.\d+)?$").cast(pl.Int32)
    certain = pl.select(
        pl.coalesce(
            spelt(r"\d{4} \d\d? \d\d?", "%Y %m %d"),
            spelt(r"(?:19|20)\d{6}", "%Y%m%d"),
            spelt(r"\d{4} [a-z]{3} \d\d?", "%Y %b %d"),
            spelt(r"\d\d? [a-z]{3} \d{4}", "%d %b %Y"),
            spelt(r"\d\d? [a-z]{3} \d\d", "%d %b %y"),
            spelt(r"[a-z]{3} \d\d? \d{4}", "%b %d %Y"),
            (serial + _EXCEL_EPOCH).cast(pl.Date),
        )
    ).to_series()
    cells.refuse(day.str.contains(r"^\d\d-\d\d-\d\d$"), "could start or end with the year. Write it like 2026-03-15.")
    long, short = r"\d\d? \d\d? \d{4}", r"\d\d? \d\d? \d\d"
    day_first = spelt(long, "%d %m %Y").fill_null(spelt(short, "%d %m %y"))
    month_first = spelt(long, "%m %d %Y").fill_null(spelt(short, "%m %d %y"))
    month_first = month_first.set(day.str.contains(".", literal=True), None)  # where dots are used, the day is first
    dates = certain.fill_null(
        _decide(cells, day_first, month_first, "could have the day or the month first. Write it like 2026-03-15.")
    )
    cells.refuse(text.is_not_null() & dates.is_null(), "is not a date. Write it like 2026-03-15.")
    return dates.head(len(cells.values))


def _with_peers(cells: Cells) -> pl.Series:
    """The cells, and after them those of their peers as further evidence."""
    return pl.concat([as_text(cells), *(peer.str.strip_chars() for peer in cells.peers if peer.dtype == pl.String)])


def _decide(cells: Cells, one: pl.Series, other: pl.Series, ambiguity: str) -> pl.Series:
    """Of two readings of a column, the one that its unambiguous cells bear out."""
    needs_one = (one.is_not_null() & other.is_null()).any()
    needs_other = (other.is_not_null() & one.is_null()).any()
    if needs_one == needs_other:
        cells.refuse(one != other, ambiguity)
    return one.fill_null(other) if needs_one else other.fill_null(one)


def as_flag(cells: Cells) -> pl.Series:
    text = _filled(as_text(cells))
    cells.refuse(~text.is_in(_YES + _NO), "is neither yes nor no. Write true or false, or 1 or 0.")
    return text.is_in(_YES)


def as_list(cells: Cells, separators: str = ",;|\n") -> pl.Series:
    if isinstance(cells.values.dtype, pl.List | pl.Array) and not cells.values.dtype.inner.is_nested():
        items = cells.values.cast(pl.List(pl.String))
    else:
        text = as_text(cells)
        # `["a", "b"]` is how JSON, Python and so pandas write a list into one cell.
        printed = text.str.contains(r"""(?s)^\[\s*(?:["'].*["'])?\s*\]$""")
        unwrapped = text.str.replace_all(r"""^\[\s*["']?|["']?\s*\]$|["']\s*,?\s*["']""", "\n")
        items = unwrapped.zip_with(printed, text).str.extract_all(f"[^{separators}]+")
    item = pl.element().str.strip_chars()
    return items.list.eval(item.filter(item != "")).fill_null([])


def as_names(cells: Cells) -> pl.Series:
    return as_list(cells, ";|\n")


def _filled(text: pl.Series) -> pl.Series:
    """In lower case, and null where a cell only says that it has no value."""
    text = text.str.normalize("NFKC").str.to_lowercase()
    return text.set(text.is_in(_NOTHING + _NO_LIMIT), None)


READERS: dict[str, Callable[[Cells], pl.Series]] = {
    "text": as_text,
    "hint": as_hint,
    "number": as_number,
    "count": as_count,
    "date": as_date,
    "flag": as_flag,
    "list": as_list,
    "names": as_names,
}
