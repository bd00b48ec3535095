"""Settings of `admatch fetch`."""

from dataclasses import dataclass

from matching.errors import InputError


@dataclass(frozen=True)
class FetchSettings:
    rate: float = 5
    """The most requests a second. A Crawl-delay in robots.txt, or a busy server, lowers it."""
    max_pages: int = 10_000
    """The most pages that one call asks for. The next call goes on where it stopped."""
    max_minutes: float = 60
    """How long one call may take."""

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if not value > 0:
                raise InputError(f"--{name.replace('_', '-')} {value}: give a number above 0.")
