"""The model-written texts, and the variations of them that the classifier is taught on."""

import random
import re
from pathlib import Path

import polars as pl
from vocabulary import language_of, listed_terms

from matching.safety.passages import Language, words_of
from matching.safety.risks import RISKS

_TEXTS = Path(__file__).parent / "texts"
_DIES = re.compile(r"(?i)\b(dies|died|dead at|passes away|obituary|gestorben|verstorben|décès|est mort)\b")
_STANDS_ALONE = 25  # words: the sentence below a headline often says too little without it


def written_texts() -> pl.DataFrame:
    """(source, language, file, risks, title, text). A line is `[title | ]text`, below `# its risks` or `# safe`."""
    rows, risks = [], []
    for file in sorted(_TEXTS.glob("*.txt")):
        for line in file.read_text().splitlines():
            if line.startswith("# "):
                risks = [risk for risk in line[2:].split() if risk != "safe"]
                assert set(risks) <= set(RISKS), line
            else:
                title, _, text = line.partition(" | ")
                rows.append((language_of(file).value, file.stem[:2], risks, title, text))
    schema = {"language": int, "file": str, "risks": pl.List(pl.String), "title": str, "text": str}
    return pl.DataFrame(rows, schema, orient="row").with_row_index("source")


def variations(texts: pl.DataFrame, rounds: int) -> pl.DataFrame:
    """(source, risks, text, weight): each text whole, in parts, and run together with others of its language.

    So a passage of any length is seen with either label, and a grim opening stays grim when a calm sentence follows.
    """
    chance, rows = random.Random(0), []
    for _, alike in texts.sort("file", "source").group_by("file", maintain_order=True):
        written = alike.select("source", "risks", "title", "text").rows()
        by_risks: dict[tuple[str, ...], list[str]] = {}
        for _, risks, title, text in written:
            by_risks.setdefault(tuple(risks), []).append(f"{title}. {text}")
        for source, risks, title, text in written:
            whole = f"{title}. {text}"
            rows += [(source, risks, whole, 1 / rounds)] * rounds
            if text:
                rows.append((source, risks, title, 0.25))
            if len(text.split()) >= _STANDS_ALONE:
                rows.append((source, risks, text, 0.4))
            if "death" in risks and _DIES.search(title):  # an obituary is mostly about films, matches or business
                rows += [(source, risks, f"{title}. {chance.choice(by_risks[()])}", 0.3) for _ in range(2)]
            for _ in range(rounds - 1):
                more = [chance.choice(by_risks[tuple(risks)]), *chance.choices(by_risks[()], k=3)]
                rows.append((source, risks, " ".join([whole, *more[chance.random() < 0.4 :]]), 0.25 / (rounds - 1)))
    return pl.DataFrame(
        rows + _lone_terms() + _addresses(texts, chance),
        ["source", "risks", "text", "weight"],
        orient="row",
        infer_schema_length=None,
    )


def _lone_terms() -> list[tuple[int, list[str], str, float]]:
    """A term that is all there is, as in /tag/grief, is no figure of speech."""
    terms = listed_terms().filter(~pl.col("is_stem"), ~pl.col("term").str.contains(" "))
    risks = pl.col("kind").filter(pl.col("weight") > 1)
    return [(-1, risks, term, 0.05) for term, risks in terms.group_by("term").agg(risks).sort("term").rows()]


def _addresses(texts: pl.DataFrame, chance: random.Random) -> list[tuple[int, list[str], str, float]]:
    """An address may hold only a few words. Those on no list are safe, and do not dilute one that is plainly grim."""
    words = words_of(texts.filter(language=Language.ENGLISH)["text"]).explode().drop_nulls().unique().sort()
    listed = listed_terms()
    free = words.filter(~words.is_in(listed["term"].str.split(" ").explode().implode())).to_list()
    plain = listed.filter(pl.col("weight") >= 3, language=Language.ENGLISH).group_by("term").agg("kind").sort("term")
    plain = plain.filter(~pl.col("term").str.contains(" "))

    def some_words() -> str:
        return " ".join(chance.choices(free, k=chance.randint(1, 3)))

    grim = [(-1, risks, f"{some_words()} {term}", 0.05) for term, risks in plain.rows() * 2]
    return grim + [(-1, [], some_words(), 0.05) for _ in range(2_000)]
