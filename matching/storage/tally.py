"""What a step reports about its work. Tallies travel as data, because runners' metrics are not dependable."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Self


@dataclass
class Tally:
    """Each field ends in `run.json` under its own name, and merges the same in any order."""

    counts: Counter[str] = field(default_factory=Counter)
    """Added up. A dotted name such as `dropped.asset` nests in `run.json`."""
    tables: Counter[str] = field(default_factory=Counter)
    """Rows written to each table."""
    parts: Counter[str] = field(default_factory=Counter)
    """Files written for each table, so that a lost one is noticed."""
    notes: set[str] = field(default_factory=set)
    """Sentences that the user should read."""
    findings: dict[str, Any] = field(default_factory=dict)
    """JSON values that one step alone gives, such as the site."""

    @classmethod
    def merge(cls, tallies: Iterable[Self]) -> Self:
        total = cls()
        for tally in tallies:
            total.counts.update(tally.counts)
            total.tables.update(tally.tables)
            total.parts.update(tally.parts)
            total.notes.update(tally.notes)
            total.findings.update(tally.findings)
        return total

    def as_json(self) -> dict[str, Any]:
        counts: dict[str, Any] = {}
        for name, count in sorted(self.counts.items()):
            group, dot, member = name.partition(".")
            (counts.setdefault(group, {}) if dot else counts)[member or name] = int(count)
        return {
            "counts": counts,
            "tables": dict(sorted(self.tables.items())),
            "parts": dict(sorted(self.parts.items())),
            "notes": sorted(self.notes),
            "findings": self.findings,
        }
