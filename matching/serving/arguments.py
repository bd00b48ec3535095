"""What a Python caller passes, in the types that the rest relies on."""

from collections.abc import Iterable
from datetime import date
from typing import Any

from matching.errors import InputError


def as_day(name: str, value: Any) -> date:
    """From a date, a moment, or either as ISO text."""
    try:
        return date.fromisoformat(str(value)[:10])
    except ValueError:
        raise InputError(f"{name}={value!r}: give a date, or write it as YYYY-MM-DD.") from None


def as_texts(name: str, values: Any) -> tuple[str, ...]:
    """One text is a list of one, and None an empty one."""
    if values is None:
        return ()
    texts = tuple(values) if isinstance(values, Iterable) and not isinstance(values, str) else (values,)
    for text in texts:
        if not isinstance(text, str):
            raise InputError(f"{name} holds {text!r}: give each as text, or leave it out.")
    return texts
