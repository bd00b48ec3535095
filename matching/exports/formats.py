"""The table of formats, and the export of a run in one of them."""

import os
from collections.abc import Callable
from typing import NamedTuple

from matching.errors import InputError
from matching.exports import advertiser, cdn, gam, prebid, sqlite, xlsx
from matching.exports.settings import ExportSettings
from matching.exports.tables import SERVING_TABLES, Contents, ExportTables
from matching.exports.text_files import json_lines, spreadsheet_csv
from matching.storage.overwriting import check_not_the_runs
from matching.storage.runs import StoredRun


class Format(NamedTuple):
    extensions: tuple[str, ...]
    encode: Callable[[ExportTables], bytes]
    contents: Callable[[ExportTables], Contents]
    one_table: bool = False


def _csv(source: ExportTables) -> bytes:
    return spreadsheet_csv([source.chosen])


def _json_lines(source: ExportTables) -> bytes:
    return json_lines(source.chosen)


# An extension that several formats have stands for the first.
FORMATS = {
    "csv": Format((".csv",), _csv, ExportTables.one_table_contents, one_table=True),
    "xlsx": Format((".xlsx",), xlsx.workbook, ExportTables.all_contents),
    "jsonl": Format((".jsonl", ".ndjson"), _json_lines, ExportTables.one_table_contents, one_table=True),
    "sqlite": Format((".sqlite", ".sqlite3", ".db"), sqlite.database, ExportTables.all_contents),
    "json": Format((".json",), cdn.one_file, cdn.contents),
    "gam": Format((".csv", ".json"), gam.key_values, gam.contents),
    "prebid": Format((".json",), prebid.first_party_data, prebid.contents),
    "advertiser": Format((".html", ".htm"), advertiser.page, advertiser.contents),
}
_NEVER_WRITTEN = (".xls", ".tsv", ".parquet", ".gz", ".zip", ".zst", ".bz2")


def format_name(settings: ExportSettings) -> str:
    """The format that was named, or else the extension's. A file is never given a misleading extension."""
    extension = _extension(settings.out)
    fitting = [name for name, format in FORMATS.items() if extension in format.extensions]
    name = next(iter(fitting), None) if settings.format is None else settings.format.lower()
    if name not in FORMATS:
        cause = f"--format {name} is not known" if name else f"--out {settings.out} does not show the format"
        raise InputError(f"{cause}. Give --format as one of {', '.join(FORMATS)}.")
    if name not in fitting and (fitting or extension in _NEVER_WRITTEN):
        raise InputError(f"--out {settings.out}: the format {name} is written to a {FORMATS[name].extensions[0]} file.")
    if settings.table and not FORMATS[name].one_table:
        raise InputError(f"--table is for csv and jsonl, which hold one table. Leave it out for {name}.")
    if name == "advertiser" and not settings.advertiser:
        raise InputError("The format advertiser is a page for one advertiser. Name which with --advertiser.")
    if name != "advertiser" and settings.advertiser is not None:
        raise InputError(f"The format {name} holds every advertiser's ads. For --advertiser, give --out an .html file.")
    return name


def export_run(run: StoredRun, settings: ExportSettings) -> list[str]:
    """Write all or nothing, in place of an earlier export. Gives lines that say what it holds and leaves out."""
    files, out, extension = run.files, settings.out, _extension(settings.out)
    name = format_name(settings)
    format, source = FORMATS[name], ExportTables(run, settings.table or "assignments", extension, settings.advertiser)
    check_not_the_runs(run, out)
    if name == "json" and extension not in format.extensions:
        folder = out.rstrip("/")
        _check_not_emptied(run, f"{folder}/{cdn.INDEX}", settings)
        cdn.write_folder(source, files, folder)
    else:
        _check_not_a_folder(out, format)
        _check_not_emptied(run, out, settings)
        if name == "sqlite":
            sqlite.check_replaceable(files, out)
        files.write(out, format.encode(source))
    return source.described(format.contents(source))


def _check_not_a_folder(out: str, format: Format) -> None:
    if out.endswith("/") or os.path.isdir(os.path.expanduser(out)):
        example = os.path.join(out, f"ads{format.extensions[0]}")
        raise InputError(f"--out {out} is a folder. Name a file, such as {example}.")


def _check_not_emptied(run: StoredRun, earlier: str, settings: ExportSettings) -> None:
    is_about_ads = (settings.table or "assignments") in SERVING_TABLES and run.has("assignments")
    is_about_ads &= settings.advertiser is None
    if is_about_ads and not run.manifest["tables"]["assignments"] and not settings.force and run.files.find(earlier):
        raise InputError(
            f"This run gives no page an ad, so {settings.out} was left as it is. "
            "The run's report says why. To replace the export all the same, add --force."
        )


def _extension(path: str) -> str:
    return os.path.splitext(path)[1].lower()
