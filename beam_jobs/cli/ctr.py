"""The commands that train, apply and compare CTR models. They run no pipeline."""

import sys
from collections.abc import Iterable, Sequence
from itertools import zip_longest
from typing import TYPE_CHECKING, Annotated

from cyclopts import App, Parameter

from beam_jobs.cli.options import BeamArguments, flat
from beam_jobs.cli.remote import files_for
from matching.ctr.settings import ComparisonSettings, DataSettings, NetworkSettings
from matching.errors import InputError
from matching.storage.files import FileSystem

if TYPE_CHECKING:
    from matching.ctr.sampling import Table

ctr = App(name="ctr", help="Train, apply and compare models that predict click rates.")

DataPath = Annotated[str, Parameter(name="DATA", help="A table of impressions, or of counts: file, folder or glob.")]
Browsing = Annotated[str | None, Parameter(help="lookalike: a table of user and page, one row for each visit.")]
Data = Annotated[DataSettings, flat("Data")]
Network = Annotated[NetworkSettings, flat("Neural models")]


@ctr.command
def train(
    path: DataPath,
    /,
    *,
    data: Data,
    out: str,
    model: str = "auto",
    browsing: Browsing = None,
    network: Network = NetworkSettings(),
    beam_arguments: BeamArguments = (),
) -> None:
    """Learn to predict click rates from past impressions, and save the model.

    Parameters
    ----------
    out
        The model's folder: a local path, s3:// or gs://.
    model
        auto, lr, tree, forest, boosted or fm. With the extra [neural]: ffm, dnn, wide-deep, deepfm, nfm, pnn, can,
        lstm-adaboost or lookalike.
    """
    from rich.console import Console

    from matching.ctr import training
    from matching.ctr.model import training_lines
    from matching.ctr.sampling import sample_table
    from matching.ctr.saving import save_model

    training.check_available(model, browsing is not None)
    files = files_for([path, out, browsing or ""], beam_arguments)
    _check_folder(files, out)
    with Console(stderr=True).status("Reading") as status:
        visits = _read_browsing(files, browsing, data, [model])
        sample = sample_table(files, path, data)
        status.update(f"Training {model}")
        trained = training.train(sample, data, model, network, visits)
    save_model(files, out, trained)
    _print_rows([*training_lines(trained), ("Saved", out)])


@ctr.command
def predict(
    folder: Annotated[str, Parameter(name="DIR", help="The folder that `ctr train` wrote: its --out.")],
    path: DataPath,
    /,
    *,
    out: str,
    columns: tuple[str, ...] = (),
    beam_arguments: BeamArguments = (),
) -> None:
    """Write each row's chance of a click, as `pctr`, in the input's order.

    Parameters
    ----------
    out
        The file to write: .csv, .tsv, .jsonl or .parquet.
    columns
        Columns of the input to copy to the output; by default page and ad_id, where it has them.
    """
    from matching.ctr.model import write_predictions
    from matching.ctr.saving import load_model

    files = files_for([folder, path, out], beam_arguments)
    _print_rows(write_predictions(files, load_model(files, folder), path, out, columns))


@ctr.command
def compare(
    path: DataPath,
    /,
    *,
    data: Data,
    out: str | None = None,
    browsing: Browsing = None,
    settings: Annotated[ComparisonSettings, flat("Comparison")] = ComparisonSettings(),
    network: Network = NetworkSettings(),
    beam_arguments: BeamArguments = (),
) -> None:
    """Train several models on the same rows, and score them on rows that none has seen.

    Parameters
    ----------
    out
        A folder for comparison.csv, with every figure and interval, and comparison.svg, which plots them.
    """
    from rich.console import Console

    from matching.ctr.comparison import (
        Comparison,
        chosen_models,
        comparison_chart,
        comparison_heading,
        comparison_tables,
        result_table,
    )
    from matching.ctr.sampling import sample_table
    from matching.tables.writer import write_table

    names = chosen_models(settings, browsing is not None)
    files = files_for([path, out or "", browsing or ""], beam_arguments)
    if out is not None:
        _check_folder(files, out)
    with Console(stderr=True).status("Reading") as status:
        visits = _read_browsing(files, browsing, data, names)
        comparison = Comparison(sample_table(files, path, data), data, settings)
        results = []
        for place, name in enumerate(names, 1):
            status.update(f"Training {name} ({place} of {len(names)})")
            results.append(comparison.run(name, network, visits))
    heading, table = comparison_heading(comparison), result_table(results)
    _print_rows([[heading]])
    for header, rows in comparison_tables(table):
        _print_rows([[], header, *rows], figures=True)
    if out:
        write_table(files, f"{out.rstrip('/')}/comparison.csv", table)
        files.write(f"{out.rstrip('/')}/comparison.svg", comparison_chart(results, heading).encode())
        _print_rows([[], ["Saved", f"comparison.csv and comparison.svg in {out}"]])


def _check_folder(files: FileSystem, out: str) -> None:
    if not out.strip() or any(found.path == out for found in files.find(out)):
        raise InputError(f"--out {out!r} is no folder. Name one; it need not exist yet.")


def _read_browsing(files: FileSystem, path: str | None, data: DataSettings, models: Sequence[str]) -> "Table | None":
    if path is None:
        return None
    from matching.ctr.training import check_reads_browsing

    check_reads_browsing(models)
    from matching.ctr.models.lookalike import read_browsing

    return read_browsing(files, path, data)


def _print_rows(rows: Iterable[Sequence[str]], figures: bool = False) -> None:
    rows = list(rows)
    widths = [max(map(len, column)) for column in zip_longest(*rows, fillvalue="")]
    for row in rows:
        cells = (
            cell.rjust(width) if figures and place else cell.ljust(width)
            for place, (cell, width) in enumerate(zip(row, widths, strict=False))
        )
        sys.stdout.write("  ".join(cells).rstrip() + "\n")
