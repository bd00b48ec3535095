"""What a step reports about its work. Counts travel as data, because runners' metrics are not dependable."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Self


@dataclass
class Counts:
    """Each field ends in `run.json`, and merges the same in any order."""

    totals: Counter[str] = field(default_factory=Counter)
    """`counts` in `run.json`, added up. A dotted name such as `dropped.asset` nests in `run.json`."""
    tables: Counter[str] = field(default_factory=Counter)
    """Rows written to each table."""
    parts: Counter[str] = field(default_factory=Counter)
    """Files written for each table, so that a lost one is noticed."""
    notes: set[str] = field(default_factory=set)
    """Sentences that the user should read."""
    findings: dict[str, Any] = field(default_factory=dict)
    """JSON values that one step alone gives, such as the site."""

    @classmethod
    def merge(cls, step_counts: Iterable[Self]) -> Self:
        total = cls()
        for counts in step_counts:
            total.totals.update(counts.totals)
            total.tables.update(counts.tables)
            total.parts.update(counts.parts)
            total.notes.update(counts.notes)
            total.findings.update(counts.findings)
        return total

    @classmethod
    def from_json(cls, manifest: dict[str, Any]) -> Self:
        totals: Counter[str] = Counter()
        for name, count in manifest["counts"].items():
            totals.update(
                {f"{name}.{member}": count[member] for member in count} if isinstance(count, dict) else {name: count}
            )
        tables, parts = Counter(manifest["tables"]), Counter(manifest["parts"])
        return cls(totals, tables, parts, set(manifest["notes"]), dict(manifest["findings"]))

    def as_json(self) -> dict[str, Any]:
        counts: dict[str, Any] = {}
        for name, count in sorted(self.totals.items()):
            group, dot, member = name.partition(".")
            (counts.setdefault(group, {}) if dot else counts)[member or name] = int(count)
        return {
            "counts": counts,
            "tables": dict(sorted(self.tables.items())),
            "parts": dict(sorted(self.parts.items())),
            "notes": sorted(self.notes),
            "findings": self.findings,
        }
