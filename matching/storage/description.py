"""What `run.json` says of how a run was asked for."""

import dataclasses
import json
from collections.abc import Sequence
from importlib.metadata import version
from typing import Any

from matching.storage.overwriting import working_folder


def describe_run(command: str, seed: int, settings: Sequence[Any], inputs: dict[str, Any], out: str) -> dict[str, Any]:
    """`settings` are the steps' dataclasses."""
    values = {name: value for step in settings for name, value in dataclasses.asdict(step).items()}
    return {
        "command": command,
        "admatch_version": version("admatch"),
        "settings": json.loads(json.dumps({"seed": seed, **values}, default=str)),
        "inputs": inputs,
        "working_folder": working_folder(out),
    }
