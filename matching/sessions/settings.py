"""Settings for rebuilding sessions."""

from dataclasses import dataclass
from datetime import timedelta

from matching.errors import InputError


@dataclass(frozen=True)
class SessionSettings:
    heuristics: str | None = None
    """Any of h1 (duration), h2 (gap), h3 (navigation), as h1,h2; by default h2, and h3 given referrers or links."""
    gap: timedelta = timedelta(minutes=30)
    """h2: the longest pause within a session."""
    max_duration: timedelta = timedelta(minutes=30)
    """h1: the longest session."""
    links: str | None = None
    """h3: a table of the site's links (source, target), for a log with no referrers."""
    key_file: str | None = None
    """A file with the secret from which user ids are made, so that they last; by default a new one for each run."""

    def __post_init__(self) -> None:
        if not self.rules or self.rules - {"h1", "h2", "h3"}:
            raise InputError(f"--heuristics {self.heuristics}: give one or more of h1, h2 and h3, as h2,h3.")
        if min(self.gap, self.max_duration) <= timedelta(0):
            raise InputError("--gap and --max-duration must be longer than zero, such as 30m.")

    @property
    def rules(self) -> frozenset[str]:
        named = "h2,h3" if self.heuristics is None else self.heuristics
        return frozenset(named.lower().replace(",", " ").split())
