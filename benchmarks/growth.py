"""Time, peak memory and shuffled bytes of `admatch run` as the log grows, and with a proxy's ten million requests.

python benchmarks/growth.py [MILLIONS_OF_LINES...]
"""

import contextlib
import dataclasses
import io
import shutil
import sys
import tempfile
from pathlib import Path

from generated_log import write_log
from processes import ADMATCH, measure

SAMPLE = Path(__file__).parents[1] / "sample_logs"
PROXY_LINES, PROXY_SHARE = 20, 0.5


def shuffled_bytes(arguments: list[object]) -> int:
    """The size of all partitions as a cluster would send them, from a run cut into a cluster's pieces."""
    from beam_jobs import cli
    from beam_jobs.runners import spill_store
    from beam_jobs.transforms import logs

    sizes, put, piece_size = [], spill_store.SPILL_STORE.put, logs._piece_size
    spill_store.SPILL_STORE.put = lambda content, lasting: (
        sizes.append(sum(map(len, spill_store._parts_of(content, compressed=True)))),
        put(content, lasting),
    )[1]
    logs._piece_size = lambda job, files: piece_size(dataclasses.replace(job, in_process=False, on_cluster=True), files)
    try:
        with contextlib.redirect_stdout(io.StringIO()):
            cli.main(list(map(str, arguments)))
    finally:
        spill_store.SPILL_STORE.put, logs._piece_size = put, piece_size
    return sum(sizes)


def main(scratch: Path, sizes: list[int]) -> None:
    for millions, proxy_share in [*((size, 0.0) for size in sizes), (PROXY_LINES, PROXY_SHARE)]:
        log, out = write_log(scratch / "access.log", millions * 10**6, proxy_share=proxy_share), scratch / "out"
        arguments = ["run", "--logs", log, "--ads", SAMPLE / "ads.csv", "--ctr", SAMPLE / "ctr.csv", "--out", out]
        cost = measure(ADMATCH, *arguments, warm=log)
        shutil.rmtree(out)
        per_line = shuffled_bytes(arguments) / millions / 1e6
        shutil.rmtree(out)
        name = f"{millions} million lines" + (", half from one address" if proxy_share else "")
        print(
            f"{name:42}{cost.seconds:6.1f} s {cost.gigabytes:5.2f} GB {per_line:5.1f} shuffled bytes a line", flush=True
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder), [int(size) for size in sys.argv[1:]] or [2, 20, 60])
