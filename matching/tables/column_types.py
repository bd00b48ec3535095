"""What a column that no reader expects holds: names or amounts. CTR models and the bandit both ask here."""

import re
import unicodedata
from dataclasses import replace
from typing import NamedTuple

import polars as pl

from matching.errors import InputError
from matching.tables.cells import Cells, as_number, as_text

_MAX_STRAYS = 5
_NAMES_A_THING = re.compile(
    r"(?:\b(?:id|uid|uuid|guid|key|code|zip|(?:zip|post|postal)code|segment|category|advertiser)"
    r"|^(?:user|ad|page|item|site|segment|campaign)(?:id)?)$"
)
_WORDY = r"(?i)^\D*$|\d[a-df-z]|[a-df-z]\d"
_DIGITS_OF_AN_ID = r"^(?:0\d+|\d{16,})$"


class Amounts(NamedTuple):
    """How a column spells its numbers."""

    strays: tuple[str, ...] = ()
    """The few words that stand among them, such as `?`."""
    decimal_point: bool = True
    """The column shows that 1.234 is a little over one."""


def words_of(name: str) -> str:
    """`eventTime` and `event_time` are both `event time`, and `IPAddress` is `ip address`."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})", " ", unicodedata.normalize("NFKC", name))
    return re.sub(r"[\W_]+", " ", spaced).lower().strip()


def amounts_in(cells: Cells) -> Amounts | None:
    """None for a column of names: words, digits with leading zeros, or whatever stands under `zip` or `ad_key`."""
    if _NAMES_A_THING.search(words_of(cells.values.name)):
        return None
    if cells.values.dtype.is_numeric():
        return Amounts()
    text = as_text(replace(cells, values=cells.values.unique())).drop_nulls()
    if (
        not text.str.contains(r"\d").any()
        or text.str.contains(_WORDY).sum() > max(len(text) / 2, 2)
        or text.str.contains(_DIGITS_OF_AN_ID).any()
    ):
        return None
    plain = text.cast(pl.Float64, strict=False)
    try:
        numbers = as_number(Cells(text, cells.rows, cells.source))
    except InputError:
        strays = text.filter(~plain.is_finite().fill_null(False)).sort()
        are_few = len(strays) <= _MAX_STRAYS and len(text) > 4 * len(strays)
        return Amounts(tuple(strays), decimal_point=len(strays) > 0) if are_few else None
    scale = 100 if "%" in cells.values.name else 1
    return Amounts(decimal_point=bool((numbers == plain / scale).all() and plain.count()))
