"""Every saved model is one zip archive: `model.json` holds the fields, and points to .npy and Parquet files beside it.

One file is replaced whole, so neither a kill nor a second writer can leave the parts of two, and its checksums reveal
damage. Nothing names a class: a value is read as whatever its field is annotated to be, so loading runs nobody's code.
"""

import dataclasses
import io
import json
import zlib
from collections.abc import Callable, Mapping, Sequence
from datetime import date
from functools import cache
from types import NoneType, UnionType
from typing import Any, Generic, NamedTuple, TypeVar, Union, get_args, get_origin, get_type_hints
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile, ZipInfo

import numpy as np
import polars as pl
from scipy import sparse

from matching.errors import InputError
from matching.storage.files import FileSystem
from matching.storage.runs import FORMAT_VERSION, StoredRun
from matching.storage.stored_fields import EARLIER_VALUE, STORED_NAME

T = TypeVar("T")
Migration = Callable[[dict[str, Any], ZipFile], dict[str, Any]]
"""From the JSON of a format-1 archive to today's fields. Arrays and frames may stand in them as they are."""

_FIELDS = "model.json"
_FORMAT_1_FIELDS = "facts.json"  # of CTR models and bandit states
_SPARSE_PARTS = ("data", "indices", "indptr")
_COMPRESSED_UP_TO = 1 << 20  # bytes of one member; larger ones would make a large run slow to save and to open
# `zipfile` has no one error: a flipped bit may also read as a password, another compression or a negative offset.
_DAMAGE = (
    *(BadZipFile, zlib.error, EOFError, RuntimeError, OSError),
    *(ValueError, KeyError, TypeError, pl.exceptions.PolarsError),
)


@dataclasses.dataclass(frozen=True)
class ArchiveFormat(Generic[T]):
    """How one kind of model is saved. It is a dataclass of plain values, collections, dates, arrays and frames."""

    kind: type[T]
    version: int
    remedy: str
    """Ends the message for a damaged file."""
    from_format_1: Migration = lambda stored, _: stored["model"]

    def pack(self, model: T) -> bytes:
        content = io.BytesIO()
        with ZipFile(content, "w") as archive:
            stored = {"format_version": self.version, "model": _written(archive, model, "model")}
            _add(archive, _FIELDS, json.dumps(stored).encode())
        return content.getvalue()

    def read(self, files: FileSystem, path: str) -> T:
        with files.open(path) as file:
            content = io.BytesIO(file.read())
        try:
            archive = ZipFile(content)
            stored = json.loads(archive.read(_FORMAT_1_FIELDS if _FORMAT_1_FIELDS in archive.namelist() else _FIELDS))
            if (version := stored["format_version"]) <= self.version:
                fields = self.from_format_1(stored, archive) if version == 1 else stored["model"]
                return _read(archive, fields, self.kind)
        except _DAMAGE as error:
            raise InputError(f"{path} is damaged or cut short ({error}). {self.remedy}") from None
        raise InputError(f"{path} has format version {version}; this admatch reads {self.version}. Upgrade admatch.")


def save(write: Callable[[str, bytes], None], name: str, model: Any) -> None:
    """A model of a run."""
    write(f"{name}.zip", _of_a_run(type(model)).pack(model))


def load(run: StoredRun, name: str, kind: type[T], from_format_1: Migration | None = None) -> T:
    """What `save` wrote under this name."""
    path, format = f"{run.folder}/{name}.zip", _of_a_run(kind)
    if not run.files.find(path):
        raise InputError(f"{path} is missing. {format.remedy}")
    return dataclasses.replace(format, from_format_1=from_format_1 or format.from_format_1).read(run.files, path)


def _of_a_run(kind: type[T]) -> ArchiveFormat[T]:
    return ArchiveFormat(kind, FORMAT_VERSION, "Copy the run folder again, or rerun.")


def _written(archive: ZipFile, value: Any, path: str) -> Any:
    """The value for JSON. Its arrays and tables are added to the archive, under their paths."""
    if dataclasses.is_dataclass(value) or hasattr(value, "_fields"):
        fields = _stored_fields(type(value))  # type: ignore[arg-type]
        return {each.key: _written(archive, getattr(value, each.name), f"{path}.{each.key}") for each in fields}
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
    method = ZIP_DEFLATED if len(content) <= _COMPRESSED_UP_TO else ZIP_STORED
    archive.writestr(ZipInfo(member), content, method, compresslevel=1)
    return member


def _read(archive: ZipFile, stored: Any, kind: Any) -> Any:
    origin, members = get_origin(kind), get_args(kind)
    if stored is None or isinstance(stored, np.ndarray | pl.DataFrame):
        return stored
    if origin in (UnionType, Union):
        return _read(archive, stored, next(member for member in members if member is not NoneType))
    if origin in (list, tuple, frozenset, Sequence):
        return (list if origin is Sequence else origin)(_read(archive, member, members[0]) for member in stored)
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
        return kind(**{field.name: _read_field(archive, stored, field) for field in _stored_fields(kind)})
    return date.fromisoformat(stored) if kind is date else stored


class _StoredField(NamedTuple):
    name: str
    key: str
    kind: Any
    earlier_value: Any


def _read_field(archive: ZipFile, stored: dict[str, Any], field: _StoredField) -> Any:
    if field.key in stored:
        return _read(archive, stored[field.key], field.kind)
    if field.earlier_value is dataclasses.MISSING:
        raise ValueError(f"it lacks the field {field.key}")
    return field.earlier_value


@cache
def _stored_fields(kind: Any) -> list[_StoredField]:
    """Of a dataclass or a named tuple."""
    is_dataclass, kinds = dataclasses.is_dataclass(kind), get_type_hints(kind)
    marks: Any = {field.name: field.metadata for field in dataclasses.fields(kind)} if is_dataclass else {}
    return [
        _StoredField(
            name,
            marks.get(name, {}).get(STORED_NAME, name.lstrip("_")),
            kinds[name],
            marks.get(name, {}).get(EARLIER_VALUE, dataclasses.MISSING),
        )
        for name in (marks if is_dataclass else kind._fields)
    ]
