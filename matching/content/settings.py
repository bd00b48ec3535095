"""How text is read."""

from dataclasses import dataclass
from typing import Literal

from matching.errors import InputError

WORDLLAMA = "wordllama"
AUTO = "auto"


@dataclass(frozen=True)
class ContentSettings:
    language: str = AUTO
    """The pages' language, such as `de`. `auto` tells it from the text, and `none` takes words as they are written."""
    embedding: str = WORDLLAMA
    """The model that compares meanings. For a site not in English, name a multilingual Sentence Transformers model."""
    classifier: Literal["default", "paper"] = "default"
    """For comparison, `paper` finds categories as Sree Vani's paper does: by Naive Bayes on words alone."""

    def __post_init__(self) -> None:
        from matching.content.languages import language_named

        is_auto = self.language.strip().lower() == AUTO
        object.__setattr__(self, "language", AUTO if is_auto else language_named(self.language))
        if not self.embedding.strip():
            raise InputError(f"--embedding is empty. Give `{WORDLLAMA}`, a hub name or a folder.")
