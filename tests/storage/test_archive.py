"""The one archive of all saved models."""

from dataclasses import dataclass, replace

import numpy as np
import pytest

from matching.errors import InputError
from matching.storage.archive import ArchiveFormat
from matching.storage.files import LOCAL
from matching.storage.stored_fields import added, stored_as


@dataclass
class Weights:
    values: np.ndarray
    top_k: int = 3


FORMAT = ArchiveFormat(Weights, 2, "Make it again.")


@pytest.fixture
def saved(tmp_path):
    (tmp_path / "m.zip").write_bytes(FORMAT.pack(Weights(np.arange(3), 7)))
    return tmp_path / "m.zip"


def read_as(kind, file):
    return replace(FORMAT, kind=kind).read(LOCAL, str(file))


def test_a_renamed_field_is_refused_and_never_takes_its_default(saved):
    @dataclass
    class Renamed:
        places: int = 3

    with pytest.raises(InputError, match="it lacks the field places"):
        read_as(Renamed, saved)


def test_a_later_version_may_declare_a_new_name_or_a_new_field_and_drop_one(saved):
    @dataclass
    class Later:
        places: int = stored_as("top_k", 3)
        floor: float = added(0.5)
        is_calibrated: bool = added(True, earlier=False)

    assert read_as(Later, saved) == Later(7, 0.5, False)


def test_a_change_to_any_byte_is_named_as_damage_or_changes_nothing(saved):
    whole, outcomes = saved.read_bytes(), set()
    for place in range(len(whole)):
        saved.write_bytes(whole[:place] + bytes([whole[place] ^ 5]) + whole[place + 1 :])
        try:
            weights = read_as(Weights, saved)
            outcomes.add((*weights.values, weights.top_k))
        except InputError as error:
            outcomes.add(str(error).partition(" (")[0])
    assert outcomes == {(0, 1, 2, 7), f"{saved} is damaged or cut short"}


def test_a_newer_format_is_refused_by_name(saved):
    with pytest.raises(InputError, match=r"m\.zip has format version 2; this admatch reads 1\. Upgrade"):
        replace(FORMAT, version=1).read(LOCAL, str(saved))
