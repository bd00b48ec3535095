"""A model's folder. It holds one file: the model's facts as JSON, and its arrays as safetensors."""

from contextlib import nullcontext
from dataclasses import asdict
from typing import Any
from zipfile import ZipFile

import numpy as np
import safetensors.numpy

from matching.ctr.bundle import read_bundle, write_bundle
from matching.ctr.features import Field
from matching.ctr.model import CtrModel, Member, Training
from matching.ctr.scorers import KINDS, Scorer
from matching.errors import InputError
from matching.storage.files import FileSystem
from matching.storage.locks import sole_writer

FORMAT_VERSION = 1
MODEL_FILE = "ctr-model.zip"
_LOCK_WAIT_S = 60
_ARRAYS = "arrays.safetensors"


def save_model(files: FileSystem, folder: str, model: CtrModel) -> None:
    """A failed or killed save leaves the earlier model whole. Of two saves at once, the later stands."""
    arrays = {f"field{place}": field.levels for place, field in enumerate(model.fields)}
    for place, member in enumerate(model.members):
        arrays |= {f"member{place}/{name}": values for name, values in member.scorer.arrays.items()}
    content = safetensors.numpy.save({name: np.ascontiguousarray(values) for name, values in arrays.items()})
    facts = {
        "model": model.name,
        "intercept": model.intercept,
        "members": [{"name": name, "weight": weight, "kind": scorer.kind} for name, weight, scorer in model.members],
        "fields": [{key: value for key, value in vars(field).items() if key != "levels"} for field in model.fields],
        "training": asdict(model.training),
    }
    with nullcontext() if "://" in folder else sole_writer(folder, _LOCK_WAIT_S):
        write_bundle(files, _path(folder), FORMAT_VERSION, facts, {_ARRAYS: content})


def load_model(files: FileSystem, folder: str) -> CtrModel:
    if not files.find(_path(folder)):
        raise InputError(f"{folder}: there is no {MODEL_FILE} here. Name the folder that `admatch ctr train` wrote.")
    return read_bundle(files, _path(folder), FORMAT_VERSION, _assemble, "Copy it again, or train the model again.")


def _assemble(facts: dict[str, Any], parts: ZipFile) -> CtrModel:
    arrays = safetensors.numpy.load(parts.read(_ARRAYS))
    fields = tuple(
        Field(levels=arrays[f"field{place}"], **field | {"placeholders": tuple(field["placeholders"])})
        for place, field in enumerate(facts["fields"])
    )
    members = []
    for place, member in enumerate(facts["members"]):
        if member["kind"] not in KINDS:
            raise InputError(f"The model is of the kind {member['kind']!r}, which this admatch lacks. Upgrade admatch.")
        prefix = f"member{place}/"
        own = {name.removeprefix(prefix): values for name, values in arrays.items() if name.startswith(prefix)}
        members.append(Member(member["name"], member["weight"], Scorer(member["kind"], own)))
    return CtrModel(facts["model"], fields, tuple(members), facts["intercept"], Training(**facts["training"]))


def _path(folder: str) -> str:
    return f"{folder.rstrip('/')}/{MODEL_FILE}"
