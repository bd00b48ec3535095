"""The command that says why a page has its ads."""

import re
import sys
from typing import Annotated

from cyclopts import Parameter

from beam_jobs.cli.options import BeamArguments
from beam_jobs.cli.remote import files_for

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")  # a title must not steer the terminal


def explain(
    folder: Annotated[str, Parameter(name="DIR")],
    /,
    *,
    page: str,
    ad: str | None = None,
    beam_arguments: BeamArguments = (),
) -> None:
    """Say why each ad is on a page, or why one is not.

    Parameters
    ----------
    folder
        The run folder: what --out was to `run` or `match`.
    page
        The page's address or path.
    ad
        The id of one ad, to learn which rule kept it off the page, or what rank it had.
    """
    from matching.publish.explain import explain as explanation
    from matching.storage.runs import open_run

    lines = explanation(open_run(folder, files_for([folder], beam_arguments)), page, ad)
    for number, (label, text) in enumerate(lines):
        gap = "\n" if number and not text else ""
        sys.stdout.write(gap + _CONTROL.sub(" ", f"  {label:<13} {text}" if text else label) + "\n")
