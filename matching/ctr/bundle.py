"""How models and bandit states are stored: one zip file of JSON and named parts.

One file is replaced whole, so neither a kill nor a second writer can leave the parts of two. Zip checksums each part.
"""

import io
import json
import zipfile
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import polars as pl

from matching.errors import InputError
from matching.storage.files import FileSystem

_FACTS = "facts.json"
# `zipfile` has no one error: a flipped bit may also read as a password, another compression or a negative offset.
_DAMAGE = (
    zipfile.BadZipFile,
    EOFError,
    RuntimeError,
    OSError,
    ValueError,
    KeyError,
    TypeError,
    pl.exceptions.PolarsError,
)
_T = TypeVar("_T")


def write_bundle(files: FileSystem, path: str, version: int, facts: dict[str, Any], parts: Mapping[str, bytes]) -> None:
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as bundle:
        # A bare ZipInfo has a fixed date, so the same content gives the same bytes.
        bundle.writestr(zipfile.ZipInfo(_FACTS), json.dumps({"format_version": version, **facts}, indent=1))
        for name, part in parts.items():
            bundle.writestr(zipfile.ZipInfo(name), part)
    files.write(path, content.getbuffer())


def read_bundle(
    files: FileSystem, path: str, version: int, build: Callable[[dict[str, Any], zipfile.ZipFile], _T], remedy: str
) -> _T:
    """What `build` makes of the facts and the parts. `remedy` ends the message for a damaged file."""
    with files.open(path) as stored:
        content = stored.read()
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as bundle:
            facts = json.loads(bundle.read(_FACTS))
            if (found := facts.pop("format_version")) > version:
                raise InputError(f"{path} has format version {found}; this admatch reads {version}. Upgrade admatch.")
            return build(facts, bundle)
    except _DAMAGE:
        raise InputError(f"{path} is damaged or cut short. {remedy}") from None
