"""Predictions for a table file of any length, a batch at a time."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import polars as pl

from matching.ctr.model import CtrModel
from matching.ctr.sampling import Table, read_tables
from matching.errors import InputError
from matching.sources.fields import PAGE_URL
from matching.storage.files import FileSystem
from matching.storage.overwriting import check_not_an_input
from matching.tables.cells import as_text
from matching.tables.writer import write_table

_KEYS = (("page", "url", *PAGE_URL), ("ad_id",))


def write_predictions(
    files: FileSystem, model: CtrModel, path: str, out: str, columns: Sequence[str] = ()
) -> list[tuple[str, str]]:
    """Writes `row`, `columns` and `pctr` in the input's order, and gives the lines of a summary.

    Other columns may name visitors, so by default only those that `admatch run --ctr` joins on are copied.
    """
    check_not_an_input(files, out, [path])
    if clashing := {"row", "pctr"} & set(columns):
        raise InputError(f"--columns {min(clashing)}: the output has its own column of that name. Leave it out.")
    totals = _Totals()
    write_table(files, out, _predicted(files, model, path, columns, totals))
    return [*totals.lines(), ("Saved", out)]


@dataclass
class _Totals:
    rows: int = 0
    clicks: float = 0.0
    unseen: Counter[str] = field(default_factory=Counter)

    def lines(self) -> Iterator[tuple[str, str]]:
        yield "Rows", f"{self.rows:,}, with a mean pCTR of {self.clicks / self.rows:.2%}"
        shares = {name: count / self.rows for name, count in self.unseen.most_common(8)}
        if strange := [f"{name} {share:.0%}" for name, share in shares.items() if share > 0.5]:
            yield "Note", f"Values that training saw once or never: {', '.join(strange)}. Are they spelt alike?"


def _predicted(
    files: FileSystem, model: CtrModel, path: str, columns: Sequence[str], totals: _Totals
) -> Iterator[pl.DataFrame]:
    for place, table in enumerate(read_tables(files, path, model.columns)):
        if place == 0 and not columns:
            columns = _keys_of(table)
        table.require(columns, "the output copies")
        encoded = model.encode(table)
        pctr = model.predict_encoded(encoded)
        totals.rows += len(pctr)
        totals.clicks += pctr.sum()
        totals.unseen.update(encoded.unseen())
        copied = {name: as_text(table.cells(name)) for name in columns}
        yield pl.DataFrame({"row": table.row_numbers.cast(pl.Int64), **copied, "pctr": pctr})
    if not totals.rows:
        raise InputError(f"{path}: there are no rows below the header, so nothing was written. Check the file.")


def _keys_of(table: Table) -> list[str]:
    """The page and the ad, by whichever of their names the table has."""
    found = (next(filter(table.find, names), None) for names in _KEYS)
    return [name for name in found if name]
