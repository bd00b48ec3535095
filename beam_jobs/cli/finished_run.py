"""The commands that work on a finished run. They need no pipeline."""

import sys
from typing import Annotated

from cyclopts import Parameter

from beam_jobs.cli.options import BeamArguments, flat
from beam_jobs.cli.remote import files_for
from beam_jobs.cli.terminal import print_summary, showing_progress
from matching.delivery.settings import ForecastSettings
from matching.errors import Mistakes
from matching.exports.settings import ExportSettings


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
