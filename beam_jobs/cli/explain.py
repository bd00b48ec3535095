"""The command that explains a page or an ad."""

import sys
from typing import Annotated

from cyclopts import Parameter

from beam_jobs.cli.options import BeamArguments
from beam_jobs.cli.remote import files_for


def explain(
    folder: Annotated[str, Parameter(name="DIR")],
    /,
    *,
    page: str | None = None,
    ad: str | None = None,
    beam_arguments: BeamArguments = (),
) -> None:
    """Say why a page has its ads, or where an ad runs and what holds it back.

    Parameters
    ----------
    folder
        The folder that `run` or `match` wrote: its --out.
    page
        The page's address or path.
    ad
        The id of one ad. With --page: why it is on that page or not. Alone: how it fares on the whole site.
    """
    from matching.serving.explain import as_text
    from matching.serving.explain import explain as explanation
    from matching.storage.runs import open_run

    lines = explanation(open_run(folder, files_for([folder], beam_arguments)), page, ad)
    sys.stdout.write(as_text(lines) + "\n")
