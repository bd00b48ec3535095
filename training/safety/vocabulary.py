"""The terms that the classifier knows: the term lists, the words of the texts, and those of pretrained models."""

import json
import unicodedata
from pathlib import Path

import polars as pl
from lingua import LanguageDetectorBuilder
from word_vectors import english_words, spellings

from matching.safety.passages import Language, words_of

_TERMS = Path(__file__).parent / "terms"
_EUROPEAN = {"GERMAN", "FRENCH", "SPANISH", "ITALIAN", "PORTUGUESE", "DUTCH", "POLISH"}


def language_of(file: Path) -> Language:
    return Language.ENGLISH if file.stem.startswith("en") else Language.EUROPEAN


def listed_terms() -> pl.DataFrame:
    """(term, language, kind, weight, is_stem). A line of terms/*.tsv is a kind, a weight and its terms.

    A term weighs 4 if even fiction seldom uses it, 3 if it is nearly always meant literally, 2 if mostly, and 1 if
    it only supports others. `fiction` terms speak of stories and games, and `harmless` ones of sport, food and the
    like. An `idiom` hides the words within it, and `stem*` covers longer words.
    """
    rows = [
        (term, language_of(file).value, kind, int(weight), term.endswith("*"))
        for file in sorted(_TERMS.glob("*.tsv"))
        for kind, weight, terms in (line.split("\t") for line in file.read_text().splitlines())
        for term in terms.replace("/", ", ").split(", ")
    ]
    terms = pl.DataFrame(rows, ["term", "language", "kind", "weight", "is_stem"], orient="row")
    return terms.with_columns(term=words_of(terms["term"]).list.join(" "))


def entries(texts: pl.DataFrame, cache: Path) -> pl.DataFrame:
    """(term, language, spelling): the spelling is what the sentence model is shown."""
    spelt = spellings()
    own = texts.select(term=words_of(texts["title"] + " " + texts["text"]), language="language").explode("term")
    listed = listed_terms().select("term", "language")
    within = listed.with_columns(pl.col("term").str.split(" ")).explode("term")
    english = pl.DataFrame({"term": sorted(english_words()), "language": Language.ENGLISH.value})
    known = pl.concat([own, listed, within, english], how="vertical_relaxed").drop_nulls()
    guessed = _by_language(sorted(spelt), cache)
    guessed = guessed.filter((pl.col("language") != Language.UNREAD) | ~pl.col("term").is_in(known["term"].implode()))
    every = pl.concat([known, guessed], how="vertical_relaxed")
    every = every.select(
        term=words_of(every["term"]).list.join(" "), language="language", spelling=every["term"].replace(spelt)
    )
    # An address has no accents, and is all that some pages have.
    accented = every.join(listed, on=["term", "language"], how="semi").filter(pl.col("term").str.len_chars() > 5)
    plain = accented.with_columns(pl.col("term").map_elements(without_accents, pl.String))
    plain = plain.filter(~pl.col("term").str.contains(" "))
    unique = pl.concat([every, plain]).unique(["term", "language"], keep="first").sort("language", "term")
    unknown = pl.DataFrame({"term": [""], "language": [Language.UNREAD.value], "spelling": [""]})
    return pl.concat([unknown, unique], how="vertical_relaxed").cast({"language": pl.UInt8})


def without_accents(term: str) -> str:
    return unicodedata.normalize("NFKD", term.replace("ł", "l")).encode("ascii", "ignore").decode()


def _by_language(words: list[str], cache: Path) -> pl.DataFrame:
    """(term, language), by Lingua's judgement of each word. A word may be in both readable languages."""
    chances = json.loads(cache.read_text()) if cache.exists() else {}
    if new := [word for word in words if word not in chances]:
        detector = LanguageDetectorBuilder.from_all_languages_with_latin_script().build()
        for word in new:
            found = {each.language.name: each.value for each in detector.compute_language_confidence_values(word)}
            top = max(found.values()) or 1
            chances[word] = found["ENGLISH"] / top, max(found[name] for name in _EUROPEAN) / top
        cache.write_text(json.dumps(chances))
    rows = [
        (word, language.value)
        for word in words
        for language, holds in (
            (Language.ENGLISH, chances[word][0] > 0.8),
            (Language.EUROPEAN, chances[word][1] > 0.6),
            (Language.UNREAD, max(chances[word]) < 0.35),
        )
        if holds
    ]
    return pl.DataFrame(rows, ["term", "language"], orient="row")
