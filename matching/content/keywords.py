"""Finding a user's keywords in texts, however either is spelt: case, accents, apostrophes and Unicode forms aside."""

import polars as pl

from matching.content.words import MATCHED_ALONE, phrases_in, respelt

_APOSTROPHE = "\u02bc"  # Unicode counts this one as a letter, so it stays within its word
_APOSTROPHES = "'\u2019\u2018`\u00b4\u2032\u02bb\uff07"
# Signs that would otherwise turn into letters and join their word, as the trade mark does.
_SIGNS = "\u2122\u2120"
# Accents, Hebrew and Arabic vowel points, and what cannot be seen. Other scripts' marks tell words apart.
_IGNORED = r"[\u0300-\u036f\u0640\u064b-\u065f\u0670\p{Cf}\ufe00-\ufe0f[\u0591-\u05c7&&\p{Mn}]]"
# Unicode does not take these apart into a letter and its mark.
_PLAIN_LETTERS = {
    "ø": "o",
    "ł": "l",
    "đ": "d",
    "ð": "d",
    "ħ": "h",
    "ı": "i",
    "æ": "ae",
    "œ": "oe",
    "þ": "th",
    "ß": "ss",
    "ς": "σ",
}
_NO_WORD = r"[^\pL\pM\pN+#]"
_GAP = rf"{_NO_WORD}{{2,}}|[{_NO_WORD}-- ]"  # not a single space, which would be replaced for nothing
_SPELT_OUT = {"ä": "ae", "ö": "oe", "ü": "ue", "ø": "oe", "å": "aa"}


def keywords_in(texts: pl.Series, keywords: pl.Series) -> pl.DataFrame:
    """(row, term) for each keyword, as it was typed, that a text has as a whole word or phrase.

    An apostrophe both parts and joins: "McDonald's" has the keywords `mcdonald` and `mcdonalds`.
    """
    spelt_out = keywords.str.normalize("NFC").str.to_lowercase().str.replace_many(_SPELT_OUT)
    spellings = (phrases for spelt in (keywords, spelt_out) for phrases in _readings(spelt))
    sought = pl.concat(pl.DataFrame({"term": keywords, "phrase": phrases}) for phrases in spellings)
    sought = sought.filter(pl.col("phrase").str.contains(r"\S")).unique()
    if sought.is_empty():
        return pl.DataFrame(schema={"row": pl.UInt32, "term": pl.String})
    wordings = respelt(texts.fill_null(""), lambda pieces: [words.str.slice(1) for words in _readings(pieces)])
    found = pl.concat(phrases_in(" " + wording, sought["phrase"]) for wording in wordings)
    return found.join(sought, on="phrase").select("row", "term").unique()


def _readings(texts: pl.Series) -> tuple[pl.Series, pl.Series]:
    """The texts' words in plain letters with a space on either side: parted at their apostrophes, and joined there."""
    marked = texts.str.replace_many(dict.fromkeys(_APOSTROPHES, _APOSTROPHE) | dict.fromkeys(_SIGNS, " "))
    plain = (
        marked.str.normalize("NFKD").str.replace_all(_IGNORED, "").str.to_lowercase().str.replace_many(_PLAIN_LETTERS)
    )
    # Korean has spaces, but joins particles and endings to its words.
    plain = " " + plain.str.normalize("NFC").str.replace_all(rf"[{MATCHED_ALONE}\p{{Hangul}}]\pM*", " $0 ") + " "
    parted, joined = (plain.str.replace_all(_APOSTROPHE, gap, literal=True) for gap in (" ", ""))
    return parted.str.replace_all(_GAP, " "), joined.str.replace_all(_GAP, " ")
