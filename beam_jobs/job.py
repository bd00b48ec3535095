"""What every transform may know about the run that it is part of."""

from dataclasses import dataclass

from matching.storage.drafts import Draft
from matching.storage.files import FileSystem


@dataclass(frozen=True)
class Job:
    draft: Draft
    seed: int
    in_process: bool
    """All steps run in the launcher's own process, so they share its cores by threads and pass frames by reference."""

    @property
    def files(self) -> FileSystem:
        return self.draft.files
