"""How often small tables are decoded right, refused or misread, by admatch and by the libraries on their own.

python benchmarks/decoding.py    (after pip install charset-normalizer chardetng-py)

The rows are the model-written titles beside this file, and the translations that a Debian system's tools come with.
"""

import csv
import gettext
import io
import random
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

import chardet
import chardetng_py
import charset_normalizer

from matching.errors import InputError
from matching.tables.text_files import open_text

ENGLISH = ["Golf clubs and lessons", "Cheap flights to Rome", "Running shoes on sale"] * 10
NAMES = {"cp1252": "Windows-1252", "cp1250": "Windows-1250"}
LANGUAGES = {
    "cp1252": "da de es fi fr it nl pt sv",
    "cp1250": "cs hr hu pl sk sl",
    **{"cp1251": "ru", "cp1253": "el", "cp1254": "tr", "cp1257": "lt", "cp932": "ja"},
}
TOOLS = ("apt", "bash", "coreutils", "dpkg", "findutils", "grep", "tar", "wget", "xkeyboard-config")
Case = tuple[str, str, bytes]
"""Its group, the text, and the file."""


def table(titles: list[str]) -> str:
    return "ad_id,title,bid\n" + "".join(f"a{row},{title},1.5\n" for row, title in enumerate(titles))


def titles() -> Iterator[Case]:
    """Each title alone, each language's titles together, and each title among English ones."""
    languages = defaultdict(list)
    with Path(__file__).with_name("decoding_titles.tsv").open(encoding="utf-8") as file:
        for row in csv.DictReader(file, delimiter="\t"):
            languages[row["language"], row["encoding"]].append(row["title"])
    for (_, encoding), own in languages.items():
        for text in [table(own), *(table([*others, title]) for title in own for others in ([], ENGLISH))]:
            yield from (("titles: Unicode", text, text.encode(name)) for name in ("utf-8", "utf-8-sig", "utf-16"))
            yield f"titles: {NAMES.get(encoding, 'other code pages')}", text, text.encode(encoding)


def translations() -> Iterator[Case]:
    """For each language, ten tables each of 1, 5 and 30 rows with accents."""
    draw = random.Random(0)
    for encoding, language in ((encoding, code) for encoding, codes in LANGUAGES.items() for code in codes.split()):
        found = set()
        for path in filter(None, (gettext.find(tool, "/usr/share/locale", [language]) for tool in TOOLS)):
            with open(path, "rb") as file, suppress(UnicodeError):  # some have a header that Python cannot read
                found |= set(gettext.GNUTranslations(file)._catalog.values())
        usable = (text for text in found if re.fullmatch(r"[^%_\n<]{16,59}", text) and not text.isascii())
        rows = sorted(text for text in usable if text.encode(encoding, "replace").decode(encoding) == text)
        for size in (1, 5, 30) * 10:
            text = table(draw.sample(rows, size))
            group = f"{NAMES.get(encoding, 'other code pages')}, {'1 row' if size == 1 else '5 or 30 rows'}"
            yield f"translations: {group}", text, text.encode(encoding)
            yield "translations: UTF-8, a stray byte", f"{text}x,It’s,1\n", text.encode() + b"x,It\x92s,1\n"


def admatch(content: bytes) -> str:
    with open_text(io.BytesIO(content), "table") as text:
        return text.read()


DECODERS: dict[str, Callable[[bytes], str]] = {
    "admatch": admatch,
    "chardet": lambda content: content.decode(chardet.detect(content, prefer_superset=True)["encoding"] or "ascii"),
    "charset-normalizer": lambda content: content.decode(charset_normalizer.detect(content)["encoding"] or "ascii"),
    "chardetng": lambda content: content.decode(chardetng_py.detect(content, allow_utf8=True)),
}


def main() -> None:
    cases = [*titles(), *translations()]
    for name, decode in DECODERS.items():
        outcomes: dict[str, Counter[str]] = defaultdict(Counter)
        for group, text, content in cases:
            try:
                outcome = "right" if decode(content).removeprefix("\ufeff") == text else "misread"
            except (InputError, UnicodeError, LookupError):
                outcome = "refused"
            outcomes[group][outcome] += 1
        for group, counts in sorted(outcomes.items()):
            print(f"{name:20}{group:46}{counts['right']} / {counts['refused']} / {counts['misread']}")


if __name__ == "__main__":
    main()
