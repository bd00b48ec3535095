"""The command that says how many views are left to sell."""

import sys
from typing import Annotated

from cyclopts import Parameter

from beam_jobs.cli.options import BeamArguments, flat
from beam_jobs.cli.remote import files_for
from matching.delivery.settings import ForecastSettings
from matching.errors import Mistakes


def forecast(
    folder: Annotated[str, Parameter(name="DIR")],
    /,
    *,
    settings: Annotated[ForecastSettings, flat("What to forecast")],
    out: str | None = None,
    beam_arguments: BeamArguments = (),
) -> None:
    """Say how many page views are left to sell, on the whole site or a part of it.

    Parameters
    ----------
    folder
        The folder that `run` wrote: its --out.
    out
        A table to write, such as forecast.csv, with a row for each day.
    """
    from matching.delivery.inventory import forecast_inventory
    from matching.report.delivery_summary import inventory_lines
    from matching.storage.overwriting import check_not_the_runs
    from matching.storage.runs import open_run
    from matching.tables.writer import check_table_name, write_table

    with Mistakes() as mistakes:
        if out is not None:
            mistakes.attempt(check_table_name, out)
        run = mistakes.attempt(open_run, folder, files_for([folder, out or folder], beam_arguments))
    inventory = forecast_inventory(run, settings)
    lines = list(inventory_lines(inventory, settings.start))
    if out is not None:
        check_not_the_runs(run, out)
        write_table(run.files, out, inventory.days)
        lines.append(("Wrote", out))
    sys.stdout.writelines(f"{label:<10} {text}\n" for label, text in lines)
