"""The command that hands a finished run to other systems."""

import sys
from typing import Annotated

from cyclopts import Parameter

from beam_jobs.cli.options import BeamArguments, flat
from beam_jobs.cli.remote import files_for
from matching.errors import Mistakes
from matching.exports.settings import ExportSettings


def export(
    folder: Annotated[str, Parameter(name="DIR")],
    /,
    *,
    settings: Annotated[ExportSettings, flat("Output")],
    beam_arguments: BeamArguments = (),
) -> None:
    """Write a run's ads for your site, a spreadsheet, a database, Google Ad Manager, Prebid or an advertiser.

    Parameters
    ----------
    folder
        The folder that `run` or `match` wrote: its --out.
    """
    from matching.exports.formats import export_run, format_name
    from matching.storage.runs import open_run

    with Mistakes() as mistakes:
        name = mistakes.attempt(format_name, settings)
        run = mistakes.attempt(open_run, folder, files_for([folder, settings.out], beam_arguments))
    lines = export_run(run, settings)
    sys.stdout.write(f"Exported the run of {run.manifest['findings']['date']} as {name} to {settings.out}\n")
    sys.stdout.writelines(f"{line}\n" for line in lines)
