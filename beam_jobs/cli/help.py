"""Cyclopts' help, in the user's words instead of Python's."""

import re
from typing import TYPE_CHECKING, Any

from attrs import evolve

from beam_jobs.cli.values import placeholder

if TYPE_CHECKING:
    from cyclopts.help import HelpEntry, HelpPanel
    from rich.console import Console, ConsoleOptions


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
