"""From bytes to lines of text, in the encodings that spreadsheets and editors save."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO, TextIO

from matching.errors import InputError

MAX_LINE = 16_000_000
_BLOCK = 4 << 20
_SAMPLE = 4 << 20
_READ = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
# Offered to chardet only so that it can tell them from the above. Windows-1250, -1251 and -1253 cannot be, since it
# takes a short Western table for them; the two Cyrillic ones here catch most such text. See benchmarks/decoding.py.
_REFUSED = ("cp1254", "cp1256", "kz1048", "koi8-r", "cp874", "cp932", "cp949", "gb18030", "big5hkscs")


@contextmanager
def open_text(content: BinaryIO, path: str) -> Iterator[TextIO]:
    """A stream of bytes that can be rewound, as text, with every kind of line end read as a newline."""
    import chardet

    encoding = chardet.detect(
        content.read(_SAMPLE + 1),
        max_bytes=_SAMPLE,
        include_encodings=_READ + _REFUSED,
        no_match_encoding=None,
        compat_names=False,
    )["encoding"]
    if encoding not in _READ:
        raise InputError(
            f"{path}: this is not text in UTF-8, UTF-16 or Windows-1252. "
            'Check the path, or save the file as UTF-8 ("CSV UTF-8" in Excel).'
        )
    content.seek(0)
    try:
        yield io.TextIOWrapper(content, "utf-8" if encoding == "ascii" else encoding)  # accents may follow the sample
    except UnicodeDecodeError as error:
        near = error.object[max(error.start - 30, 0) : error.end + 10].decode(error.encoding, "replace")
        raise InputError(
            f"{path}: a byte near {near!r} is not in the encoding of the rest. Save the whole file as UTF-8."
        ) from None


def read_line(text: TextIO, path: str) -> str:
    line = text.readline(MAX_LINE)
    if len(line) == MAX_LINE:
        raise InputError(f"{path}: a line is longer than the limit of {MAX_LINE:,} characters. Is this a table?")
    return line


def read_block(text: TextIO, path: str) -> str:
    """A few megabytes of whole lines; empty at the end."""
    return text.read(_BLOCK) + read_line(text, path)
