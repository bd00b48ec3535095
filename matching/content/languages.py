"""The languages that have a Snowball stemmer, a list of stop words, or both."""

from functools import cache

import Stemmer
import stop_words

from matching.errors import InputError

NO_LANGUAGE = "none"
STEMMED = frozenset(name for name in Stemmer.algorithms() if "porter" not in name)
LISTED = frozenset(stop_words.AVAILABLE_LANGUAGES)


def language_named(name: str) -> str:
    """`German`, `de` and `de-AT` are all `german`."""
    plain = name.strip().lower()
    language = stop_words.LANGUAGE_MAPPING.get(plain.replace("_", "-").partition("-")[0], plain)
    if language not in STEMMED | LISTED | {NO_LANGUAGE}:
        known = ", ".join(sorted(STEMMED | LISTED))
        raise InputError(f"--language {name!r} is not known. Use `{NO_LANGUAGE}` or one of: {known}.")
    return language


@cache
def stop_words_of(language: str) -> frozenset[str]:
    return frozenset(stop_words.get_stop_words(language) if language in LISTED else ())
