"""Fitted models as plain files: `NAME.json` holds the fields, and points to arrays and Parquet files beside it.

No file names a class. A value is read as whatever its field is annotated to be, so loading runs nobody's code. A field
that a later version adds takes its default, and one that it drops is ignored.
"""

import dataclasses
import io
import json
from collections.abc import Callable, Mapping
from datetime import date
from types import NoneType, UnionType
from typing import Any, TypeVar, get_args, get_origin, get_type_hints
from zipfile import BadZipFile

import numpy as np
import polars as pl
from scipy import sparse

from matching.errors import InputError
from matching.storage.runs import StoredRun

T = TypeVar("T")
_SPARSE_PARTS = ("data", "indices", "indptr")


def save(write: Callable[[str, bytes], None], name: str, model: Any) -> None:
    """`model` is a dataclass of plain values, collections, dates, arrays, frames and further dataclasses."""
    arrays: dict[str, Any] = {}

    def plain(value: Any, path: str) -> Any:
        if dataclasses.is_dataclass(value) or hasattr(value, "_fields"):
            return {key: plain(getattr(value, field), f"{path}.{key}") for key, field in _fields(type(value)).items()}
        if isinstance(value, np.ndarray):
            arrays[path] = value
            return {"array": path}
        if isinstance(value, sparse.csr_array):
            parts = {part: plain(getattr(value, part), f"{path}.{part}") for part in _SPARSE_PARTS}
            return {"shape": list(map(int, value.shape)), **parts}
        if isinstance(value, pl.DataFrame | pl.Series):
            content = io.BytesIO()
            pl.DataFrame(value).write_parquet(content)
            write(f"{path}.parquet", content.getvalue())
            return {"table": f"{path}.parquet"}
        if isinstance(value, Mapping):
            return {key: plain(value[key], f"{path}.{place}") for place, key in enumerate(value)}
        if isinstance(value, list | tuple | frozenset):
            members = sorted(value) if isinstance(value, frozenset) else value
            return [plain(member, f"{path}.{place}") for place, member in enumerate(members)]
        return value.isoformat() if isinstance(value, date) else value

    write(f"{name}.json", json.dumps(plain(model, name)).encode())
    packed = io.BytesIO()
    np.savez(packed, allow_pickle=False, **arrays)
    write(f"{name}.npz", packed.getvalue())


def load(run: StoredRun, name: str, kind: type[T]) -> T:
    """What `save` wrote under this name."""
    try:
        arrays = np.load(io.BytesIO(run.read(f"{name}.npz")), allow_pickle=False)
        return _Reader(run, arrays).value(json.loads(run.read(f"{name}.json")), kind)
    except (ValueError, KeyError, TypeError, EOFError, BadZipFile, pl.exceptions.PolarsError) as error:
        raise InputError(
            f"{run.folder}/{name} is damaged, or from another version of admatch ({error}). Run admatch again."
        ) from None


@dataclasses.dataclass
class _Reader:
    run: StoredRun
    arrays: Mapping[str, np.ndarray]
    hints: dict[type, dict[str, Any]] = dataclasses.field(default_factory=dict)

    def value(self, stored: Any, kind: Any) -> Any:
        origin, members = get_origin(kind), get_args(kind)
        if stored is None:
            return None
        if origin is UnionType:
            return self.value(stored, next(member for member in members if member is not NoneType))
        if origin in (list, tuple, frozenset):
            return origin(self.value(member, members[0]) for member in stored)
        if origin in (dict, Mapping):
            return {key: self.value(member, members[1]) for key, member in stored.items()}
        if kind is np.ndarray:
            return self.arrays[stored["array"]]
        if kind is sparse.csr_array:
            parts = tuple(self.value(stored[part], np.ndarray) for part in _SPARSE_PARTS)
            return sparse.csr_array(parts, shape=tuple(stored["shape"]))
        if kind in (pl.DataFrame, pl.Series):
            frame = pl.read_parquet(self.run.read(stored["table"]))
            return frame if kind is pl.DataFrame else frame.to_series()
        if isinstance(stored, dict):
            hints = self.hints.get(kind) or self.hints.setdefault(kind, get_type_hints(kind))
            known = {field: stored[key] for key, field in _fields(kind).items() if key in stored}
            return kind(**{field: self.value(value, hints[field]) for field, value in known.items()})
        return date.fromisoformat(stored) if kind is date else stored


def _fields(kind: Any) -> dict[str, str]:
    """Each field of a dataclass or a named tuple, by its name in the files."""
    names = getattr(kind, "_fields", None) or (field.name for field in dataclasses.fields(kind))
    return {name.lstrip("_"): name for name in names}
