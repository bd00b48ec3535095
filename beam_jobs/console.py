"""The `admatch` command as a process of its own. It imports nothing more until Ctrl-C can be caught."""

import gc
import os
import signal
import sys
import threading
import time

INTERRUPTED = "interrupted. No output was left half written."
SECONDS_TO_STOP, _SECONDS_TO_EXIT = 30, 2
_asked_to_stop, _command_ended = threading.Event(), threading.Event()
_exit_codes: list[int] = []


def console() -> int:
    # Beam's imports make a great many objects and no garbage. Searching them costs a tenth of a short run.
    gc.set_threshold(1_000_000)
    threading.Thread(target=_end_when_overdue, daemon=True).start()
    for request_to_stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(request_to_stop, _stop)
    try:
        from beam_jobs.cli import main

        _exit_codes.append(main())
    except KeyboardInterrupt:
        _say_interrupted()
    _command_ended.set()
    gc.freeze()
    return _exit_codes[0]


def _stop(request: int, _frame: object) -> None:
    """The first request lets the steps at work end, and clears up. A second one kills, which harms no output."""
    signal.signal(request, signal.SIG_DFL)
    _asked_to_stop.set()
    raise KeyboardInterrupt


def _end_when_overdue() -> None:
    """A KeyboardInterrupt can land anywhere: a library may swallow it, or be left waiting for ever."""
    _asked_to_stop.wait()
    if _command_ended.wait(SECONDS_TO_STOP):
        time.sleep(_SECONDS_TO_EXIT)  # Python would wait for a thread that Beam was just starting
    else:
        _say_interrupted()
    os._exit(_exit_codes[0])


def _say_interrupted() -> None:
    _exit_codes.append(1)
    os.write(sys.stderr.fileno(), f"admatch: {INTERRUPTED}\n".encode())
