"""From bytes to text, in the encodings that spreadsheets and editors save."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO, TextIO

from matching.errors import InputError

SAMPLE_BYTES = 1 << 20
MAX_LINE = 16 << 20
_BLOCK = 4 << 20
# Left to choose among all that it knows, the library takes short Western text for Baltic or DOS text.
_ENCODINGS = [
    *("utf_8", "utf_16", "utf_32", "utf_16_le", "utf_16_be"),
    *("cp1252", "cp1250", "cp1251", "cp1253", "cp1254", "cp1255", "cp1256", "mac_roman"),
    *("cp932", "gb18030", "cp949", "cp950"),
]


def encoding_of(content: bytes, path: str) -> str:
    from charset_normalizer import from_bytes

    match = from_bytes(content, cp_isolation=_ENCODINGS).best()
    if match is None:
        raise InputError(f"{path}: this is not text in a known encoding. Check the path, or save the file as UTF-8.")
    return "utf_8_sig" if match.encoding == "utf_8" else match.encoding


@contextmanager
def open_text(content: BinaryIO, path: str) -> Iterator[TextIO]:
    """A seekable stream of bytes as text, with every kind of line end read as a newline."""
    sample = content.read(SAMPLE_BYTES)
    content.seek(0)
    if len(sample) == SAMPLE_BYTES and (end := sample.rfind(b"\n")) > 0:
        sample = sample[: end + end % 2]  # whole characters, in UTF-16 too
    encoding = encoding_of(sample, path)
    try:
        yield io.TextIOWrapper(content, encoding)
    except UnicodeDecodeError as error:
        near = error.object[max(error.start - 30, 0) : error.end + 10].decode(encoding, "replace")
        raise InputError(f"{path}: the encoding changes near {near!r}. Save the whole file as UTF-8.") from None


def read_line(text: TextIO, path: str) -> str:
    line = text.readline(MAX_LINE)
    if len(line) == MAX_LINE:
        raise InputError(f"{path}: a line is longer than the limit of {MAX_LINE:,} characters. Is this a table?")
    return line


def read_block(text: TextIO, path: str) -> str:
    """A few megabytes of whole lines; empty at the end."""
    return text.read(_BLOCK) + read_line(text, path)
