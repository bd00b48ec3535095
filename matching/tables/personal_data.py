"""Knowing the columns and the cells that name a person, which a state must not store."""

import re
import unicodedata
from dataclasses import replace

import polars as pl

from matching.tables.cells import Cells, as_text
from matching.urls import EMAIL

_OCTET = r"(?:25[0-5]|2[0-4][0-9]|1[0-9][0-9]|[1-9]?[0-9])"
_GROUP = r"[0-9a-fA-F]{1,4}"
EMAIL_ADDRESS = r"[\w.+-]" + EMAIL.removeprefix(r"[\w.+-]+")
IP_ADDRESS = (
    rf"(?:^|[^0-9.]){_OCTET}(?:\.{_OCTET}){{3}}(?:$|[^0-9])"
    rf"|\b[23fF][0-9a-fA-F]{{3}}(?:(?::{_GROUP}){{7}}|(?::{_GROUP}){{0,6}}::)"
)
_WORD = re.compile(r"[A-Z]{2,}s?(?![a-z])|[A-Z]?[a-z]+")
_PERSON = (
    r"(?:user|visitor|viewer|reader|customer|client|member|subscriber|account|person|contact|profile|buyer|session)"
)
# Of a name's words, joined by spaces. `user_age` and `is_phone` describe a visitor, and do not name one.
_NAMES_A_PERSON = re.compile(
    rf"\b(?:\w*emails?\w*|mail|(?:{_PERSON}|remote|real|src|source)?ip[sv]?|\w*addr(?:ess(?:es)?)?|forwarded|xff"
    r"|logins?|cookies?|password|token|fingerprint|[gu]?uid|idf[av]|[ag]aid|ppid|ssn|dob|birth ?(?:day|date)?"
    rf"|{_PERSON} ?(?:ids?|name|key|hash|number|no)|(?:device|cookie|anonymous|advertising) ?ids?"
    r"|(?:first|last|full|sur|given|family|nick|screen|display) ?name|(?:phone|mobile|tel) ?(?:number|no)|telephone)\b"
    rf"|^(?:{_PERSON} )?(?:phone|tel)$|^(?:remote |auth |hashed )?(?:user|visitor|customer|session)$"
)
ADDRESS = re.compile(f"{EMAIL_ADDRESS}|{IP_ADDRESS}")


def names_a_person(column: str) -> bool:
    """By the words of `user_email`, `clientIP` or `X-Forwarded-For`."""
    words = " ".join(_WORD.findall(unicodedata.normalize("NFKC", column))).lower()
    return not words.startswith(("is ", "has ")) and bool(_NAMES_A_PERSON.search(words))


def holds_address(texts: pl.Series) -> pl.Series:
    return texts.str.normalize("NFKC").str.contains(ADDRESS.pattern).fill_null(False)


def without_addresses(cells: Cells) -> Cells:
    """Cells with an e-mail or IP address are emptied. If that is most, the rest name people in some other way."""
    if cells.values.dtype.is_numeric():
        return cells
    texts = as_text(cells)
    found = holds_address(texts)
    if not found.any():
        return cells
    return replace(
        cells, values=texts.clear(len(texts)) if 2 * found.sum() >= texts.count() else texts.set(found, None)
    )


def without_personal_pages(keys: pl.Series) -> pl.Series:
    """An IP address in a path is left, since it may be an article's subject."""
    return keys.set(keys.str.contains(rf"{EMAIL_ADDRESS}|\?.*(?:{IP_ADDRESS})").fill_null(False), None)


# Polars and `re` both run these. With no leading repeat, a search is linear in either.
