"""The languages that have a Snowball stemmer, a list of stop words, or both."""

from functools import cache
from typing import TYPE_CHECKING

import Stemmer
import stop_words

from matching.errors import InputError

if TYPE_CHECKING:  # the settings import this file, and `--help` must not wait for Polars
    import polars as pl

ENGLISH, NO_LANGUAGE = "english", "none"
STEMMED = frozenset(name for name in Stemmer.algorithms() if "porter" not in name)
LISTED = frozenset(stop_words.AVAILABLE_LANGUAGES)
# Text is in another language than expected if, of enough words, a share are its stop words, and clearly more.
_ENOUGH_WORDS, _STOP_SHARE, _LEAD = 50, 0.2, 1.3


def language_named(name: str) -> str:
    """`German`, `de` and `de-AT` are all `german`."""
    plain = name.strip().lower()
    language = stop_words.LANGUAGE_MAPPING.get(plain.replace("_", "-").partition("-")[0], plain)
    if language not in STEMMED | LISTED | {NO_LANGUAGE}:
        known = ", ".join(sorted(STEMMED | LISTED))
        raise InputError(f"--language {name!r} is not known. Use `auto`, `{NO_LANGUAGE}` or one of: {known}.")
    return language


@cache
def stop_words_of(language: str) -> frozenset[str]:
    return frozenset(stop_words.get_stop_words(language) if language in LISTED else ())


def likely_language(uses: "pl.DataFrame", expected: str) -> str:
    """The language of a text's (word, uses): the expected one, unless the stop words or the script clearly say another.

    `NO_LANGUAGE` stands for one that is not English and cannot be named.
    """
    if expected not in LISTED:
        return expected
    total = int(uses["uses"].sum())

    def share(words: "pl.Series") -> float:
        return int(uses.filter(words)["uses"].sum()) / max(total, 1)

    listed = {name: share(uses["word"].is_in(list(stop_words_of(name)))) for name in sorted(LISTED)}
    best = max(listed, key=lambda name: listed[name])
    if total >= _ENOUGH_WORDS and listed[best] > max(_STOP_SHARE, _LEAD * listed[expected]):
        return best
    other_script = share(uses["word"].str.contains(r"[\p{L}--\p{Latin}]")) > 0.5
    return NO_LANGUAGE if expected == ENGLISH and other_script else expected
