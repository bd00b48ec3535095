import threading
from collections import Counter

import apache_beam as beam
import pytest
from apache_beam.pvalue import AsList, AsSingleton

from beam_jobs.runners import threads
from beam_jobs.runners.launch import Launcher
from beam_jobs.settings import JobSettings
from beam_jobs.transforms.steps import BackgroundStep, Spread, Step
from matching.errors import InputError
from matching.storage.counts import Counts
from matching.storage.settings import OutputSettings


def run_with_background(out, fit, meanwhile=lambda: None):
    """`fit` and `meanwhile` are in different stages, and a last step needs both."""

    def go_on(number, _):
        meanwhile()
        yield number

    def use(number, model):
        yield Counts(Counter(product=number * model))

    def wiring(pipeline, job):
        start = pipeline | Spread(job, [3])
        fitted = start | BackgroundStep("Fitting", job, fit)
        later = start | beam.Reshuffle() | Step("Going on", job, go_on, AsList(start))
        used = later.main | "Again" >> beam.Reshuffle() | Step("Using", job, use, AsSingleton(fitted.main))
        return [fitted.step_counts, used.step_counts]

    launcher = Launcher(OutputSettings(str(out)), JobSettings(), [])
    return launcher.run("parse", wiring, [], {}, lambda _: None).manifest["counts"]


def test_other_stages_run_while_a_background_step_works(tmp_path, monkeypatch):
    monkeypatch.setattr(threads, "thread_count", lambda: 2)
    went_on = threading.Event()

    def fit(number):
        yield Counts(Counter(overlapped=int(went_on.wait(30))))
        yield number + 1

    assert run_with_background(tmp_path, fit, went_on.set) == {"overlapped": 1, "product": 12}


def test_one_thread_is_enough_for_a_background_step(tmp_path, monkeypatch):
    monkeypatch.setattr(threads, "thread_count", lambda: 1)

    assert run_with_background(tmp_path, lambda number: [number + 1]) == {"product": 12}


def test_an_error_in_the_background_fails_the_run_as_it_was_raised(tmp_path):
    def fit(_):
        raise InputError("ads.csv: no ad.")

    with pytest.raises(InputError, match=r"^ads\.csv: no ad\.$"):
        run_with_background(tmp_path, fit)
    assert not (tmp_path / "run.json").exists()
