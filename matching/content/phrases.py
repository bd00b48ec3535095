"""Finding whole words and phrases in pages, in any case."""

import polars as pl

from matching.content.classified import as_articles
from matching.urls import url_words

# A script without spaces is matched character by character. `+` and `#` count, so that `C++` is not `C`.
_ALONE = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}+#"
_TOKEN = rf"[{_ALONE}]|[[\pL\pM\pN]--[{_ALONE}]]+"


def spaced(texts: pl.Series) -> pl.Series:
    """Each word in lower case between spaces of its own, so that a phrase is a substring only as whole words."""
    folded = texts.str.normalize("NFKC").str.to_lowercase().str.replace_many(["ß", "ς", "\xad"], ["ss", "σ", ""])
    return " " + folded.str.extract_all(_TOKEN).list.join("  ") + " "


def page_wording(pages: pl.DataFrame) -> pl.Series:
    """All that a reader sees of each page, `spaced`: its title, its whole text and its address."""
    pages = as_articles(pages)
    address = pl.when(pl.col("url").is_not_null()).then(url_words(pages["page"]))
    return spaced(pages.select(pl.concat_str("title", "text", address, separator=" ", ignore_nulls=True)).to_series())


def phrases_in(wording: pl.Series, phrases: pl.Series, longest_only: bool = False) -> pl.DataFrame:
    """(row, phrase) for each occurrence, or only for those that are not part of a longer one. Both are `spaced`."""
    longest_first = sorted(set(phrases), key=len, reverse=True)
    found = wording.str.extract_many(longest_first, overlapping=not longest_only, leftmost=longest_only)
    return found.to_frame("phrase").with_row_index("row").explode("phrase").drop_nulls()
