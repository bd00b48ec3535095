"""A Python caller's keywords as the commands' settings, and the commands' messages in terms of keywords."""

import dataclasses
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from difflib import get_close_matches
from numbers import Integral, Real
from typing import Any, Literal, get_args, get_origin

import pandas as pd

from matching.errors import InputError, Mistakes
from matching.serving.recommender import as_day, as_texts
from matching.tables.pandas_frames import MemoryFiles

_TABLES = ("pages", "ads", "taxonomy", "labels", "ctr", "clicks", "blocklist", "overrides")
_OF_THE_COMMAND = {
    **dict.fromkeys(("runner", "no_wait", "job_labels", "verbose"), "it is for Beam, and this runs in your process"),
    "config": "give the file's options as keywords",
    "folds": "to measure labels, run `admatch classify --labels FILE --folds 10`",
    "min_users": "it is for the pages that `admatch run` finds in logs",
}
_TYPES = {
    str: (str, "text"),
    int: (Integral, "a whole number"),
    float: (Real, "a number"),
    bool: (bool, "True or False"),
}
"""For each type of setting, the type that a caller may pass, and its name in a message."""
_WANTED = {
    **dict.fromkeys(_TABLES, "a pandas frame, or a file's path"),
    "ctr_model": "a model from `train`, or the folder of a saved one",
    "bandit_state": "the folder that was given to `Bandit.open`",
}
_ON_CONFIG = re.compile(r" To undo one that a --config .*")


class Keywords:
    """The options of one call. `kinds` are the dataclasses of the settings that it takes."""

    def __init__(self, kinds: Sequence[Any], options: dict[str, Any]) -> None:
        self.files = MemoryFiles()
        self._fields = {field.name: field for kind in kinds for field in dataclasses.fields(kind)}
        self._given: dict[str, Any] = {}
        with Mistakes() as mistakes:
            for name, value in options.items():
                if name not in self._fields or name in _OF_THE_COMMAND:
                    mistakes.add(self._refusal(name))
                elif value is None and name in ("pages", "ads"):
                    mistakes.add(f"{name} is None: give {_WANTED[name]}.")
                elif (value := mistakes.attempt(self._as_path, name, value)) is not None:
                    self._given[name] = mistakes.attempt(_as_setting, self._fields[name], value)

    def __contains__(self, name: str) -> bool:
        return name in self._given

    def settings(self, kind: Any, **defaults: Any) -> Any:
        given = {field.name: self._given[field.name] for field in dataclasses.fields(kind) if field.name in self}
        return kind(**defaults | given)

    def reworded(self, message: str) -> str:
        """`--top-k 0` becomes `top_k=0`, and `--clicks` becomes `clicks=`."""
        message = _ON_CONFIG.sub("", message)
        for name, field in self._fields.items():
            option = rf"(?<![\w/-])--{name.replace('_', '-')}(?![\w-])"
            for value in [*_choices(field.type), *([self._given[name]] if name in self else [])]:
                spelt = f"{name}={value!r}".replace("\\", r"\\")
                message = re.sub(rf"{option} {re.escape(str(value))}(?!\w)", spelt, message)
            message = re.sub(option, f"{name}=True" if field.type is bool else f"{name}=", message)
        return message

    @contextmanager
    def rewording_errors(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            raise InputError(self.reworded(str(error))) from None

    def _refusal(self, name: str) -> str:
        if name in _OF_THE_COMMAND:
            return f"{name}= is an option of the command alone: {_OF_THE_COMMAND[name]}."
        known = [field for field in self._fields if field not in _OF_THE_COMMAND]
        alike = get_close_matches(name, known, 1)
        return f"There is no option {name!r}. " + (
            f"Is it {alike[0]!r}?" if alike else f"There are: {', '.join(known)}."
        )

    def _as_path(self, name: str, value: Any) -> Any:
        """A path in place of a frame or a model. Any other value stays."""
        if isinstance(value, os.PathLike):
            return os.fspath(value)
        if name == "blocklist" and isinstance(value, list | tuple | set | frozenset | pd.Series):
            value = pd.DataFrame({"url": as_texts(name, value)}) if len(value) else None
        if name in _TABLES and isinstance(value, pd.DataFrame):
            return self.files.add_frame(name, value)
        if name == "ctr_model":
            from matching.ctr.model import CtrModel
            from matching.ctr.saving import save_model

            if isinstance(value, CtrModel):
                save_model(self.files, folder := self.files.add_folder("memory://ctr_model"), value)
                return folder
        return value


def _as_setting(field: dataclasses.Field[Any], value: Any) -> Any:
    name = field.name
    if name == "date":
        return as_day(name, value)
    if name in ("fallback_ad", "ad") and isinstance(value, Real):  # as the ids of a frame are read
        return str(value).removesuffix(".0")
    if field.default == ():
        value = as_texts(name, [_path_text(item) for item in value] if pd.api.types.is_list_like(value) else value)
    if choices := _choices(field.type):
        for item in value if field.default == () else [value]:
            if item not in choices:
                raise InputError(f"{name}={item!r}: give one of {', '.join(map(repr, choices))}.")
    for kind, (accepted, wanted) in _TYPES.items():
        if field.type in (kind, kind | None):
            if not isinstance(value, accepted):
                raise InputError(f"{name} is of type {type(value).__name__}: give {_WANTED.get(name, wanted)}.")
            return kind(value)  # NumPy's numbers cannot be written to run.json
    return value


def _path_text(item: Any) -> Any:
    return os.fspath(item) if isinstance(item, os.PathLike) else item


def _choices(kind: Any) -> tuple[str, ...]:
    """Of a `Literal`, or of a tuple of them."""
    kind = get_args(kind)[0] if get_origin(kind) is tuple else kind
    return get_args(kind) if get_origin(kind) is Literal else ()
