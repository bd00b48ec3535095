"""What kind of value each option takes: how its text is read, and how the help names it."""

import math
import re
from collections.abc import Sequence
from datetime import date, timedelta
from typing import TYPE_CHECKING, Any, get_args, get_origin

from attrs import evolve
from cyclopts import Argument, CycloptsError, Token

from matching.errors import InputError

if TYPE_CHECKING:
    from cyclopts.help import HelpEntry, HelpPanel
    from rich.console import Console, ConsoleOptions

_TEXTS = {
    "PATH": ("logs", "pages", "out"),
    "FILE": (
        *("ads", "ctr", "clicks", "blocklist", "overrides", "taxonomy", "labels", "links", "key-file"),
        *("requests", "feedback", "browsing", "config"),
    ),
    "DIR": ("previous", "ctr-model", "state", "bandit-state", "run"),
    "PATTERN": ("include", "exclude", "impression-url", "click-url"),
    "HOST": ("site",),
    "ZONE": ("timezone",),
    "FORMAT": ("log-format",),
    "FIELD": ("forwarded-for",),
    "YYYY-MM": ("month",),
    "RULES": ("heuristics",),
    "MODEL": ("embedding",),
    "ID": ("fallback-ad", "ad"),
    "PAGE": ("page",),
    "COLUMN": ("label", "ignore", "categorical", "time", "columns"),
    "KEY=VALUE": ("job-labels",),
}
_TEXT_PLACEHOLDERS = {f"--{name}": placeholder for placeholder, names in _TEXTS.items() for name in names}
_PLACEHOLDERS = {"INT": "N", "FLOAT": "NUMBER", "TIMEDELTA": "DURATION"}
_WANTED = {
    int: "a whole number",
    float: "a number with a decimal point, such as 0.25",
    date: "a day as YYYY-MM-DD",
    timedelta: "a duration with its unit, such as 90s, 30m or 1h30m",
    bool: "true or false",
}
_UNIT = r"s(?:ec(?:ond)?s?)?|m(?:in(?:ute)?s?)?|h(?:(?:ou)?rs?)?|d(?:ays?)?|w(?:eeks?)?"


def placeholder(option: str, type_name: str) -> str:
    """`DURATION` for Cyclopts' `TIMEDELTA`, `FILE` for the `STR` of `--ads`."""
    return _TEXT_PLACEHOLDERS.get(option, "NAME") if type_name == "STR" else _PLACEHOLDERS.get(type_name, type_name)


def takes_path(option: str) -> bool:
    return _TEXT_PLACEHOLDERS.get(option) in ("PATH", "FILE", "DIR")


def value_of(option: Argument, texts: Sequence[str]) -> Any:
    kind, choices = _kind(option.hint), option.get_choices()
    if choices:
        spellings = {choice.lower(): choice for choice in choices}
        words = (word.strip() for text in texts for word in text.split(","))
        texts = [spellings.get(word.lower(), word) for word in words]
    if len(texts) > 1 and not (option.is_var_positional() or option.token_count()[1]):
        raise InputError(f"{option.name} takes one value, and has {len(texts)}: {', '.join(texts)}. Keep one.")
    try:
        option.tokens.clear()
        for text in texts:
            option.append(Token(keyword=option.name, value=_unambiguous(text, kind), source="cli"))
        return option.convert_and_validate()
    except (CycloptsError, ValueError, OverflowError):
        wanted = f"one of {', '.join(choices)}" if choices else _WANTED.get(kind, "another value; see --help")
        wrong = [text for text in texts if text not in (choices or ())]
        raise InputError(f"{option.name} {' '.join(wrong) or repr('')}: give {wanted}.") from None


def _kind(hint: Any) -> Any:
    """`int` for `int | None` and for `tuple[int, ...]`."""
    return _kind(get_args(hint)[0]) if get_origin(hint) else hint


def _unambiguous(text: str, kind: Any) -> str:
    """Left to itself, Cyclopts rounds 2.5 to a whole number, and takes 30M for months."""
    if kind is int:
        return str(int(text))
    if kind is float and not math.isfinite(float(text)):
        raise ValueError(text)
    if kind is timedelta:
        return re.sub(rf"\s*({_UNIT})(?![a-z])\s*", lambda unit: unit[1][0], text.lower())
    return text


class PlainHelp:
    """A help formatter. It imports Cyclopts' own only when help is asked for."""

    def __call__(self, console: "Console", options: "ConsoleOptions", panel: "HelpPanel") -> None:
        from cyclopts.help import DefaultFormatter

        DefaultFormatter()(console, options, evolve(panel, entries=list(map(_tidied, panel.entries))))

    def render_usage(self, console: "Console", options: "ConsoleOptions", usage: Any) -> None:
        line = re.sub(r"(--[\w-]+) ([A-Z]+)", lambda found: f"{found[1]} {placeholder(*found.groups())}", str(usage))
        console.print(f"Usage: {line}", style="bold", markup=False, highlight=False)


def _tidied(entry: "HelpEntry") -> "HelpEntry":
    metavar = entry.metavar and re.sub(
        "[A-Z]+", lambda word: placeholder("".join(entry.names[:1]), word[0]), entry.metavar
    )
    return evolve(entry, metavar=metavar, default=None if entry.default in ("()", "False") else entry.default)
