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
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(time.perf_counter() - start, used.ru_maxrss * 1024 / 1e9, used.ru_utime + used.ru_stime)
"""


class Cost(NamedTuple):
    seconds: float
    gigabytes: float
    cpu_seconds: float | None = None


def measure(*command: object, warm: Path | list[Path] | None = None) -> Cost:
    """Wall time, peak resident memory and CPU time. `warm` is read first, so that no contender pays for the disk."""
    if warm:
        files = warm if isinstance(warm, list) else filter(Path.is_file, warm.iterdir()) if warm.is_dir() else [warm]
        subprocess.run(["cat", *files], stdout=subprocess.DEVNULL)
    done = subprocess.run([sys.executable, "-c", _MEASURE, *map(str, command)], capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return Cost(*map(float, done.stdout.split()))
