"""Counts and shares in words, for the summary and the report."""


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "s")


def share(part: float, whole: float) -> str:
    """0% means none and 100% means all."""
    rounded = f"{part / (whole or 1):.0%}"
    if 0 < part < whole:
        return {"0%": "<1%", "100%": ">99%"}.get(rounded, rounded)
    return rounded
