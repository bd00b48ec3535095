"""The one filter for personal data: which columns and cells of a user's table no model or state may keep.

What *names* a person, such as a surname or a phone number, is kept nowhere, not even as a hash, since a guess can be
tried against it. A *pseudonym*, such as a user id, is what a CTR model learns tastes by: it may be kept as a hash, but
never as it is.
"""

import re
from dataclasses import replace

import polars as pl

from matching.tables.cells import Cells, as_text
from matching.tables.column_types import words_of
from matching.urls import EMAIL

_PERSON = (
    "(?:user|visitor|viewer|reader|customer|client|member|subscriber|account|person|contact|profile|buyer|session)"
)
# These are searched in a header's words. `is_phone` and `ip_country` describe a visitor, and do not name one.
_NAMES_A_PERSON = re.compile(
    rf"\b(?:\w*emails?\w*|mail|(?:{_PERSON}|remote|real|src|source)?ip[sv]?|\w*addr(?:ess(?:es)?)?|forwarded|xff|street"
    r"|(?:user)?logins?|password|token|ssn|social security|passport|iban|(?:credit ?)?card ?(?:number|no)|credit ?card"
    r"|dob|(?:date ?of ?)?birth ?(?:day|date)?"
    rf"|(?:{_PERSON}|first|middle|last|full|real|sur|fore|given|family|maiden|nick|screen|display) ?name|[fl]name"
    r"|(?:vor|nach)name|(?:phone|mobile|cell|tel|fax) ?(?:number|num|no|nr)|tele(?:phone|fon)|msisdn)\b"
    rf"|^(?:(?:{_PERSON}|home|work|mobile|cell|billing|shipping|hashed) ?)?(?:phone|tel)(?: hash)?$"
    r"|^name$|^(?:remote|auth) user$"
)
_IS_A_PSEUDONYM = re.compile(
    rf"\b(?:cookies?|fingerprint|[gu]?uid|idf[av]|[ag]aid|ppid|user ?agent|{_PERSON} ?(?:ids?|key|hash|number|no)"
    r"|(?:device|cookie|anonymous|advertising) ?ids?)\b|^(?:hashed )?(?:user|visitor|customer|session)$"
)
_ONLY_DESCRIBES = re.compile(
    r"^(?:is|has|num|n|days since) | (?:count|country|region|state|type|domain|provider|version|year|verified|enabled"
    r"|opt ?in|consent|subscriber|campaign|sent|opens|opened|clicks|rate)$"
)
_KINDS_OF_VISITOR = 5  # such as new, returning and guest; more words than this under `user` are logins

# Polars and `re` both run these. With no leading repeat, a search is linear in either.
_OCTET = r"(?:25[0-5]|2[0-4][0-9]|1[0-9][0-9]|[1-9]?[0-9])"
_GROUP = r"[0-9a-fA-F]{1,4}"
_EMAIL = r"[\w.+-]" + EMAIL.removeprefix(r"[\w.+-]+")
_IP = (
    rf"(?:^|[^0-9.]){_OCTET}(?:\.{_OCTET}){{3}}(?:$|[^0-9])"
    rf"|\b[23fF][0-9a-fA-F]{{3}}(?:(?::{_GROUP}){{7}}|(?::{_GROUP}){{0,6}}::)"
)
_PHONE = r"^(?:tel:)?(?:\+[1-9](?:[ ()-]{0,2}[0-9]){8,14}|(?:\([2-9][0-9]{2}\) ?|[2-9][0-9]{2}-)[0-9]{3}-[0-9]{4})$"
CONTACT_DETAIL = re.compile(f"{_EMAIL}|{_IP}|{_PHONE}")
_VERSION = r"\b[A-Z][A-Za-z]+/[0-9.]+"  # Chrome/120.0.0.0 is no IP address


def names_a_person(column: str) -> bool:
    """By the words of `last_name`, `clientIP` or `X-Forwarded-For`."""
    return _says(column, _NAMES_A_PERSON)


def is_pseudonym(column: str) -> bool:
    """By the words of `user`, `visitorId` or `cookie`."""
    return _says(column, _IS_A_PSEUDONYM)


def _says(column: str, pattern: re.Pattern[str]) -> bool:
    words = words_of(re.sub(r"\d", " ", column))
    return not _ONLY_DESCRIBES.search(words) and bool(pattern.search(words))


def holds_contact_detail(texts: pl.Series) -> pl.Series:
    """An e-mail or IP address anywhere in the cell, or a phone number as all of it."""
    texts = texts.str.normalize("NFKC").str.replace_all(_VERSION + r"($|[ ;)])", "$1")
    return texts.str.contains(CONTACT_DETAIL.pattern).fill_null(False)


def without_personal_data(cells: Cells) -> Cells:
    """With each cell that names a person emptied. If that is half of them, the rest do so in some other way."""
    column = cells.values.name
    nothing = replace(cells, values=pl.repeat(None, len(cells.values), dtype=pl.String, eager=True).alias(column))
    if names_a_person(column):
        return nothing
    if cells.values.dtype.is_numeric() or cells.values.dtype.is_temporal():
        return cells
    texts = as_text(cells)
    distinct = texts.drop_nulls().unique()
    if is_pseudonym(column) and (~distinct.str.contains(r"\d")).sum() > max(_KINDS_OF_VISITOR, len(distinct) / 2):
        return nothing
    found = texts.is_in(distinct.filter(holds_contact_detail(distinct)).implode()).fill_null(False)
    if not found.any():
        return cells
    return nothing if 2 * found.sum() >= texts.count() else replace(cells, values=texts.set(found, None))


def without_personal_pages(pages: pl.Series) -> pl.Series:
    """An IP address in a path is left, since it may be an article's subject."""
    return pages.set(pages.str.contains(rf"{_EMAIL}|\?.*(?:{_IP})").fill_null(False), None)
