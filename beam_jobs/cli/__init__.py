"""The `admatch` command. Nothing slow is imported until a command runs, so `--help` answers at once."""

import logging
import os
import sys
from collections.abc import Callable, Sequence

from cyclopts import App, Group, Parameter

from beam_jobs.cli import bandit, content, ctr, fetch, logs, run
from beam_jobs.cli.binding import bind
from beam_jobs.cli.command_line import read_command_line, stop_before_converting
from beam_jobs.cli.finished_run import explain, export, forecast, update
from beam_jobs.cli.values import PlainHelp
from beam_jobs.console import INTERRUPTED
from matching.errors import InputError


def _version() -> str:
    from importlib.metadata import version

    return version("admatch")


app = App(
    version=_version,
    name="admatch",
    help="Put ads on the pages where they belong. Start with docs/tutorial.md, or with `admatch run --help`.",
    default_parameter=Parameter(consume_multiple=1, negative=()),
    config=stop_before_converting,
    help_formatter=PlainHelp(),
)
_EVERYDAY, _PARTS, _CLICKS = map(Group.create_ordered, ("Everyday commands", "Parts of a run", "Learning from clicks"))
_COMMANDS: dict[Group, list[Callable[..., None]]] = {
    _EVERYDAY: [fetch.fetch, run.run, explain, export, update, forecast],
    _PARTS: [logs.parse, logs.sessions, run.segments, content.classify, content.match],
}
for group, functions in _COMMANDS.items():
    for place, function in enumerate(functions):
        app.command(function, group=group, sort_key=place)
for commands in (ctr.ctr, bandit.bandit):
    commands.group = _CLICKS
    app.command(commands)
app["--help"].group = app["--version"].group = Group.create_ordered("Help")


def main(arguments: Sequence[str] | None = None) -> int:
    """Exit 0 is success, 2 is bad input or usage, and 1 is anything else."""
    # Beam logs warnings on import, and a traceback for each error that it goes on to raise.
    logging.basicConfig(level=logging.CRITICAL)
    try:
        if asked := read_command_line(app, sys.argv[1:] if arguments is None else arguments):
            bind(app, asked)()
        sys.stdout.flush()
    except BrokenPipeError:  # as when piped into `head`; Python would try to flush again on exit
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except InputError as error:
        return _fail(str(error), 2)
    except OSError as error:
        return _fail(str(error), 1)
    except MemoryError:
        return _fail("out of memory. Close other programs, or give this one less input.", 1)
    except KeyboardInterrupt:
        return _fail(INTERRUPTED, 1)
    return 0


def _fail(message: str, code: int) -> int:
    sys.stderr.write(f"admatch: {message}\n")
    return code
