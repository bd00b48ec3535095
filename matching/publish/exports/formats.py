"""The table of formats, and the export of a run in one of them."""

import os
from collections.abc import Callable
from typing import NamedTuple

from matching.errors import InputError
from matching.publish.exports import cdn, gam, prebid, sqlite, text, xlsx
from matching.publish.exports.settings import ExportSettings
from matching.publish.exports.source import Contents, Source
from matching.storage.files import FileSystem
from matching.storage.overwriting import check_not_the_runs
from matching.storage.runs import StoredRun


class Format(NamedTuple):
    extensions: tuple[str, ...]
    content: Callable[[Source], bytes]
    contents: Callable[[Source], Contents]
    one_table: bool = False
    check_replaceable: Callable[[FileSystem, str], None] | None = None
    write_folder: Callable[[Source, FileSystem, str], None] | None = None
    """For an --out with none of the extensions."""


# An extension that several formats have stands for the first.
FORMATS = {
    "csv": Format((".csv",), text.as_csv, Source.one_table_contents, one_table=True),
    "xlsx": Format((".xlsx",), xlsx.workbook, Source.all_contents),
    "jsonl": Format((".jsonl", ".ndjson"), text.as_json_lines, Source.one_table_contents, one_table=True),
    "sqlite": Format(
        (".sqlite", ".sqlite3", ".db"), sqlite.database, Source.all_contents, check_replaceable=sqlite.check_replaceable
    ),
    "json": Format((".json",), cdn.one_file, cdn.contents, write_folder=cdn.write_folder),
    "gam": Format((".csv", ".json"), gam.key_values, gam.contents),
    "prebid": Format((".json",), prebid.first_party_data, prebid.contents),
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
    return name


def export_run(run: StoredRun, settings: ExportSettings) -> list[str]:
    """Write all or nothing, in place of an earlier export. Gives lines that say what it holds and leaves out."""
    files, out, extension = run.files, settings.out, _extension(settings.out)
    format = FORMATS[format_name(settings)]
    source = Source(run, settings.table or "assignments", extension)
    check_not_the_runs(run, out)
    if format.write_folder and extension not in format.extensions:
        format.write_folder(source, files, out.rstrip("/"))
        return source.described(format.contents(source))
    if out.endswith("/") or os.path.isdir(os.path.expanduser(out)):
        raise InputError(
            f"--out {out} is a folder. Name a file, such as {os.path.join(out, 'ads')}{format.extensions[0]}."
        )
    if format.check_replaceable:
        format.check_replaceable(files, out)
    files.write(out, format.content(source))
    return source.described(format.contents(source))


def _extension(path: str) -> str:
    return os.path.splitext(path)[1].lower()
