"""The ways in which a Google Ad Manager report looks whole and adds up wrong."""

import re

import polars as pl

from matching.errors import InputError
from matching.storage.files import FileSystem
from matching.tables.columns import plain_name

# Google lists these dimensions in "Avoid double-counting report totals", support.google.com/admanager/answer/7642799
_KEY_VALUES = re.compile(r"(?:dimension)?(?:keyvalues?|customcriteria|(?:custom)?targeting(?:value)?)(?:name|(id))?")
_GROUPS = re.compile(r"(?:dimension)?(?:placement|yieldgroup)(?:name|id)?(?:all)?")
_AD_MANAGERS_METRIC = re.compile(r"(?:column)?(?:adserver|total)")
_TELLS_IMPRESSIONS_APART = re.compile(r"(?:dimension)?(?:date|day|hour|adunit.*)")
_HAS_ONE_VALUE = r"(?i)^(?:pos|position|slot|browser|operating system|device(?: category)?|country)\s*$"
_PROPERTIES = (b"publisher network", b"date range")


class Overlaps:
    """Refuses a report that lists one ad and page under two values that a single impression can have both of."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._seen: list[pl.DataFrame] = []
        self.is_possible = False
        """Whether the report has a dimension that can overlap."""

    def add(self, batch: pl.DataFrame, pairs: pl.DataFrame, impressions_column: str) -> None:
        """`pairs` are the ad and page of each of the batch's rows."""
        apart = [column for column in batch if _TELLS_IMPRESSIONS_APART.fullmatch(plain_name(column.name))]
        for name, values in _overlapping(batch, impressions_column).items():
            self.is_possible = True
            where = pl.DataFrame([*pairs, *(column.alias(f"by {column.name}") for column in apart)]).hash_rows()
            rows = pl.DataFrame({"where": where, "value": values}).with_columns(column=pl.lit(name))
            self._seen.append(rows.drop_nulls().unique())

    def check(self) -> None:
        if not self._seen:
            return
        rows = pl.concat(self._seen).unique()
        twice = rows.filter(pl.len().over("column", "where") > 1).sort("column", "value")
        if twice.height:
            column, where = twice["column", "where"].row(0)
            first, second = twice.filter(column=column, where=where)["value"][:2]
            raise InputError(
                f"{self._path}: the report is broken down by {column.strip()!r}, and an impression that has both "
                f"{first[:80]!r} and {second[:80]!r} counts once for each. Run the report without that dimension. "
                "If no impression can have two of its values, delete the column."
            )


def _overlapping(batch: pl.DataFrame, impressions_column: str) -> dict[str, pl.Series]:
    """By column, what each row is for. Rows that cannot share an impression are alike in it, or null."""
    found, ids = {}, {}
    # Elsewhere a placement is a slot on the page, and no group of ad units.
    has_groups = _AD_MANAGERS_METRIC.match(plain_name(impressions_column))
    for column in (column for column in batch if not column.dtype.is_nested()):
        if named := _KEY_VALUES.fullmatch(plain_name(column.name)):
            text = column.cast(pl.String).str.strip_chars()
            if named[1]:
                ids[column.name] = text
                continue
            key = text.str.extract(r"^([^=~]+)[=~][^=~]*$")  # a row that lists all of its key-values repeats nothing
            found[column.name] = key.zip_with(key.str.contains(_HAS_ONE_VALUE).fill_null(True), text)
        elif has_groups and _GROUPS.fullmatch(plain_name(column.name)):
            text = column.cast(pl.String).str.strip_chars()
            found[column.name] = text.set(text.str.contains(r"(?i)^\W*(?:not applicable|n/a)?\W*$"), None)
    return found or ids


def slot_in_key_values(batch: pl.DataFrame) -> list[pl.Series]:
    """For each column of key-values, the `top` of `pos=top`."""
    texts = (column for column in batch if column.dtype == pl.String and _KEY_VALUES.fullmatch(plain_name(column.name)))
    return [text.str.extract(r"(?i)(?:^|[;,])\s*(?:pos|position|slot)\s*=\s*([^;,]*[^;,\s])") for text in texts]


def check_not_cut_short(files: FileSystem, path: str, ends_in_total: bool) -> None:
    """A download that starts with the report's properties ends in a total, unless its rows can overlap.

    Nothing else tells that a text file was cut at the end of a line. Archives and workbooks notice by themselves.
    """
    if ends_in_total:
        return
    with files.open(path) as stored:
        start = stored.read(4096).replace(b"\0", b"").lower()  # the zeros of UTF-16
    if all(re.search(rb"(?m)^\W*" + name + rb"\W*[,;\t]", start) for name in _PROPERTIES):
        raise InputError(
            f"{path}: this Ad Manager report has no Total row at its end, so it seems to be cut short. Download it "
            "again. If it is whole, delete the lines above its header."
        )
