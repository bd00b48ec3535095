"""What `help()` shows of the Python API."""

import inspect
import pydoc

import pytest

import matching
from beam_jobs.cli import app
from beam_jobs.cli.command_line import options_of

OF_THE_COMMAND_ALONE = {"config", "runner", "no_wait", "job_labels", "verbose", "folds", "min_users"}


@pytest.mark.parametrize(("name", "meaningless"), [("match", set()), ("classify", {"timezone"})])
def test_each_option_of_the_command_is_a_documented_keyword(name, meaningless):
    options = {option[2:].replace("-", "_") for option in options_of(app[name].assemble_argument_collection())}
    function = getattr(matching, name)
    keywords = set(inspect.signature(function).parameters)

    assert keywords - {"unknown"} == options - OF_THE_COMMAND_ALONE - meaningless
    assert keywords <= set(function.__doc__.replace(",", " ").split())


def test_the_packages_help_lists_its_functions():
    page = pydoc.render_doc(matching, renderer=pydoc.plaintext)

    assert all(f"{name}(" in page for name in ("match", "classify", "load_run", "train_ctr"))
