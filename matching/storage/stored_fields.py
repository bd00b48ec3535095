"""How a saved dataclass may change. Its field names are its format, so a field that an archive lacks is refused."""

from dataclasses import MISSING, field
from typing import Any

STORED_NAME, EARLIER_VALUE = "stored_name", "earlier_value"


def added(default: Any, earlier: Any = MISSING) -> Any:
    """A field that older archives lack. They are read as holding `earlier`, or else the default."""
    return field(default=default, metadata={EARLIER_VALUE: default if earlier is MISSING else earlier})


def stored_as(name: str, default: Any = MISSING) -> Any:
    """A field that archives know by another name."""
    return field(default=default, metadata={STORED_NAME: name})
