"""How text is read."""

from dataclasses import dataclass
from typing import Literal

from matching.errors import InputError

WORDLLAMA = "wordllama"
AUTO = "auto"


@dataclass(frozen=True)
class ContentSettings:
    language: str = AUTO
    """The language whose stemmer and stop words are used: `auto` tells it from the text, and `none` uses neither."""
    embedding: str = WORDLLAMA
    """What measures meaning: `wordllama`, or a Sentence Transformers model by hub name or folder."""
    classifier: Literal["default", "paper"] = "default"
    """`paper` puts pages and ads into categories as the paper does, by Naive Bayes on their words alone."""

    def __post_init__(self) -> None:
        from matching.content.languages import language_named

        is_auto = self.language.strip().lower() == AUTO
        object.__setattr__(self, "language", AUTO if is_auto else language_named(self.language))
        if not self.embedding.strip():
            raise InputError(f"--embedding is empty. Give `{WORDLLAMA}`, a hub name or a folder.")
