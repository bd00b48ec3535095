"""Settings for rebuilding sessions."""

from dataclasses import dataclass
from datetime import timedelta

from matching.errors import InputError


@dataclass(frozen=True)
class SessionSettings:
    heuristics: str | None = None
    """What ends a visit: its length (h1), a pause (h2), or a page not reached from it (h3); by default h2,h3."""
    gap: timedelta = timedelta(minutes=30)
    """For h2: the longest pause within a visit."""
    max_duration: timedelta = timedelta(minutes=30)
    """For h1: the longest visit."""
    links: str | None = None
    """For h3, if the log has no referrers: a table of the site's links, with source and target."""
    key_file: str | None = None
    """A file with a secret, to give each user the same id in every run; by default ids are new each time."""

    def __post_init__(self) -> None:
        if not self.rules or self.rules - {"h1", "h2", "h3"}:
            raise InputError(f"--heuristics {self.heuristics}: give one or more of h1, h2 and h3, as h2,h3.")
        if min(self.gap, self.max_duration) <= timedelta(0):
            raise InputError("--gap and --max-duration must be longer than zero, such as 30m.")

    @property
    def rules(self) -> frozenset[str]:
        named = "h2,h3" if self.heuristics is None else self.heuristics
        return frozenset(named.lower().replace(",", " ").split())
