"""`admatch run` as a whole process, on the sample site and on a large generated one.

python benchmarks/main_job.py
"""

import tempfile
from pathlib import Path

from generated_log import write_log
from generated_site import write_site
from processes import ADMATCH, measure

SAMPLE = Path(__file__).parents[1] / "sample_logs"
LINES, PAGES, ADS = 20_000_000, 100_000, 10_000

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        sample = min(measure(ADMATCH, "run", "--config", SAMPLE / "admatch.toml", "--out", scratch / n) for n in "ab")
        print(f"sample site {sample.seconds:6.1f} s {sample.gigabytes:5.2f} GB", flush=True)
        log, (pages, ads) = write_log(scratch / "access.log", LINES), write_site(scratch, PAGES, ADS)
        large = measure(ADMATCH, "run", "--logs", log, "--pages", pages, "--ads", ads, "--out", scratch / "c", warm=log)
        print(f"large site  {large.seconds:6.1f} s {large.gigabytes:5.2f} GB")
