"""Each kind of table file, known by its content, as batches under the user's own column names."""

import io
import re
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, BinaryIO
from urllib.parse import unquote

import polars as pl

from matching.errors import InputError
from matching.storage.compression import MAX_WHOLE, Unpacked, check_expansion, open_bounded, open_decompressed
from matching.storage.files import FileSystem
from matching.tables.columns import ROW, Column, check_width
from matching.tables.json_tables import is_json, read_json
from matching.tables.text_files import open_text, read_block, read_delimited
from matching.tables.workbooks import check_sheet_sizes, read_workbook

if TYPE_CHECKING:
    import pyarrow.parquet as pq

MAX_PARQUET_EXPANSION = 1000  # a sorted column, or one that repeats a value, takes next to no room
_PARQUET_BATCH_BYTES, _PARQUET_BATCH_ROWS = 32 << 20, 1 << 18
_MARKUP = re.compile(r"\s*<(?:!doctype|html|\?xml|table)", re.IGNORECASE)  # as UTF-16, which Excel's "web page" is
_SAVE_AS = "Save it as CSV, Excel, JSON Lines or Parquet."
_XML = rb"\s*(?:<[?!][^>]*>\s*)*<"
# What else users pass for a table: how it starts, what it is, and what to do with it.
_OTHER_KINDS = (
    (rb"%PDF-", "a PDF file", _SAVE_AS),
    (rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|RIFF....WEBP", "a picture", "Check the path."),
    (rb"SQLite format 3", "an SQLite database", "Export the table that you mean as CSV."),
    (rb"--\s+(?:MySQL|MariaDB|PostgreSQL|phpMyAdmin)[\w ]* dump", "a dump of a database", "Export one table as CSV."),
    (rb"[^\s,;]+ \S+ \S+ \[\d\d/\w{3}/\d{4}:[^\]]+\] ", "a web server's log", "Logs go to --logs."),
    (rb"user-agent: *\S+\s+(?:dis)?allow:", "a robots.txt", "`admatch fetch` reads a site's pages."),
    (_XML + rb"(?:urlset|sitemapindex)\b", "a sitemap", "It lists only addresses: `admatch fetch` reads their pages."),
    (_XML + rb"(?:rss|feed)\b[^>]*base\.google\.com", "a product feed", "That goes to --ads."),
    (_XML + rb"rss\b[^>]*wordpress\.org/export", "a WordPress export", "That goes to --pages."),
    (_XML + rb"(?:rss|feed|rdf:RDF)\b", "an RSS or Atom feed", "That goes to --pages."),
    (rb"\s*<(?:!doctype html|html|table)|" + _XML + rb"html", "a web page", _SAVE_AS),
    (rb"\s*<(?:!doctype|\?xml)", "XML", _SAVE_AS),
    (rb"(?:---|\+\+\+)\r?\n\w+ *[:=]", "Markdown", "A folder of it goes to --pages."),
)


def read_batches(files: FileSystem, path: str, columns: Sequence[Column]) -> Iterator[pl.DataFrame]:
    """At least one batch, each with the row numbers in `ROW`. `columns` only help to find the header."""
    with open_bounded(files, path) as content:
        yield from _read(content, path, columns)


def read_head(files: FileSystem, path: str, size: int = 1 << 14) -> bytes:
    """The first bytes of a file, unpacked, which tell its kind."""
    with open_decompressed(files, path) as content:
        return content.read(size)


def _read(content: Any, path: str, columns: Sequence[Column]) -> Iterator[pl.DataFrame]:
    head = content.read(1 << 12)
    content.seek(0)
    for start, kind, remedy in _OTHER_KINDS:
        if re.match(start, head.removeprefix(b"\xef\xbb\xbf"), re.IGNORECASE | re.DOTALL):
            raise InputError(f"{path}: this is not a table, but seems to be {kind}. {remedy}")
    magic = head[:4]
    if magic == b"PAR1":
        yield from _read_parquet(_seekable(content, path), path)
    elif magic == b"PK\x03\x04":
        yield from _read_zip(_seekable(content, path), path, columns)
    elif magic == b"\xd0\xcf\x11\xe0":
        yield read_workbook(_whole(content, path), path, columns)
    else:
        yield from _read_text(content, path, columns)


def _seekable(content: Any, path: str) -> BinaryIO:
    """To step back in an archive is to unpack it again from the start."""
    return io.BytesIO(_whole(content, path)) if isinstance(content, Unpacked | zipfile.ZipExtFile) else content


def _whole(content: Any, path: str) -> bytes:
    whole = io.BytesIO()
    while chunk := content.read(1 << 22):
        whole.write(chunk)
        _check_whole(whole.tell(), path)
    return whole.getvalue()


def _check_whole(size: int, path: str) -> None:
    if size > MAX_WHOLE:
        raise InputError(
            f"{path}: unpacked, this is over the limit of 1 GB for a file that must be read whole. "
            "Save it as CSV, or as Parquet outside any archive."
        )


def _read_text(content: BinaryIO, path: str, columns: Sequence[Column]) -> Iterator[pl.DataFrame]:
    with open_text(content, path) as text:
        block = read_block(text, path)
        if not block.strip():
            raise InputError(f"{path}: the file is empty. It needs a header and rows.")
        if _MARKUP.match(block) or block[:1000].count("\0") > 3:
            raise InputError(f"{path}: this is not a table. {_SAVE_AS}")
        yield from read_json(block, text, path) if is_json(block) else read_delimited(block, text, path, columns)


def _read_parquet(content: BinaryIO, path: str) -> Iterator[pl.DataFrame]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        stored = content.seek(0, io.SEEK_END)
        table = pq.ParquetFile(content, buffer_size=1 << 20, pre_buffer=False)
        check_width(table.metadata.num_columns, path)
        if not table.metadata.num_rows:
            yield pl.DataFrame(table.read()).with_row_index(ROW, 1)
            return
        size = _unpacked_size(table, stored, path)
        batch_rows = min(_PARQUET_BATCH_BYTES * table.metadata.num_rows // size + 1, _PARQUET_BATCH_ROWS)
        row, unpacked = 1, 0
        for batch in table.iter_batches(batch_rows):
            unpacked += batch.nbytes
            _check_parquet(unpacked, stored, path)
            frame = pl.DataFrame(batch).with_row_index(ROW, row)
            yield frame.with_columns(
                pl.lit(value, pl.String).alias(name) for name, value in _partitions(path) if name not in frame
            )
            row += len(batch)
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{path}: the Parquet file is truncated or damaged ({error}). Copy it again.") from None


def _unpacked_size(table: "pq.ParquetFile", stored: int, path: str) -> int:
    """An estimate. The size that the file states counts a repeated text once, so its first rows are weighed too."""
    facts = table.metadata
    stated = sum(facts.row_group(group).total_byte_size for group in range(facts.num_row_groups))
    _check_parquet(stated, stored, path)
    first = next(table.iter_batches(16))
    size = max(stated, first.nbytes * facts.num_rows // len(first), 1)
    _check_parquet(size, stored, path)
    return size


def _check_parquet(unpacked: int, stored: int, path: str) -> None:
    if unpacked > MAX_WHOLE:
        check_expansion(unpacked, stored, path, MAX_PARQUET_EXPANSION)


def _partitions(path: str) -> list[tuple[str, str | None]]:
    """Spark and Hive keep some columns in the names of folders: `status=paused/part-0.parquet`."""
    pairs = dict(re.findall(r"(?:^|/)(\w+)=([^/]*)(?=/)", path))
    return [(name, None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value)) for name, value in pairs.items()]


def _read_zip(content: BinaryIO, path: str, columns: Sequence[Column]) -> Iterator[pl.DataFrame]:
    """One packed table, or a workbook, which is a zip file too."""
    try:
        with zipfile.ZipFile(content) as archive:
            members = [m for m in archive.infolist() if not m.is_dir() and not re.search(r"(^|/)\.\w", m.filename)]
            unpacked = sum(member.file_size for member in members)
            check_expansion(unpacked, sum(member.compress_size for member in members), path)
            if len(members) == 1:
                with archive.open(members[0]) as member:
                    yield from _read(member, path, columns)
                return
            if not {"[Content_Types].xml", "content.xml"} & set(archive.namelist()):
                raise InputError(f"{path}: the archive holds {len(members):,} files. Unpack it, and name the table.")
            if {"word/document.xml", "ppt/presentation.xml"} & set(archive.namelist()):
                raise InputError(f"{path}: this is not a table, but seems to be a Word or PowerPoint file. {_SAVE_AS}")
            if "xl/workbook.bin" in archive.namelist():
                raise InputError(f"{path}: a binary workbook (.xlsb) cannot be read. Save it as .xlsx or CSV.")
            _check_whole(unpacked, path)
            check_sheet_sizes(archive, path)
    except (zipfile.BadZipFile, zlib.error, RuntimeError, EOFError) as error:
        raise InputError(f"{path}: the file is truncated, damaged or locked ({error}). Save it again.") from None
    content.seek(0)
    yield read_workbook(content.read(), path, columns)
