"""Ways for the writing of one file to go wrong, for the tests of models and of bandit states."""

import errno
import os
import subprocess
import sys

from matching.storage.files import LocalFiles

FAULTS = {
    "full disk": (OSError(errno.ENOSPC, "No space left on device"), 1, "No space left"),
    "read-only folder": (OSError(errno.EROFS, "Read-only file system"), 2, "Read-only"),
    "Ctrl-C": (KeyboardInterrupt(), 1, "interrupted"),
}
"""What is raised, the exit code, and words of the message."""

_COMMAND = """
import os, sys, time
from beam_jobs.cli import main

def replace(part, target, replace=os.replace):
    if os.path.basename(target) == {name!r}:
        {action}
    replace(part, target)

os.replace = replace
code = main(sys.argv[1:])
assert "apache_beam" not in sys.modules
sys.exit(code)
"""


def fail_writing(patch, name, error):
    """The file of this name gets as far as its last step."""
    write = LocalFiles.write

    def fail(_descriptor):
        raise error

    def failing_write(files, path, data):
        with patch.context() as briefly:
            if os.path.basename(path) == name:
                briefly.setattr(os, "fsync", fail)
            write(files, path, data)

    patch.setattr(LocalFiles, "write", failing_write)


def started(arguments, name, action):
    """A process that runs the statement `action` when the file `name` is written, and not yet in place."""
    return subprocess.Popen([sys.executable, "-c", _COMMAND.format(name=name, action=action), *map(str, arguments)])


def killed(arguments, name):
    assert started(arguments, name, "os.kill(os.getpid(), 9)").wait() == -9


def names_in(folder):
    return {path.name for path in folder.iterdir()}
