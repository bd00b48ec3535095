"""A model's folder: `ctr-model.json`, and the file of arrays that it names. Replacing the JSON is the commit."""

import glob
import hashlib
import json
import re
from contextlib import suppress
from dataclasses import asdict
from typing import Any

import numpy as np
import safetensors.numpy

from matching.ctr.features import Field
from matching.ctr.model import CtrModel, Member, Training
from matching.ctr.scorers import KINDS, Scorer
from matching.errors import InputError
from matching.storage.files import FileSystem

FORMAT_VERSION = 1
MANIFEST = "ctr-model.json"
_ARRAYS = re.compile(r"ctr-arrays-[0-9a-f]{16}\.safetensors")


def save_model(files: FileSystem, folder: str, model: CtrModel) -> None:
    """A failed or killed save leaves the earlier model whole."""
    arrays = {f"field{place}": field.levels for place, field in enumerate(model.fields)}
    for place, member in enumerate(model.members):
        arrays |= {f"member{place}/{name}": values for name, values in member.scorer.arrays.items()}
    content = safetensors.numpy.save({name: np.ascontiguousarray(values) for name, values in arrays.items()})
    manifest = {
        "format_version": FORMAT_VERSION,
        "model": model.name,
        "arrays": _name_of(content),
        "intercept": model.intercept,
        "members": [{"name": name, "weight": weight, "kind": scorer.kind} for name, weight, scorer in model.members],
        "fields": [{key: value for key, value in vars(field).items() if key != "levels"} for field in model.fields],
        "training": asdict(model.training),
    }
    files.write(_inside(folder, _name_of(content)), content)
    files.write(_inside(folder, MANIFEST), json.dumps(manifest, indent=2).encode())
    with suppress(OSError):  # the new model is in place, and the next save tries again
        for stale in _array_files(files, folder) - {_name_of(content)}:
            files.delete(_inside(folder, stale))


def load_model(files: FileSystem, folder: str) -> CtrModel:
    path = _inside(folder, MANIFEST)
    if not files.find(path):
        raise InputError(f"{folder}: there is no {MANIFEST} here. Name the --out folder of `admatch ctr train`.")
    try:
        with files.open(path) as stored:
            manifest = json.load(stored)
        if manifest["format_version"] > FORMAT_VERSION:
            raise InputError(
                f"{path}: the model has format version {manifest['format_version']}, and this admatch reads up to "
                f"{FORMAT_VERSION}. Upgrade admatch, or train the model again."
            )
        if not _ARRAYS.fullmatch(manifest["arrays"]):
            raise ValueError("it names no file of arrays")
        with files.open(_inside(folder, manifest["arrays"])) as stored:
            content = stored.read()
        if _name_of(content) != manifest["arrays"]:
            raise ValueError(f"{manifest['arrays']} does not match its checksum")
        return _assemble(manifest, safetensors.numpy.load(content))
    except (ValueError, KeyError, TypeError, safetensors.SafetensorError) as error:
        raise InputError(f"{path}: the model is damaged ({error}). Copy its folder again, or train again.") from None


def _assemble(manifest: dict[str, Any], arrays: dict[str, np.ndarray]) -> CtrModel:
    fields = tuple(
        Field(levels=arrays[f"field{place}"], **field | {"placeholders": tuple(field["placeholders"])})
        for place, field in enumerate(manifest["fields"])
    )
    members = []
    for place, member in enumerate(manifest["members"]):
        if member["kind"] not in KINDS:
            raise ValueError(f"no model is of the kind {member['kind']!r}")
        prefix = f"member{place}/"
        own = {name.removeprefix(prefix): values for name, values in arrays.items() if name.startswith(prefix)}
        members.append(Member(member["name"], float(member["weight"]), Scorer(member["kind"], own)))
    training = Training(**manifest["training"])
    return CtrModel(manifest["model"], fields, tuple(members), float(manifest["intercept"]), training)


def _array_files(files: FileSystem, folder: str) -> set[str]:
    names = (found.path.rpartition("/")[2] for found in files.find(_inside(glob.escape(folder), "ctr-arrays-*")))
    return set(filter(_ARRAYS.fullmatch, names))


def _name_of(content: bytes) -> str:
    return f"ctr-arrays-{hashlib.sha256(content).hexdigest()[:16]}.safetensors"


def _inside(folder: str, name: str) -> str:
    return f"{folder.rstrip('/')}/{name}"
