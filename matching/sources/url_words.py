"""The words of an address, which describe a page that has no text."""

import polars as pl

_HOST = r"^[^/]+"
_PARAMETER_NAME = r"[?&][^=&]*="
_EXTENSION = r"(?i)\.(?:[sxp]?html?|php\d?|aspx?|jsp|cfm|cgi|pl|do|txt|pdf|xml|md|docx?|wpd|ps|gif|jpe?g|png)\b"
_UUID = r"(?i)[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
# Hashes and short links: long hexadecimal, or letters and digits that keep taking turns.
_OPAQUE = r"^[0-9a-fA-F]{8,}$|\d\pL{1,3}\d+\pL|\pL\d+\pL{1,3}\d"
# These say what kind of file a page is. Beside one or two telling words, they would make all pages look alike.
_STRUCTURE = (
    r"(?i)\b(?:story|stories|articles?|posts?|pages?|blogs?|wiki|docs?|content|node|items?|entry|view|detail|details"
    r"|archives?|category|categories|tags?|topics?|threads?|index|default|main|html?|amp|cgi|bin|www|files?|images?)\b"
)


def url_words(keys: pl.Series) -> pl.Series:
    """`/Reviews/golfClubs2026.html?id=9f3a77c1` is `Reviews golf Clubs`. A page key is already percent-decoded."""
    path = keys.str.replace(_HOST, "").str.replace_all(f"{_PARAMETER_NAME}|{_EXTENSION}|{_UUID}|%[0-9A-F]{{2}}", " ")
    tokens = path.str.extract_all(r"[\pL\pM\pN]+").list.filter(~pl.element().str.contains(_OPAQUE)).list.join(" ")
    parted = tokens.str.replace_all(r"\B(\p{Ll})(\p{Lu})", "$1 $2").str.replace_all(
        r"(\p{Lu})(\p{Lu}\p{Ll}{2})", "$1 $2"
    )
    parted = parted.str.replace_all(_STRUCTURE, " ")
    return parted.str.extract_all(r"[\pL\pM]{2,}|\p{Han}").list.join(" ").fill_null("")
