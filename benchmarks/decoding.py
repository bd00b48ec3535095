"""How often small tables are decoded right, refused or misread, by admatch and by the libraries on their own.

python benchmarks/decoding.py [TITLES]    (after pip install charset-normalizer chardetng-py)
"""

import csv
import io
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path

import chardet
import chardetng_py
import charset_normalizer

from matching.errors import InputError
from matching.tables.text_files import open_text

ENGLISH = ["Golf clubs and lessons", "Cheap flights to Rome", "Running shoes on sale"] * 10
CENTRAL_EUROPEAN = "cp1250"


def table(titles: list[str]) -> str:
    return "ad_id,title,bid\n" + "".join(f"a{row},{title},1.5\n" for row, title in enumerate(titles))


def cases(path: Path) -> Iterator[tuple[str, str, str]]:
    """(group, text, encoding): each title alone, each language's titles together, and each title among English ones."""
    languages = defaultdict(list)
    with path.open(encoding="utf-8") as file:
        for row in csv.DictReader(file, delimiter="\t"):
            languages[row["language"], row["encoding"]].append(row["title"])
    for (_, encoding), titles in languages.items():
        own = [table(titles), *(table([title]) for title in titles)]
        among_english = [table([*ENGLISH, title]) for title in titles]
        for text in own + among_english:
            yield from (("Unicode", text, unicode) for unicode in ("utf-8", "utf-8-sig", "utf-16"))
        if encoding == "cp1252":
            yield from (("Windows-1252", text, encoding) for text in own + among_english)
        else:
            group = "Windows-1250" if encoding == CENTRAL_EUROPEAN else "other code pages"
            yield from ((group, text, encoding) for text in own)
            yield from (("one such row among English", text, encoding) for text in among_english)


def admatch(content: bytes) -> str:
    with open_text(io.BytesIO(content), "table") as text:
        return text.read()


DECODERS: dict[str, Callable[[bytes], str]] = {
    "admatch": admatch,
    "chardet": lambda content: content.decode(chardet.detect(content, prefer_superset=True)["encoding"] or "ascii"),
    "charset-normalizer": lambda content: str(charset_normalizer.from_bytes(content).best()),
    "chardetng": lambda content: content.decode(chardetng_py.detect(content, allow_utf8=True)),
}


def main() -> None:
    titles = Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).with_name("decoding_titles.tsv")
    for name, decode in DECODERS.items():
        outcomes: dict[str, Counter[str]] = defaultdict(Counter)
        for group, text, encoding in cases(titles):
            try:
                outcome = "right" if decode(text.encode(encoding)).removeprefix("\ufeff") == text else "misread"
            except (InputError, UnicodeError, LookupError):
                outcome = "refused"
            outcomes[group][outcome] += 1
        for group, counts in outcomes.items():
            print(f"{name:20}{group:28}{dict(sorted(counts.items()))}")


if __name__ == "__main__":
    main()
