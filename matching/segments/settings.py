"""Settings for finding segments, and the limits that protect the people in them."""

from dataclasses import dataclass

from matching.errors import InputError

MIN_SEGMENT_USERS = 50
MIN_PAIR_USERS = 5
"""What fewer of a segment's users read is not published."""
MAX_SEGMENTS = 100


@dataclass(frozen=True)
class SegmentSettings:
    segments: int | None = None
    """How many segments to find; by default the number is chosen from the data. Each has at least 50 users."""
    previous: str | None = None
    """The run folder whose segment ids carry on; by default the last run in --out."""
    use_sensitive_pages: bool = False
    """Let pages on health conditions, religion, politics, debt and the like shape segments and interests."""

    def __post_init__(self) -> None:
        if self.segments is not None and not 1 <= self.segments <= MAX_SEGMENTS:
            raise InputError(f"--segments {self.segments}: give a number from 1 to {MAX_SEGMENTS}, or leave it out.")
