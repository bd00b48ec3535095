"""An output never replaces an input, however either path is spelt and wherever the command is typed."""

import glob
import os
from collections.abc import Iterable, Iterator

from matching.errors import InputError
from matching.storage.files import FileSystem
from matching.storage.pending_runs import FIXED_COPIES
from matching.storage.runs import MANIFEST, StoredRun

_FILES_AMONG_SETTINGS = ("links", "key_file")


def working_folder(out: str) -> list[str]:
    """Where relative paths start: in full, and as seen from `out`, which still holds once both are moved together."""
    here = os.getcwd()
    return [here] if "://" in out else [here, os.path.relpath(here, _resolved(out))]


def check_not_an_input(files: FileSystem, out: str, inputs: Iterable[str | None]) -> None:
    """Each input is a file, a folder or a glob."""
    if _is_among(files, out, list(filter(None, inputs))):
        raise InputError(f"--out {out} is also the input. Name another file.")


def check_not_the_runs(run: StoredRun, out: str) -> None:
    """Neither a file of the run, nor one that it was made from."""
    home = run.folder.removesuffix(run.manifest["folder"])
    kept = [*(home + name for name in (MANIFEST, *FIXED_COPIES)), *_inputs(run, home)]
    if _is_among(run.files, out, kept) or f"{_resolved(out)}/".startswith(f"{_resolved(home + 'runs')}/"):
        raise InputError(f"--out {out} belongs to the run, or is one of its inputs. Name another path.")


def _inputs(run: StoredRun, home: str) -> Iterator[str]:
    manifest = run.manifest
    starts = [os.path.join(_resolved(home), folder) for folder in manifest.get("working_folder", [os.getcwd()])]
    for given in [*manifest["inputs"].values(), *map(manifest["settings"].get, _FILES_AMONG_SETTINGS)]:
        for item in filter(None, given if isinstance(given, list) else [given]):
            path = os.path.expanduser(item["path"] if isinstance(item, dict) else item)
            for start in [""] if "://" in path else starts:
                literal = os.path.join(start, path)
                yield literal if os.path.exists(literal) else os.path.join(glob.escape(start), path)


def _is_among(files: FileSystem, out: str, inputs: list[str]) -> bool:
    target = _resolved(out)
    if target in map(_resolved, inputs):
        return True
    if "://" in out:
        return any(found.path == out for path in inputs if "://" in path for found in files.find(path))
    return os.path.isfile(target) and any(
        os.path.samefile(found.path, target) for path in inputs if "://" not in path for found in files.find(path)
    )


def _resolved(path: str) -> str:
    return path.rstrip("/") if "://" in path else os.path.realpath(os.path.expanduser(path))
