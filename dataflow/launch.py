"""The Flex Template's entry point: `admatch run`, from the arguments that Google's launcher passes.

Among them is --template_location. The command then writes the job's description there and returns, as it must.
"""

import argparse
import json
import shlex
import sys

from beam_jobs.cli import main


def command(arguments: list[str]) -> list[str]:
    parser = argparse.ArgumentParser(allow_abbrev=False)
    parser.add_argument("--options", default="")
    parser.add_argument("--labels", action="append", default=[])
    parser.add_argument("--key_file")
    template, rest = parser.parse_known_args(arguments)
    key = [f"--key-file={template.key_file}"] if template.key_file else []
    labels = [f"--job-labels={label}" for given in template.labels for label in _pairs(given)]
    return ["run", *rest, *key, *labels, *shlex.split(template.options)]


def _pairs(labels: str) -> list[str]:
    """Beam takes one key=value, or a JSON object of several."""
    return [f"{key}={value}" for key, value in json.loads(labels).items()] if labels.startswith("{") else [labels]


if __name__ == "__main__":
    sys.exit(main(command(sys.argv[1:])))
