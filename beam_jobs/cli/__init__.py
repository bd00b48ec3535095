"""The `admatch` command. Nothing slow is imported until a command runs, so `--help` answers at once."""

import logging
import os
import sys
from collections.abc import Sequence

from cyclopts import App, Parameter

from beam_jobs.cli import bandit, content, ctr, explain, export, logs, run, segments
from beam_jobs.cli.binding import bind
from beam_jobs.cli.command_line import Command, unknown_command
from beam_jobs.cli.help import PlainHelp
from beam_jobs.console import INTERRUPTED
from matching.errors import InputError


def _version() -> str:
    from importlib.metadata import version

    return version("admatch")


app = App(
    version=_version,
    name="admatch",
    help="From web server logs, pages and ads to a table of which ads belong on which page, and why.",
    default_parameter=Parameter(consume_multiple=True, negative=()),
    help_formatter=PlainHelp(),
)
for command in (run.run, logs.parse, logs.sessions, segments.segments, content.classify, content.match, export.export):
    app.command(command)
app.command(explain.explain)
app.command(bandit.bandit)
app.command(ctr.ctr)


def main(arguments: Sequence[str] | None = None) -> int:
    """Exit 0 is success, 2 is bad input or usage, and 1 is anything else."""
    # Beam logs warnings on import, and a traceback for each error that it goes on to raise.
    logging.basicConfig(level=logging.CRITICAL)
    try:
        _dispatch(sys.argv[1:] if arguments is None else arguments)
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


def _dispatch(words: Sequence[str]) -> None:
    names, (*_, chosen), rest = app.parse_commands([word for word in words if word not in app.help_flags])
    if "--version" in words:
        app.version_print()
    elif rest and chosen.default_command is None:
        raise unknown_command(rest[0], chosen)
    elif chosen.default_command is None or set(words) & set(app.help_flags):
        app.help_print(names)
    else:
        bind(Command(" ".join(names), chosen), rest, _pipelines)()


def _pipelines() -> dict[str, Command]:
    commands = (Command(name, app[name]) for name in app if app[name].default_command and not name.startswith("-"))
    return {command.name: command for command in commands if command.is_pipeline}


def _fail(message: str, code: int) -> int:
    sys.stderr.write(f"admatch: {message}\n")
    return code
