"""Brand safety: finding the pages that are about death or personal loss, disaster, crime, hate or sex.

`data/harms.tsv` holds the evidence. A term weighs 3 if it is nearly always meant literally, 2 if mostly, and 1 if it
only supports others; spellings joined by `/` are one term. An `idiom` hides the terms within it. `harmless` words, of
fiction, games, cooking or advice, raise what it takes to call a page unsafe, and so does a text's length.
"""

from collections.abc import Sequence
from functools import cache
from importlib.resources import files as package_files

import polars as pl

from matching.content.keywords import keywords_in
from matching.content.pages import page_wording, visible_text
from matching.content.words import phrases_in, spaced
from matching.safety.risks import OWN_WORDS

OTHER_LANGUAGES = (
    "Brand safety knows English, and the commonest terms in German, French, Spanish, Italian, Portuguese and Dutch. "
    "Put sections with grim news on the --blocklist."
)

_LITERAL = 3
_OPENING = r"^\s*((?:\S+\s*){0,40})"
_WORDS_SHOWN = 5
_WEIGHT, _POINTS = pl.col("weight"), pl.col("points")
# 3 points for a headline, 5 for 100 words, 13 for 1,000; and up to twice as many on a page with harmless words.
# One such word counts nothing, since it may only say where it happened: "Two killed in shooting at golf club".
_HARMLESS = pl.when(pl.col("harmless") > 1).then(pl.col("harmless").clip(0, 5)).otherwise(0)
_NEEDED = (0.8 * pl.col("length") ** 0.4).clip(_LITERAL) * (1 + 0.2 * _HARMLESS)


def harms_in(pages: pl.DataFrame, unsafe_words: Sequence[str] = ()) -> pl.DataFrame:
    """(row, harm, words) for each harm that a page is about, with the terms that say so.

    A report gives its news first, so the title and the opening are each judged apart from the whole.
    One of the site's own `unsafe_words` is enough, anywhere.
    """
    parts = page_wording(pages), spaced(pages["text"].str.extract(_OPENING)), spaced(pages["title"])
    found = [_terms_in(part) for part in parts]
    # A term that is all there is, as in /tag/grief, is no figure of speech.
    is_all = (_WEIGHT > 1) & (pl.col("phrase") == parts[0].gather(found[0]["row"]))
    found[0] = found[0].with_columns(weight=pl.when(is_all).then(_LITERAL).otherwise(_WEIGHT))
    harmless = found[0].filter(harm="harmless").group_by("row").agg(harmless=pl.len())
    evidence = pl.concat(map(_evidence, parts, found)).join(harmless, on="row", how="left", maintain_order="left")
    unsafe = evidence.filter(_POINTS >= _NEEDED).unique(["row", "harm"], keep="first", maintain_order=True)
    harms = unsafe.select("row", "harm", "words")
    if not unsafe_words:
        return harms
    own = keywords_in(visible_text(pages), pl.Series(unsafe_words)).sort("row").group_by("row", maintain_order=True)
    words = pl.col("term").sort().head(_WORDS_SHOWN)
    return pl.concat([harms, own.agg(harm=pl.lit(OWN_WORDS), words=words)])


def _as_written(phrases: pl.Expr) -> pl.Expr:
    return phrases.str.strip_chars().str.replace_all(" +", " ")


def _evidence(wording: pl.Series, found: pl.DataFrame) -> pl.DataFrame:
    """(row, harm, words, points, length). Weak terms at most double the strong ones; other harms' terms count half."""
    harmful = found.filter(~pl.col("harm").is_in(["harmless", "idiom"]))
    harmful = harmful.with_columns(points=_WEIGHT * pl.when(pl.col("uses") > 1).then(1.5).otherwise(1))
    distinct = harmful.group_by("row", "phrase").agg(_POINTS.max(), _WEIGHT.max())
    of_page = distinct.group_by("row").agg(total=_POINTS.sum(), telling=_WEIGHT.filter(_WEIGHT > 1).sum())
    words = pl.col("phrase").sort_by(-_POINTS, "phrase").head(_WORDS_SHOWN)
    of_harm = harmful.group_by("row", "harm").agg(
        strong=_POINTS.filter(_WEIGHT > 1).sum(),
        weak=_POINTS.filter(_WEIGHT == 1).sum(),
        supporters=(_WEIGHT == 1).sum(),
        words=_as_written(words),
    )
    # One term of weight 2 with little support is how a figure of speech looks, however often it is used.
    literal = of_harm.join(of_page, on="row").filter(pl.max_horizontal("telling", "supporters") >= _LITERAL)
    own = pl.col("strong") + pl.min_horizontal("strong", "weak")
    others = pl.col("total") - pl.col("strong") - pl.col("weak")
    length = wording.str.count_matches(" ", literal=True).gather(literal["row"]) / 2
    return literal.select("row", "harm", "words", points=own + pl.min_horizontal(own, others) / 2, length=length)


def _terms_in(wording: pl.Series) -> pl.DataFrame:
    """(row, harm, term, weight, phrase, uses)."""
    found = phrases_in(wording, _lexicon()["phrase"], longest_only=True).join(_lexicon(), on="phrase")
    return found.group_by("row", "harm", "term", "weight").agg(pl.col("phrase").min(), uses=pl.len())


@cache
def _lexicon() -> pl.DataFrame:
    """(harm, weight, term, phrase), with a row for each spelling."""
    text = (package_files("matching.safety") / "data" / "harms.tsv").read_bytes()
    table = pl.read_csv(text, separator="\t", quote_char=None)
    terms = table.select("harm", "weight", term=pl.col("terms").str.split(", ")).explode("term")
    spellings = terms.with_columns(phrase=pl.col("term").str.split("/")).explode("phrase")
    return spellings.with_columns(phrase=spaced(spellings["phrase"]))
