"""What the user is told when a job fails. Beam wraps a step's exception, and a worker's comes back only as text."""

import re

from matching.errors import InputError

# Beam adds the step's name to the message of whatever a step raises.
_RAISED_BY_STEP = re.compile(r"^([\w.]+): ((?:(?!\n[\w.]+: ).)*?) \[while running '", re.MULTILINE | re.DOTALL)
_PROGRAM_NOT_FOUND = re.compile(r"java\.io\.IOException: (error=2,|Exec failed, error: 2 )")


def as_raised(error: BaseException) -> BaseException:
    """What a step of this process raised."""
    while " [while running '" in str(error) and error.__context__:
        error = error.__context__
    return error


def explained(error: Exception, runner: str) -> Exception:
    """A step's `InputError` as it was raised, or else an `OSError` of one line, which the command prints."""
    text = str(error)
    _, marker, rest = text.rpartition(f"{InputError.__module__}.{InputError.__name__}: ")
    if marker or isinstance(error, InputError):
        return InputError(rest.partition(" [while running '")[0].strip())
    if _PROGRAM_NOT_FOUND.search(text):
        return InputError(
            "an executor cannot start admatch-worker. Install admatch on each worker, and put that program on "
            "Spark's PATH there or name it with --environment_options=process_command=FULL_PATH."
        )
    raised = _RAISED_BY_STEP.search(text)
    cause = ": ".join(raised.groups()) if raised else text or repr(error)
    return OSError(f"the job failed on {runner}: {' '.join(cause.split())[:600]} (--verbose shows the runner's log)")
