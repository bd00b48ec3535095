"""The one way that a function of `matching` becomes a step of a pipeline."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import apache_beam as beam
from apache_beam.pvalue import AsSideInput
from apache_beam.transforms.window import GlobalWindows

from beam_jobs.job import Job
from beam_jobs.runners.memory import return_freed_memory
from beam_jobs.runners.spill_store import SPILL_STORE
from beam_jobs.runners.staging import AlwaysStaged, Constant
from beam_jobs.runners.threads import STEP_THREADS, thread_count
from matching.storage.counts import Counts


class Step(beam.PTransform):
    """Calls `work(element, *arguments)` for each element. An argument may be a side input.

    Of what `work` yields, a `Counts` goes to the output `step_counts`, a `TaggedOutput` to the one that it names, which
    must be among `outputs`, and the rest to `main`. The label is what the progress line shows.
    """

    def __init__(
        self, label: str, job: Job, work: Callable[..., Iterable[Any]], *arguments: Any, outputs: Sequence[str] = ()
    ) -> None:
        super().__init__(label)
        # Beam would pickle the other arguments into the graph, and several times over.
        self._sides = [argument for argument in arguments if isinstance(argument, AsSideInput)]
        fixed = [... if isinstance(each, AsSideInput) else each for each in arguments]
        self._call, self._outputs = Constant.of(job, _Call(work, fixed)), outputs
        self._do = _WorkOnThreads(label, self._call) if job.in_process else _Work(self._call)

    def expand(self, elements: beam.PCollection) -> Any:
        return elements | beam.ParDo(self._do, *self._sides).with_outputs("step_counts", *self._outputs, main="main")


class BackgroundStep(Step):
    """For long work on one core, which yields `Counts` and at most one other element.

    FnApiRunner runs one stage at a time. So a local run goes on to others, and waits where a result is first needed.
    Only a `Step` may read `main`, and only `AwaitCounts` may read `step_counts`.
    """

    def __init__(self, label: str, job: Job, work: Callable[..., Iterable[Any]], *arguments: Any) -> None:
        super().__init__(label, job, work, *arguments)
        if job.in_process:
            self._do = _WorkInBackground(label, self._call)


class AwaitCounts(beam.PTransform):
    """The `step_counts` of any steps → `Counts`."""

    def expand(self, step_counts: beam.PCollection) -> beam.PCollection:
        return step_counts | beam.Map(lambda counts: counts.counts() if isinstance(counts, _Awaited) else counts)


class Spread(beam.PTransform):
    """Pieces of work → a collection that the runner spreads over its workers. Unshuffled, one task may get them all."""

    def __init__(self, job: Job, pieces: Sequence[Any]) -> None:
        super().__init__()
        self.count, self._pieces = len(pieces), Constant.of(job, AlwaysStaged(pieces))

    def expand(self, begin: beam.pvalue.PBegin) -> beam.PCollection:
        numbered = begin | beam.Impulse() | beam.FlatMap(_numbered, self._pieces)
        return numbered | beam.GroupByKey() | beam.Values() | beam.FlatMap(list)


def _numbered(_: bytes, pieces: Constant) -> Iterable[tuple[int, Any]]:
    return enumerate(pieces.value())


@dataclass(frozen=True)
class _Awaited:
    """Stands for the outputs of a `BackgroundStep`. It was submitted before any step that waits, so it has a thread."""

    future: Constant

    def main(self) -> Any:
        (element,) = (output for output in self.future.value().result() if not isinstance(output, Counts))
        return element

    def counts(self) -> Counts:
        return Counts.merge(output for output in self.future.value().result() if isinstance(output, Counts))


class _Call(NamedTuple):
    work: Callable[..., Iterable[Any]]
    arguments: list[Any]
    """With `...` in the place of each side input."""

    def __call__(self, element: Any, sides: Sequence[Any]) -> Iterable[Any]:
        element, *sides = (each.main() if isinstance(each, _Awaited) else each for each in (element, *sides))
        unused = iter(sides)
        return self.work(element, *(next(unused) if each is ... else each for each in self.arguments))


class _Work(beam.DoFn):
    def __init__(self, call: Constant) -> None:
        self._call = call

    def process(self, element: Any, *sides: Any) -> Iterator[Any]:
        yield from map(_routed, self._call.value()(element, sides))


class _WorkOnThreads(beam.DoFn):
    """FnApiRunner hands over one element at a time. The work releases the GIL, so threads use the other cores."""

    def __init__(self, label: str, call: Constant) -> None:
        self._label, self._call = label, call

    def start_bundle(self) -> None:
        self._pending: deque[Future[list[Any]]] = deque()

    def process(self, element: Any, *sides: Any) -> Iterator[Any]:
        self._pending.append(STEP_THREADS.submit(self._label, partial(self._call.value(), element, sides)))
        yield from self._results(leave=2 * thread_count())

    def finish_bundle(self) -> Iterator[Any]:
        for output in self._results(leave=0):
            if isinstance(output, beam.pvalue.TaggedOutput):
                yield beam.pvalue.TaggedOutput(output.tag, GlobalWindows.windowed_value(output.value))
            else:
                yield GlobalWindows.windowed_value(output)
        if SPILL_STORE.has_spilled:
            return_freed_memory()

    def _results(self, leave: int) -> Iterator[Any]:
        while len(self._pending) > leave:
            yield from map(_routed, self._pending.popleft().result())


class _WorkInBackground(beam.DoFn):
    def __init__(self, label: str, call: Constant) -> None:
        self._label, self._call = label, call

    def process(self, element: Any, *sides: Any) -> Iterator[Any]:
        future = STEP_THREADS.submit(self._label, partial(self._call.value(), element, sides))
        awaited = _Awaited(Constant.held(future))
        yield from (awaited, beam.pvalue.TaggedOutput("step_counts", awaited))


def _routed(output: Any) -> Any:
    return beam.pvalue.TaggedOutput("step_counts", output) if isinstance(output, Counts) else output
