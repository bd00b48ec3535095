"""How settings become options: each field of a step's dataclass is one option, with the field's default and help."""

from collections.abc import Sequence
from typing import Annotated

from cyclopts import Parameter

from beam_jobs.settings import JobSettings
from matching.storage.settings import OutputSettings


def flat(group: str) -> Parameter:
    return Parameter(name="*", group=group)


Output = Annotated[OutputSettings, flat("Output")]
Running = Annotated[JobSettings, flat("Running")]
BeamArguments = Annotated[Sequence[str], Parameter(parse=False)]
"""The options that admatch does not know, for Beam."""
