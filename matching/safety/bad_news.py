"""Bad news about an advertiser: a recall, a fine, a scandal. Such a page is safe for every ad but that advertiser's.

A page is about it if its opening names the advertiser in a sentence that has a term of `data/bad_news.txt`. A mistake
costs one ad one page, so this leans towards finding it.
"""

import re
from functools import cache
from importlib.resources import files as package_files

import polars as pl

from matching.content.keywords import keywords_in
from matching.content.pages import as_articles
from matching.safety.classifier import builtin_classifier
from matching.urls import url_words

_OPENING = 1_000  # characters
_LEAD = 2  # a page is about whoever its first two sentences name, so the bad news may stand in the next one
_SENTENCE_END = r"(\w{2}[.!?]+[\"'”’]?)\s+([^a-z\s])"
_LOOKALIKES = (
    r"recall(s|ed|ing)? (his|her|their|my|how|when|that|being|the (day|time|moment|night))|total recall"
    r"|crash (test|course|rating|diet|protection|safety|pad)|no complaints|fraud (protection|prevention|detection)"
    r"|to settle (in|down|into)"
)
_LEGAL_FORM = (
    r"(?i)(\.(com|net|org|io|co\.uk|de|fr)|[\s,]+(& )?(ltd|limited|inc|llc|llp|plc|corp|corporation|co|company|group"
    r"|holdings?|gmbh|ag|se|kg|s\.?a|s\.?p\.?a|s\.?r\.?l|[bn]\.?v|uk|usa?|europe|international)\.?)+$"
)
_TRADE = (
    r"(?i)\s+(bank|motors?|cars|air ?lines|airways|air|energy|insurance|foods?|hotels?|stores?|mobile|telecom"
    r"|pharma(ceuticals)?|technologies|software|systems|travel|holidays|finance|financial|media|electronics)$"
)
_NOTE = r"(?i)\s*[(\[].*|\s+[-–|]\s.*|^the\s+"
_ACTS = r"['’]s\b|\s(?i:has|have|is|was|said|says|will|to|faces|admits|shares|boss|customers|staff)\b"
_FOUND = pl.Schema({"row": pl.UInt32, "term": pl.String, "evidence": pl.String})


def bad_news_about(pages: pl.DataFrame, advertisers: pl.Series) -> pl.DataFrame:
    """(row, term, evidence): `term` is one of the advertisers, and `evidence` the words that make the news bad."""
    shown = as_articles(pages)
    address = pl.when(pl.col("url").is_not_null()).then(url_words(shown["page"]))
    parts = pl.col("title").replace("", None), pl.col("text").str.head(_OPENING), address
    openings = shown.select(opening=pl.concat_str(parts, separator="\n", ignore_nulls=True)).with_row_index("row")
    openings = openings.filter(_plain(pl.col("opening")).str.contains(_whole(_bad_news())))
    if openings.is_empty():
        return _FOUND.to_frame()
    sentences = _beside_bad_news(openings)
    names = _names(advertisers)
    named = keywords_in(sentences["sentence"], names["name"].unique())
    found = sentences[named["row"]].with_columns(name=named["term"]).join(names, on="name")
    uses = found["is_word", "name", "is_whole", "opening"].iter_rows()
    meant = [not is_word or _is_name(*use) for is_word, *use in uses]
    found = found.filter(pl.Series(meant, dtype=pl.Boolean)).sort("row", "term", "place")
    return found.unique(["row", "term"], keep="first", maintain_order=True).select(_FOUND.names())


def _beside_bad_news(openings: pl.DataFrame) -> pl.DataFrame:
    """(row, opening, place, sentence, evidence) for the sentences in which a name would be that of the culprit."""
    split = pl.col("opening").str.replace_all(_SENTENCE_END, "$1\n$2").str.extract_all("[^\n]+")
    sentences = openings.with_columns(sentence=split).explode("sentence")
    own = _plain(pl.col("sentence")).str.replace_all(_LOOKALIKES, "").str.extract(_whole(_bad_news()), 0)
    sentences = sentences.with_columns(place=pl.int_range(pl.len()).over("row"), evidence=own)
    near = (pl.when(pl.col("place") < _LEAD).then(pl.col("evidence").shift(step).over("row")) for step in (-1, 1))
    return sentences.with_columns(pl.coalesce("evidence", *near)).drop_nulls("evidence")


def _names(advertisers: pl.Series) -> pl.DataFrame:
    """(term, name, is_whole, is_word): how a report would call each. "Pennywick Bank plc" is also "Pennywick"."""
    full = pl.col("term").str.replace_all(_NOTE, "").str.replace(_LEGAL_FORM, "").str.strip_chars()
    names = advertisers.to_frame("term").with_columns(name=pl.concat_list(full, full.str.replace(_TRADE, "")))
    names = names.explode("name").filter(pl.col("name").str.contains(r"\pL.|.\pL")).unique()
    names = names.with_columns(is_whole=pl.col("name") == full)
    return names.with_columns(is_word=builtin_classifier().vocabulary.knows(names["name"]))


def _is_name(name: str, is_whole: bool, opening: str) -> bool:
    """Whether a name that is also a word, such as Next or Shell, is used as a name.

    A capital proves that only within a sentence, and not in "Next Tuesday" or for a part of the name, as "British" is
    of "British Airways". Else what follows must suit a company.
    """
    has_capitals = opening != opening.lower()
    for use in re.finditer(rf"(?<!\w){re.escape(name)}(?!\w)", opening, re.IGNORECASE):
        if has_capitals and use[0].islower() and not name.islower():
            continue
        before, after = opening[: use.start()], opening[use.end() :]
        stands_out = not use[0].islower() and re.search(r"\b[a-zß-ÿ]+,? $", before) and not re.match(r" [A-Z]", after)
        is_acting = re.match(_ACTS, after) or re.match(rf"\s(?:{_bad_news()})\b", after.lower())
        if is_acting or (is_whole and (stands_out or (" " in name and not use[0].islower()))):
            return True
    return False


def _plain(texts: pl.Expr) -> pl.Expr:
    unaccented = texts.str.to_lowercase().str.normalize("NFKD").str.replace_all(r"\pM", "")
    return unaccented.str.replace_many(["ß", "ł"], ["ss", "l"])


def _whole(pattern: str) -> str:
    return rf"(?-u:\b)(?:{pattern})(?-u:\b)"


@cache
def _bad_news() -> str:
    """One pattern. With Unicode's classes and word boundaries it would be many times slower."""
    lines = (package_files("matching.safety") / "data" / "bad_news.txt").read_text("utf-8").splitlines()
    terms = "|".join(line for line in lines if not line.startswith("#"))
    return terms.replace(r"\w", "[a-z0-9]").replace(r"\d", "[0-9]").replace(r"\S", "[!-~]")
