"""The admatch library: logs to sessions and segments, text to categories and ranked ads. It never imports Beam."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from matching.errors import InputError

if TYPE_CHECKING:
    from matching.api import classify, match
    from matching.ctr.training import train_ctr
    from matching.serving.lookup import load_run

__all__ = ["InputError", "classify", "load_run", "match", "train_ctr"]
_MODULES = {"classify": "api", "load_run": "serving.lookup", "match": "api", "train_ctr": "ctr.training"}


def __dir__() -> list[str]:
    return __all__


def __getattr__(name: str) -> Any:
    """Imports on first use, so that `admatch --help` answers at once."""
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"matching.{_MODULES[name]}"), name)
