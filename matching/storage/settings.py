"""Settings of the run folder."""

from dataclasses import dataclass

from matching.errors import InputError


@dataclass(frozen=True)
class OutputSettings:
    out: str
    """The folder for the report and the tables: a local path, s3:// or gs://."""
    keep: int = 3
    """How many runs the folder keeps, this one included."""
    force: bool = False
    """Publish even if under half as many pages get an ad as in the run that this one replaces."""

    def __post_init__(self) -> None:
        if not self.out.strip():
            raise InputError("--out is empty. Name a folder.")
        if self.keep < 1:
            raise InputError(f"--keep {self.keep}: give 1 or more.")
