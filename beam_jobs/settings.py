"""Settings of a pipeline as a whole."""

from dataclasses import dataclass


@dataclass(frozen=True)
class JobSettings:
    seed: int = 0
    """Fixes all randomness except the hashing key."""
    runner: str = "FnApiRunner"
    """Beam's runner, such as SparkRunner or DataflowRunner. Beam's other options pass through."""
