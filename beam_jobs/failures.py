"""What the user is told when a job fails elsewhere. A worker's exception comes back only as text."""

import re

from matching.errors import InputError

# Beam adds the step's name to the message of whatever a step raises.
_RAISED_BY_STEP = re.compile(r"^([\w.]+): ((?:(?!\n[\w.]+: ).)*?) \[while running '", re.MULTILINE | re.DOTALL)


def explained(error: Exception, runner: str) -> Exception:
    """A step's `InputError` as it was raised, or else an `OSError` of one line, which the command prints."""
    text = str(error)
    _, marker, rest = text.rpartition(f"{InputError.__module__}.{InputError.__name__}: ")
    if marker or isinstance(error, InputError):
        return InputError(rest.partition(" [while running '")[0].strip())
    raised = _RAISED_BY_STEP.search(text)
    cause = ": ".join(raised.groups()) if raised else text or repr(error)
    return OSError(f"the job failed on {runner}: {' '.join(cause.split())[:600]} (--verbose shows the runner's log)")
