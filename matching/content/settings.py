"""How text is read."""

from dataclasses import dataclass

from matching.errors import InputError

WORDLLAMA = "wordllama"


@dataclass(frozen=True)
class ContentSettings:
    language: str = "english"
    """The language of the pages and ads, which picks the stemmer and the stop words; `none` uses neither."""
    embedding: str = WORDLLAMA
    """What measures meaning: `wordllama`, or an ONNX sentence model by hub name or folder (extra `onnx`)."""

    def __post_init__(self) -> None:
        from matching.content.languages import language_named

        object.__setattr__(self, "language", language_named(self.language))
        if not self.embedding.strip():
            raise InputError(f"--embedding is empty. Give `{WORDLLAMA}`, a hub name or a folder.")
