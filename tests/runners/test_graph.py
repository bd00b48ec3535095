"""The main job's graph is the one that the manual draws."""

import re

import apache_beam as beam

from matching.bandits.state import State, write_state
from matching.errors import InputError
from tests.runners.sample_runs import CHECKOUT


def test_the_diagram_names_each_transform_of_the_main_job(admatch, tmp_path, monkeypatch):
    labels = []

    def note_labels(pipeline):
        graph = pipeline.to_runner_api()
        top = graph.components.transforms[graph.root_transform_ids[0]].subtransforms
        labels.extend(graph.components.transforms[name].unique_name for name in top)
        raise InputError("noted")

    monkeypatch.setattr(beam.Pipeline, "run", note_labels)
    write_state(str(tmp_path / "state"), State())
    inputs = "--config", CHECKOUT / "sample_logs/admatch.toml", "--bandit-state", tmp_path / "state"
    admatch("run", *inputs, "--out", tmp_path / "out", expect=2)

    diagram = (CHECKOUT / "docs/architecture.md").read_text().split("```")[1]
    assert sorted(labels) == sorted(re.findall(r"\b[A-Z]\w+", diagram))
