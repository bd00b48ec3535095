"""From the text of a field to its value. Each function takes distinct texts, and gives one row for each."""

import codecs
import json
import re
from collections.abc import Callable
from urllib.parse import unquote

import polars as pl

from matching.logs.layouts import Dialect

_BACKSLASH_ESCAPES = re.compile(r'(?:\\x[0-9A-Fa-f]{2})+|(?:\\u[0-9A-Fa-f]{4})+|\\["\\/bfnrtv]')
_LETTERS = dict(zip("bfnrtv", "\b\f\n\r\t\v", strict=True))
# Figure 1 of the paper has no spaces around the target, and once spells the protocol HTTp.
_METHOD = r"^[A-Z][A-Z_-]{1,19}(?:[ /]|$)"
_PROTOCOL = r" *(?i-u:HTTP)/\d(?:\.\d)? *$"
_ORIGIN = r"^[A-Za-z][A-Za-z0-9+.-]*://([^/?#]*)"
_BARE_HOST = r"^((?:[A-Za-z0-9-]+\.)+[A-Za-z]{2,}) ?/"
_ADDRESS = r"\[?(?:\d{1,3}(?:\.\d{1,3}){3}|[0-9A-Fa-f]{0,4}(?::[0-9A-Fa-f]{0,4}){2,7}(?:\.\d{1,3}){0,3})\]?(?::\d+)?"


PERCENT = "admatch-percent"
"""A byte that is not UTF-8 becomes what a browser would have sent for it, so two such paths stay apart."""


def _as_percent(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    return f"%{error.object[error.start]:02X}", error.start + 1


codecs.register_error(PERCENT, _as_percent)


def unescaped(texts: pl.Series, column: str, dialect: Dialect) -> pl.Series:
    """Undoes what the server did to keep a value on its line."""
    if column == "time" and dialect in (Dialect.W3C, Dialect.CLOUDFRONT):
        return texts.str.replace(r":\d\d(\.\d+)?$", "${0}Z")
    if dialect in (Dialect.BACKSLASH, Dialect.CLOUDFRONT):
        texts = _mended(texts, "\\", lambda text: _BACKSLASH_ESCAPES.sub(_unescaped_run, text))
    if dialect is Dialect.CLOUDFRONT:
        if column == "agent":  # its older logs encode the spaces twice
            texts = texts.str.replace_many(["%2520", "%20"], [" ", " "])
        return _mended(texts, "%", lambda text: unquote(text, errors=PERCENT))
    if dialect is not Dialect.BACKSLASH and column == "agent":  # one that was quoted has its spaces, and its pluses
        return texts.zip_with(texts.str.contains(" ", literal=True), texts.str.replace_all("+", " ", literal=True))
    return texts


def _mended(texts: pl.Series, sign: str, mend: Callable[[str], str]) -> pl.Series:
    rows = texts.str.contains(sign, literal=True).arg_true()
    return texts.scatter(rows, [mend(text) for text in texts.gather(rows)]) if len(rows) else texts


def _unescaped_run(escapes: re.Match[str]) -> str:
    text = escapes[0]
    if text[1] == "x":
        return bytes.fromhex(text.replace("\\x", "")).decode(errors=PERCENT)
    if text[1] == "u":
        return str(json.loads(f'"{text}"')).encode(errors="replace").decode()
    return _LETTERS.get(text[1], text[1])


def decode_text(texts: pl.Series) -> pl.DataFrame:
    return texts.to_frame("text").select(_or_null(pl.col("text")))


def decode_user(texts: pl.Series) -> pl.DataFrame:
    """Apache writes an empty login as `""`. One that starts with a dash and a space has run into another field."""
    text = pl.col("text")
    return texts.to_frame("text").select(pl.when(~text.str.contains(r'^(""|- .*|)$')).then(text))


def decode_target(texts: pl.Series) -> pl.DataFrame:
    """method (if the format has it), host (of a whole URL), path, query, and whether it is `valid`, or `idle`."""
    text, method, target = pl.col("text"), pl.col("method"), pl.col("target")
    frame = texts.to_frame("text").with_columns(method=text.str.extract(_METHOD, 0).str.strip_chars_end(" /"))
    rest = text.str.strip_prefix(method.fill_null("")).str.replace(_PROTOCOL, "").str.strip_chars(" ")
    frame = frame.with_columns(target=rest, host=pl.lit(None, pl.String))
    if not frame["target"].str.starts_with("/").all():
        frame = frame.with_columns(host=target.str.extract(_ORIGIN), target=target.str.replace(_ORIGIN + "/?", "/"))
        host = pl.coalesce("host", target.str.extract(_BARE_HOST))
        frame = frame.with_columns(host=host, target=target.str.replace(_BARE_HOST, "/"))
    parts = target.str.splitn("?", 2)
    return frame.select(
        "method",
        "host",
        path=parts.struct[0],
        query=_or_null(parts.struct[1].str.strip_prefix("?")),
        valid=((target != "") & (method.is_not_null() | target.str.starts_with("/"))).fill_null(False),
        idle=text.str.starts_with("- ").fill_null(False),  # a load balancer's "- - - "
    )


def decode_client(texts: pl.Series) -> pl.DataFrame:
    """The first address of a list, without port or brackets."""
    text = pl.col("text")
    if texts.str.contains(r"[,\[ ]|^[^:]*:[^:]*$").any():
        text = text.str.replace(r"^(?i:unknown),\s*", "").str.extract(r"[^, ]+", 0)
        text = text.str.replace(r"^\[(.*)\](?::\d+)?$|^([^:]*):\d+$", "$1$2")
    return texts.to_frame("text").select(_or_null(text))


def decode_forwarded(texts: pl.Series) -> pl.DataFrame:
    """The field's first address or, in what trails a Combined line, the first that opens a quoted or last field."""
    return decode_client(texts.str.extract(f'(?:^ ?|")(?:unknown, *)?({_ADDRESS})(?:[,"]|$)'))


def decode_cookie(texts: pl.Series, name: str) -> pl.DataFrame:
    """The named cookie, from a Cookie header or from a field that holds its value alone."""
    value = pl.col("text").str.extract(rf'(?:^|[;"+ ]){pl.escape_regex(name)}=([^;" ]+)')
    return texts.to_frame("text").select(value.fill_null(pl.col("text").str.extract(r'^[^=;" ]+=*$', 0)))


def _or_null(text: pl.Expr) -> pl.Expr:
    return pl.when(text != "").then(text)
