"""A model's folder. It holds one file."""

from contextlib import nullcontext
from typing import Any
from zipfile import ZipFile

import safetensors.numpy

from matching.ctr.model import CtrModel
from matching.ctr.models.scorers import KINDS
from matching.errors import InputError
from matching.storage.archive import ArchiveFormat
from matching.storage.files import FileSystem
from matching.storage.locks import sole_writer

MODEL_FILE = "ctr-model.zip"
_LOCK_WAIT_S = 60


def _from_format_1(stored: dict[str, Any], archive: ZipFile) -> dict[str, Any]:
    """It kept all arrays in one safetensors file."""
    arrays = safetensors.numpy.load(archive.read("arrays.safetensors"))

    def scorer(kind: str, prefix: str) -> dict[str, Any]:
        own = {name.removeprefix(prefix): values for name, values in arrays.items() if name.startswith(prefix)}
        return {"kind": kind, "arrays": own}

    fields = [field | {"levels": arrays[f"field{place}"]} for place, field in enumerate(stored["fields"])]
    members = [each | {"scorer": scorer(each["kind"], f"member{n}/")} for n, each in enumerate(stored["members"])]
    return stored | {"name": stored["model"], "fields": fields, "members": members}


FORMAT = ArchiveFormat(CtrModel, 2, "Copy it again, or train the model again.", _from_format_1)


def save_model(files: FileSystem, folder: str, model: CtrModel) -> None:
    """A failed or killed save leaves the earlier model whole. Of two saves at once, the later stands."""
    with nullcontext() if "://" in folder else sole_writer(folder, _LOCK_WAIT_S):
        files.write(_path(folder), FORMAT.pack(model))


def load_model(files: FileSystem, folder: str) -> CtrModel:
    if not files.find(_path(folder)):
        raise InputError(f"{folder}: there is no {MODEL_FILE} here. Name the folder that `admatch ctr train` wrote.")
    model = FORMAT.read(files, _path(folder))
    for kind in {member.scorer.kind for member in model.members} - set(KINDS):
        raise InputError(f"The model is of the kind {kind!r}, which this admatch lacks. Upgrade admatch.")
    return model


def _path(folder: str) -> str:
    return f"{folder.rstrip('/')}/{MODEL_FILE}"
