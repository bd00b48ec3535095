"""A trained CTR model: what it says of its training, and its predictions for a frame or a file of any length."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import polars as pl
from scipy.special import expit

from matching.ctr.features import Field, Rows, SlotMix, encode
from matching.ctr.models.scorers import Scorer
from matching.ctr.sampling import Table, as_table, read_tables
from matching.errors import InputError
from matching.sources.fields import PAGE_URL
from matching.storage.files import FileSystem
from matching.storage.overwriting import check_not_an_input
from matching.storage.stored_fields import added
from matching.tables.cells import as_text
from matching.tables.personal_data import without_personal_pages
from matching.tables.reader import without_total
from matching.tables.writer import write_table

if TYPE_CHECKING:
    import pandas as pd

_BATCH = 1 << 16
_SUREST = 16.0  # log-odds; no click is ever called certain or impossible
_KEYS = (("page", "url", *PAGE_URL), ("ad_id", "creative id", "line item id"))


class Member(NamedTuple):
    name: str
    weight: float
    scorer: Scorer


@dataclass(frozen=True)
class Training:
    """What a model was trained on, and how it did on the held-out rows that also tuned it."""

    label: str
    rows: int
    clicks: int
    sampled_rows: int
    unlabelled_rows: int
    time_column: str | None
    """Where there is one, the latest rows were held out."""
    unused_columns: list[str]
    leaking_columns: list[str]
    """Each of these alone all but gives the label away."""
    held_out_rows: int
    auc: float
    log_loss: float
    constant_log_loss: float
    """Of giving every row the overall click rate."""
    seed: int
    overclicked_rows: int = added(0)
    """Rows of counts with more clicks than impressions, which were left out."""
    result_columns: tuple[str, ...] = added(())
    """Columns beside counts that follow from them, such as CTR, and were left out."""


@dataclass(frozen=True)
class CtrModel:
    """Arrays that never change, so it can be pickled to workers and used from many threads."""

    name: str
    fields: tuple[Field, ...]
    members: tuple[Member, ...]
    intercept: float
    training: Training
    slots: SlotMix | None = added(None)

    @property
    def slot_columns(self) -> tuple[str, ...]:
        return self.slots.columns if self.slots else ()

    @property
    def columns(self) -> list[str]:
        """The columns that `predict` reads, in any case and spacing. It can do without the `slot_columns`."""
        return list(dict.fromkeys(field.column for field in self.fields))

    def predict(self, frame: "pl.DataFrame | pd.DataFrame", source: str = "the table") -> np.ndarray:
        """Each row's chance of a click. Unseen values and empty cells are ordinary; `source` is for messages."""
        table = as_table(frame, source)
        return self.predict_encoded(self.encode(table), self.lacking_slots(table))

    def lacking_slots(self, table: Table) -> list[str]:
        return [name for name in self.slot_columns if not table.find(name)]

    def encode(self, table: Table) -> Rows:
        blanks = (pl.lit(None, pl.String).alias(name) for name in self.lacking_slots(table))
        table = replace(table, frame=table.frame.with_columns(blanks))
        table.require(self.columns, "the model needs")
        return encode(table, self.fields)

    def predict_encoded(self, rows: Rows, lacking_slots: Sequence[str] = ()) -> np.ndarray:
        if self.slots and lacking_slots:
            total = np.zeros(len(rows))
            for share, placed in self.slots.placed(rows, lacking_slots):
                total += share * self.predict_encoded(placed)
            return total
        logits = np.full(len(rows), self.intercept)
        for start in range(0, len(rows), _BATCH):
            for member in self.members:
                logits[start : start + _BATCH] += member.weight * member.scorer.logits(rows[start : start + _BATCH])
        return expit(logits.clip(-_SUREST, _SUREST))


def held_out_words(time_column: str | None) -> str:
    return f"the latest by {time_column}" if time_column else "drawn at random"


def training_lines(model: CtrModel) -> Iterator[tuple[str, str]]:
    facts = model.training
    sampled = f"; trained on a sample of {facts.sampled_rows:,}" if facts.sampled_rows < facts.rows else ""
    yield "Impressions", f"{facts.rows:,}, with {facts.clicks:,} clicks ({facts.clicks / facts.rows:.2%}){sampled}"
    for label, kinds in (("Names", ["category"]), ("Numbers", ["number"]), ("Times", ["hour", "weekday", "date"])):
        if columns := dict.fromkeys(field.column for field in model.fields if field.kind in kinds):
            yield label, ", ".join(columns)
    if facts.unused_columns:
        yield (
            "Unused",
            f"{', '.join(facts.unused_columns)} (constant, never repeating, personal, or not plain)",
        )
    if model.slots:
        yield "Slots", f"{', '.join(model.slot_columns)}; where that is not given, a rate is the mean over all slots"
    total = sum(member.weight for member in model.members)
    blend = ", ".join(f"{member.weight / total:.0%} {member.name}" for member in model.members)
    yield "Model", f"{model.name}: {blend}" if model.name == "auto" and blend else model.name
    by_turns = ", a fifth at a time" if facts.held_out_rows > facts.sampled_rows / 3 else ""
    yield "Held out", f"{facts.held_out_rows:,} impressions, {held_out_words(facts.time_column)}{by_turns}"
    yield "Fit", f"AUC {facts.auc:.4f}, log loss {facts.log_loss:.4f} ({facts.constant_log_loss:.4f} with no model)"
    if facts.unlabelled_rows:
        yield "Note", f"Rows left out because {facts.label} is empty: {facts.unlabelled_rows:,}."
    if facts.overclicked_rows:
        yield "Note", f"Rows left out because they have more clicks than impressions: {facts.overclicked_rows:,}."
    if facts.result_columns:
        shown = ", ".join(facts.result_columns)
        yield "Note", f"Left out, as results of the clicks: {shown}. If one is known beforehand, rename it."
    for field in model.fields:
        if field.placeholders:
            shown = ", ".join(repr(text[:40]) for text in field.placeholders)
            yield "Note", f"In {field.column}, these are read as names and not as numbers: {shown}."
    for name in facts.leaking_columns:
        yield "Note", f"{name} alone gives the label away. If it is known only after the click, --ignore it."
    if facts.log_loss > facts.constant_log_loss * 0.999:
        yield "Note", "The model is no better than the overall click rate. It needs more rows or other columns."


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


class _Totals:
    def __init__(self) -> None:
        self.rows, self.clicks = 0, 0.0
        self.unseen: Counter[str] = Counter()
        self.lacking_slots: set[str] = set()

    def lines(self) -> Iterator[tuple[str, str]]:
        yield "Rows", f"{self.rows:,}, with a mean pCTR of {self.clicks / self.rows:.2%}"
        if self.lacking_slots:
            yield (
                "Note",
                f"The table has no {', '.join(sorted(self.lacking_slots))}, so rates are means over all slots.",
            )
        shares = {name: count / self.rows for name, count in self.unseen.most_common(8)}
        if strange := [f"{name} {share:.0%}" for name, share in shares.items() if share > 0.5]:
            yield "Note", f"Values that training saw once or never: {', '.join(strange)}. Are they spelt alike?"


def _predicted(
    files: FileSystem, model: CtrModel, path: str, columns: Sequence[str], totals: _Totals
) -> Iterator[pl.DataFrame]:
    by_default = not columns
    for place, table in enumerate(read_tables(files, path, model.columns)):
        table = replace(table, frame=without_total(table.frame))
        if place == 0 and by_default:
            columns = _keys_of(table)
        table.require(columns, "the output copies")
        encoded = model.encode(table)
        totals.lacking_slots.update(lacking := model.lacking_slots(table))
        pctr = model.predict_encoded(encoded, lacking)
        totals.rows += len(pctr)
        totals.clicks += pctr.sum()
        totals.unseen.update(encoded.unseen())
        copied = {name: as_text(table.cells(name)) for name in columns}
        if by_default:
            copied = {name: without_personal_pages(values) for name, values in copied.items()}
        yield pl.DataFrame({"row": table.row_numbers.cast(pl.Int64), **copied, "pctr": pctr})
    if not totals.rows:
        raise InputError(f"{path}: there are no rows below the header, so nothing was written. Check the file.")


def _keys_of(table: Table) -> list[str]:
    """The page and the ad, by whichever of their names the table has."""
    found = (next(filter(table.find, names), None) for names in _KEYS)
    return [name for name in found if name]
