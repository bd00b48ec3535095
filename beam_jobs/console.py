"""The `admatch` command as a process of its own. It imports nothing more until Ctrl-C can be caught."""

import gc
import signal
import sys

INTERRUPTED = "interrupted. No output was left half written."


def console() -> int:
    # Beam's imports make a great many objects and no garbage. Searching them costs a tenth of a short run.
    gc.set_threshold(1_000_000)
    for request_to_stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(request_to_stop, _stop)
    try:
        from beam_jobs.cli import main

        return main()
    except KeyboardInterrupt:
        sys.exit(f"admatch: {INTERRUPTED}")
    finally:
        gc.freeze()


def _stop(request: int, _frame: object) -> None:
    """The first request lets the steps at work end, and clears up. A second one kills, which harms no output."""
    signal.signal(request, signal.SIG_DFL)
    raise KeyboardInterrupt
