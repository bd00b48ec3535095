"""A fitted model as one zip archive: `model.json` holds the fields, and points to the .npy and Parquet files beside it.

Nothing names a class. A value is read as whatever its field is annotated to be, so loading runs nobody's code. A field
that a later version adds takes its default, and one that it drops is ignored. The archive's checksums reveal damage.
"""

import dataclasses
import io
import json
import zlib
from collections.abc import Callable, Mapping
from datetime import date
from functools import cache
from types import NoneType, UnionType
from typing import Any, TypeVar, get_args, get_origin, get_type_hints
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile, ZipInfo

import numpy as np
import polars as pl
from scipy import sparse

from matching.errors import InputError
from matching.storage.runs import StoredRun

T = TypeVar("T")
FORMAT_VERSION = 1
_FIELDS = "model.json"
_SPARSE_PARTS = ("data", "indices", "indptr")
_COMPRESSED_UP_TO = 1 << 20  # bytes of one member; larger ones would make a large run slow to save and to open
# What a damaged zip header, or a field that is not as expected, can raise.
_DAMAGE = (BadZipFile, zlib.error, EOFError, RuntimeError, ValueError, KeyError, TypeError, pl.exceptions.PolarsError)


def save(write: Callable[[str, bytes], None], name: str, model: Any) -> None:
    """`model` is a dataclass of plain values, collections, dates, arrays, frames and further dataclasses."""
    content = io.BytesIO()
    with ZipFile(content, "w") as archive:
        fields = {"format_version": FORMAT_VERSION, "model": _written(archive, model, "model")}
        _add(archive, _FIELDS, json.dumps(fields).encode())
    write(f"{name}.zip", content.getvalue())


def load(run: StoredRun, name: str, kind: type[T]) -> T:
    """What `save` wrote under this name."""
    path, fix = f"{run.folder}/{name}.zip", "Copy the run folder again, or rerun."
    if not run.files.find(path):
        raise InputError(f"{path} is missing. {fix}")
    content = io.BytesIO(run.read(f"{name}.zip"))
    try:
        archive = ZipFile(content)
        fields = json.loads(archive.read(_FIELDS))
        if (version := fields["format_version"]) <= FORMAT_VERSION:
            return _read(archive, fields["model"], kind)
    except _DAMAGE as error:
        raise InputError(f"{path} is damaged ({error}). {fix}") from None
    raise InputError(f"{path} has format version {version}; this admatch reads {FORMAT_VERSION}. Upgrade admatch.")


def _written(archive: ZipFile, value: Any, path: str) -> Any:
    """The value for JSON. Its arrays and tables are added to the archive, under their paths."""
    if dataclasses.is_dataclass(value) or hasattr(value, "_fields"):
        fields = _fields(type(value))
        return {key: _written(archive, getattr(value, field), f"{path}.{key}") for key, field in fields.items()}
    if isinstance(value, np.ndarray):
        content = io.BytesIO()
        np.save(content, value, allow_pickle=False)
        return {"array": _add(archive, f"{path}.npy", content.getvalue())}
    if isinstance(value, sparse.csr_array):
        parts = {part: _written(archive, getattr(value, part), f"{path}.{part}") for part in _SPARSE_PARTS}
        return {"shape": list(map(int, value.shape)), **parts}
    if isinstance(value, pl.DataFrame | pl.Series):
        content = io.BytesIO()
        pl.DataFrame(value).write_parquet(content)
        return {"table": _add(archive, f"{path}.parquet", content.getvalue())}
    if isinstance(value, Mapping):
        return {key: _written(archive, value[key], f"{path}.{place}") for place, key in enumerate(value)}
    if isinstance(value, list | tuple | frozenset):
        members = sorted(value) if isinstance(value, frozenset) else value
        return [_written(archive, member, f"{path}.{place}") for place, member in enumerate(members)]
    return value.isoformat() if isinstance(value, date) else value


def _add(archive: ZipFile, member: str, content: bytes) -> str:
    # A bare ZipInfo has a fixed date, so the same model gives the same bytes.
    archive.writestr(ZipInfo(member), content, ZIP_DEFLATED if len(content) <= _COMPRESSED_UP_TO else ZIP_STORED)
    return member


def _read(archive: ZipFile, stored: Any, kind: Any) -> Any:
    origin, members = get_origin(kind), get_args(kind)
    if stored is None:
        return None
    if origin is UnionType:
        return _read(archive, stored, next(member for member in members if member is not NoneType))
    if origin in (list, tuple, frozenset):
        return origin(_read(archive, member, members[0]) for member in stored)
    if origin in (dict, Mapping):
        return {key: _read(archive, member, members[1]) for key, member in stored.items()}
    if kind is np.ndarray:
        return np.load(io.BytesIO(archive.read(stored["array"])), allow_pickle=False)
    if kind is sparse.csr_array:
        parts = tuple(_read(archive, stored[part], np.ndarray) for part in _SPARSE_PARTS)
        return sparse.csr_array(parts, shape=tuple(stored["shape"]))
    if kind in (pl.DataFrame, pl.Series):
        frame = pl.read_parquet(archive.read(stored["table"]))
        return frame if kind is pl.DataFrame else frame.to_series()
    if isinstance(stored, dict):
        known = {field: stored[key] for key, field in _fields(kind).items() if key in stored}
        return kind(**{field: _read(archive, value, _annotations(kind)[field]) for field, value in known.items()})
    return date.fromisoformat(stored) if kind is date else stored


_annotations = cache(get_type_hints)


def _fields(kind: Any) -> dict[str, str]:
    """Each field of a dataclass or a named tuple, by its name in the archive."""
    names = getattr(kind, "_fields", None) or (field.name for field in dataclasses.fields(kind))
    return {name.lstrip("_"): name for name in names}
