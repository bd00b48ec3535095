"""The command that adds pages to a finished run. It needs no pipeline."""

from typing import Annotated

from cyclopts import Parameter

from beam_jobs.cli.options import BeamArguments
from beam_jobs.cli.remote import files_for
from beam_jobs.cli.terminal import print_summary, showing_progress


def update(
    folder: Annotated[str, Parameter(name="DIR")],
    /,
    *,
    pages: tuple[str, ...],
    force: bool = False,
    beam_arguments: BeamArguments = (),
) -> None:
    """Give ads to pages that were published or changed since the last run.

    Parameters
    ----------
    folder
        The folder that `run` or `match` wrote: its --out.
    pages
        Pages in any form that `run` takes. It may be the whole site: those that have not changed are passed over.
    force
        Publish even if that leaves under half as many pages with an ad.
    """
    from matching.report.summary import update_lines
    from matching.updating import update_run

    with showing_progress() as show:
        show("Updating")
        run = update_run(files_for([folder, *pages], beam_arguments), folder, pages, force)
    print_summary(update_lines(run))
