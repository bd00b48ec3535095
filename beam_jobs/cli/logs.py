"""Commands that read logs alone."""


def parse() -> None:
    """Turn log lines into a table of requests."""


def sessions() -> None:
    """Rebuild people's sessions from logs."""
