"""Settings of a pipeline as a whole."""

import re
from dataclasses import dataclass

from matching.errors import InputError

LOCAL, SPARK, DATAFLOW = "FnApiRunner", "SparkRunner", "DataflowRunner"
_RUNNERS = {
    "fnapi": LOCAL,
    "direct": LOCAL,  # Beam's own DirectRunner first tries to download Prism, with no time-out.
    "spark": SPARK,
    "dataflow": DATAFLOW,
    "flink": "FlinkRunner",
    "prism": "PrismRunner",
    "portable": "PortableRunner",
}


@dataclass(frozen=True)
class JobSettings:
    config: str | None = None
    """A TOML file of options, by their names. The command line wins over it."""
    seed: int = 0
    """The same seed gives the same results, but for the ids of users (see --key-file)."""
    runner: str = LOCAL
    """To run on a cluster: SparkRunner or DataflowRunner. You may add Apache Beam's own options."""
    no_wait: bool = False
    """Dataflow: return once the job is submitted. The job publishes the run itself."""
    job_labels: tuple[str, ...] = ()
    """Dataflow: the job's labels, each as key=value. This is Beam's own --labels."""
    verbose: bool = False
    """Show Apache Beam's log, and the cluster's."""

    def __post_init__(self) -> None:
        if self.beam_runner != DATAFLOW and (self.no_wait or self.job_labels):
            raise InputError("--no-wait and --job-labels are for --runner=DataflowRunner alone.")
        for label in self.job_labels:
            if not re.fullmatch(r"[^\W\d_][\w-]{0,62}(=[\w-]{0,63})?", label) or label != label.lower():
                raise InputError(f"--job-labels {label}: give key=value in lower-case letters, digits, _ and -.")

    @property
    def beam_runner(self) -> str:
        """The runner as Beam spells it."""
        if runner := _RUNNERS.get(self.runner.lower().removesuffix("runner")):
            return runner
        raise InputError(f"--runner {self.runner}: give one of {', '.join(dict.fromkeys(_RUNNERS.values()))}.")
