"""Fresh Python environments, and servers that last as long as a block."""

import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager, suppress

from tests.runners.sample_runs import CHECKOUT

AS_STARTED = dict(os.environ)
"""The variables before the tests cut off the network, which installing needs."""


def uv(*arguments):
    subprocess.run([sys.executable, "-m", "uv", "--quiet", *map(str, arguments)], check=True, env=AS_STARTED)


def environment_with(folder, *packages):
    """Makes an environment that holds the packages and their dependencies, and gives its folder of programs."""
    uv("venv", "--python", sys.executable, folder)
    uv("pip", "install", "--python", folder, "--constraint", CHECKOUT / "requirements.txt", *packages)
    return folder / "bin"


def free_ports(count):
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


@contextmanager
def running(command, log, **options):
    """A process in a group of its own, so that all that it starts ends with it."""
    with log.open("wb") as output:
        process = subprocess.Popen(
            list(map(str, command)), stdout=output, stderr=subprocess.STDOUT, start_new_session=True, **options
        )
    try:
        yield process
    finally:
        kill(process)


def kill(process):
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()


def has_survivors(process):
    try:
        os.killpg(process.pid, 0)
    except ProcessLookupError:
        return False
    return True


def wait_until(condition, process, seconds=300):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert process.poll() is None, f"{process.args} ended early"
        assert time.monotonic() < deadline, f"timed out waiting on {process.args}"
        time.sleep(0.1)
    return found
