import re
from importlib import metadata

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.runners.sample_runs import CHECKOUT


def pins():
    return dict(re.findall(r"^([\w-]+)==(\S+)", (CHECKOUT / "requirements.txt").read_text(), re.MULTILINE))


def test_every_dependency_has_a_lower_bound_and_a_pin_within_it():
    for requirement in map(Requirement, metadata.requires("admatch")):
        assert ">=" in str(requirement.specifier), requirement
        pin = pins().get(canonicalize_name(requirement.name))
        assert pin, f"{requirement.name} is not in requirements.txt. Run `make lock`."
        assert pin in requirement.specifier, requirement


def test_the_dataflow_image_starts_the_pinned_beam():
    assert f"_sdk:{pins()['apache-beam']} " in (CHECKOUT / "dataflow" / "Dockerfile").read_text()
