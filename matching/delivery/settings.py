"""What a forecast is asked."""

import datetime
from dataclasses import dataclass

from matching.errors import InputError

LONGEST_FORECAST = 731  # days


@dataclass(frozen=True, kw_only=True)
class ForecastSettings:
    start: datetime.date
    """The first day, as YYYY-MM-DD."""
    end: datetime.date
    """The last day."""
    target_pages: tuple[str, ...] = ()
    """Addresses, or patterns such as '/sport/*'. With no target at all, the whole site."""
    target_categories: tuple[str, ...] = ()
    """Categories, each with all those below it."""
    target_keywords: tuple[str, ...] = ()
    """Words or phrases, of which a page must have one."""

    def __post_init__(self) -> None:
        if self.end < self.start:
            raise InputError(f"--end {self.end} is before --start {self.start}. Correct one of the dates.")
        if (self.end - self.start).days >= LONGEST_FORECAST:
            raise InputError(f"--end {self.end}: a forecast covers two years at most. Give an earlier day.")
