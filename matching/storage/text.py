"""From bytes to text, in the encodings that spreadsheets and editors save."""

import codecs
import io
import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO, TextIO

from matching.errors import InputError

MAX_LINE = 16_000_000
_BLOCK = 4 << 20
_WIDE = ["utf_16", "utf_32", "utf_16_le", "utf_16_be"]
_LEGACY = ["cp1252", "cp1250", "cp1251", "cp1253", "cp1255", "cp1256", "cp932", "cp949", "gb18030", "cp950"]
_READABLE = 0.5  # by the library's measure of odd characters, which counts £ and © too


def encoding_of(content: bytes, path: str) -> str:
    wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) or content[:100].count(0) > 3
    # Text that is mostly UTF-8 is UTF-8: any other reading would garble all of it for the sake of a stray byte.
    read = content.decode(errors="replace")
    if not wide and read.count("\ufffd") * 2 <= len(read) - len(read.encode("ascii", "ignore")):
        return "utf_8_sig"
    from charset_normalizer import from_bytes

    # The library judges by a few samples, so it is shown the lines on which encodings differ.
    telling = content if wide else b"\n".join(line for line in content.splitlines() if not line.isascii())
    matches = from_bytes(telling, cp_isolation=_WIDE if wide else _LEGACY, threshold=math.inf)
    # A few accents fit many encodings, and this one is by far the commonest.
    if any("cp1252" in match.could_be_from_charset and match.chaos < _READABLE for match in matches):
        return "cp1252"
    if (best := matches.best()) is None:
        raise InputError(f"{path}: this is not text in a known encoding. Check the path, or save the file as UTF-8.")
    return best.encoding


@contextmanager
def open_text(content: BinaryIO, path: str) -> Iterator[TextIO]:
    """A seekable stream of bytes as text, with every kind of line end read as a newline."""
    sample = content.read(_BLOCK)
    content.seek(0)
    if len(sample) == _BLOCK and (end := sample.rfind(b"\n")) > 0:
        sample = sample[: end + end % 2]  # whole characters, in UTF-16 too
    encoding = encoding_of(sample, path)
    try:
        yield io.TextIOWrapper(content, encoding)
    except UnicodeDecodeError as error:
        near = error.object[max(error.start - 30, 0) : error.end + 10].decode(encoding, "replace")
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
