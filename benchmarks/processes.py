"""Timing a command as a whole process."""

import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

ADMATCH = Path(sys.executable).with_name("admatch")
# Linux hands a parent's peak memory down to its child, so a small process in between does the measuring.
_MEASURE = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024 / 1e9)
"""


class Cost(NamedTuple):
    seconds: float
    gigabytes: float


def measure(*command: object, warm: Path | None = None) -> Cost:
    """Wall time and peak resident memory. `warm` is read first, so that no contender pays for the disk."""
    if warm:
        subprocess.run(["cat", *(sorted(warm.iterdir()) if warm.is_dir() else [warm])], stdout=subprocess.DEVNULL)
    done = subprocess.run([sys.executable, "-c", _MEASURE, *map(str, command)], capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return Cost(*map(float, done.stdout.split()))
