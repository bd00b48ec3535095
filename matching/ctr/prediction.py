"""Predictions for a table file of any length, a batch at a time."""

from collections import Counter
from collections.abc import Iterator, Sequence

import polars as pl

from matching.content.fields import PAGE_URL
from matching.ctr.model import CtrModel
from matching.ctr.sampling import Table, read_tables
from matching.errors import InputError
from matching.storage.cells import as_text
from matching.storage.files import FileSystem
from matching.storage.overwriting import check_not_an_input
from matching.storage.table_writer import write_table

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
    rows, clicks, unseen = 0, 0.0, Counter[str]()

    def batches() -> Iterator[pl.DataFrame]:
        nonlocal columns, rows, clicks
        for table in read_tables(files, path, model.columns):
            columns = columns if columns or rows else _keys_of(table)
            table.require(columns, "the output copies")
            encoded = model.encode(table)
            pctr = model.predict_encoded(encoded)
            rows, clicks = rows + len(pctr), clicks + pctr.sum()
            unseen.update(encoded.unseen())
            copied = {name: as_text(table.cells(name)) for name in columns}
            yield pl.DataFrame({"row": table.row_numbers.cast(pl.Int64), **copied, "pctr": pctr})

    write_table(files, out, batches())
    lines = [("Rows", f"{rows:,}, with a mean pCTR of {clicks / max(rows, 1):.2%}")]
    if strange := [f"{name} {count / rows:.0%}" for name, count in unseen.most_common(8) if count > rows / 2]:
        lines.append(("Note", f"Values that training saw once or never: {', '.join(strange)}. Are they spelt alike?"))
    return [*lines, ("Saved", out)]


def _keys_of(table: Table) -> list[str]:
    """The page and the ad, by whichever of their names the table has."""
    found = (next(filter(table.find, names), None) for names in _KEYS)
    return [name for name in found if name]
