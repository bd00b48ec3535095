"""What the fuzz targets share. Import it first: it has Numba compile the kernels anew, with checks on their bounds.

Compiled kernels give atheris no coverage, so each target starts from good input and mutates much of it at once.
"""

import os
import sys
import tempfile
from pathlib import Path

WORK = Path(os.environ.get("FUZZ_FOLDER", ".tools/fuzz"))
os.environ.update(NUMBA_BOUNDSCHECK="1", NUMBA_CACHE_DIR=str(WORK / "numba"), POLARS_MAX_THREADS="1")

import atheris  # noqa: E402
from numba.core import cgutils  # noqa: E402

from matching.kernels import intrinsics  # noqa: E402

SCRATCH = tempfile.TemporaryDirectory()
LOG = Path(SCRATCH.name) / "access.log"
_unchecked_load = intrinsics._load


def _checked_load(context, builder, signature, arguments, kind):
    """Numba checks indices, but not the words and vectors that the intrinsics load."""
    size = context.make_array(signature.args[0])(context, builder, arguments[0]).nitems
    last = builder.add(arguments[1], size.type(context.get_abi_sizeof(kind) - 1))
    for index in (arguments[1], last):
        cgutils.do_boundscheck(context, builder, index, size)
    return _unchecked_load(context, builder, signature, arguments, kind)


intrinsics._load = _checked_load


def with_coverage():
    """For imports. Numba cannot compile instrumented code, so the modules that hold kernels are left out."""
    sources = {path: path.read_text("utf-8") for path in Path("matching").rglob("*.py")}
    compiled = [path for path, source in sources.items() if "intrinsics import" in source]
    return atheris.instrument_imports(["matching"], [".".join(path.with_suffix("").parts) for path in compiled])


def fuzz(name, check, seeds, words):
    """Runs `check` on mutations of the seeds, line by line. The command line takes libFuzzer's options."""
    corpus = WORK / name
    corpus.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(seeds):
        (corpus / f"seed-{number}").write_bytes(seed)
        check(seed)
    escaped = ("".join(f"\\x{byte:02x}" for byte in word.encode()) for word in words)
    (dictionary := WORK / f"{name}.dict").write_text("".join(f'"{word}"\n' for word in escaped))
    options = [f"-dict={dictionary}", f"-artifact_prefix={corpus}-", "-max_len=16000", "-timeout=60"]
    atheris.Setup([*sys.argv, *options, "-print_final_stats=1", str(corpus)], check, custom_mutator=_mutate_lines)
    atheris.Fuzz()


def _mutate_lines(data, max_size, seed):
    lines = data.split(b"\n")
    chosen = (seed | 1 << seed % min(len(lines), 32)) * (1 + 2**32)  # a bit for each line
    mutated = (
        atheris.Mutate(line, len(line) + 40) if chosen >> number % 64 & 1 else line for number, line in enumerate(lines)
    )
    return b"\n".join(mutated)[:max_size]
