"""What every transform may know about the run that it is part of."""

from dataclasses import dataclass

from matching.storage.files import FileSystem
from matching.storage.pending_runs import PendingRun


@dataclass(frozen=True)
class Job:
    pending: PendingRun
    seed: int
    in_process: bool
    """All steps run in the launcher's own process, so they share its cores by threads and pass frames by reference."""
    on_cluster: bool = False
    """The steps may run on many machines, which do not see the launcher's disk."""

    @property
    def files(self) -> FileSystem:
        return self.pending.files
