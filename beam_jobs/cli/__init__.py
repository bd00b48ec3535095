"""The `admatch` command. Nothing slow is imported until a command runs, so `--help` answers at once."""

import gc
import logging
import sys
from collections.abc import Sequence

from cyclopts import App, CycloptsError, Parameter

from beam_jobs.cli import content, logs, run, segments
from matching.errors import InputError

app = App(
    name="admatch",
    help="From web server logs, pages and ads to a table of which ads belong on which page, and why.",
    default_parameter=Parameter(consume_multiple=True, negative=()),
)
for command in (run.run, logs.parse, logs.sessions, segments.segments, content.classify, content.match):
    app.command(command)


def console() -> int:
    """`main` as a process of its own."""
    # Beam's imports make a great many objects and no garbage. Searching them costs a tenth of a short run.
    gc.set_threshold(200_000)
    try:
        return main()
    finally:
        gc.freeze()


def main(arguments: Sequence[str] | None = None) -> int:
    """Exit 0 is success, 2 is bad input or usage, and 1 is anything else."""
    # Beam logs warnings on import, and a traceback for each error that it goes on to raise.
    logging.basicConfig(level=logging.CRITICAL)
    try:
        command, bound, unknown, passed_through = app.parse_known_args(arguments)
        if "beam_arguments" in passed_through:
            bound.arguments["beam_arguments"] = unknown
        elif unknown:
            raise InputError(f"{unknown[0]} is not a command or an option here. See --help.")
        command(*bound.args, **bound.kwargs)
    except CycloptsError as error:
        error.verbose = False
        return _fail(str(error), 2)
    except InputError as error:
        return _fail(str(error), 2)
    except OSError as error:
        return _fail(str(error), 1)
    except KeyboardInterrupt:
        return _fail("interrupted. The earlier output is as it was.", 1)
    return 0


def _fail(message: str, code: int) -> int:
    sys.stderr.write(f"admatch: {message}\n")
    return code
