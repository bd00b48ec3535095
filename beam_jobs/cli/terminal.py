"""Progress while a pipeline runs, and the summary when it is done."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import TYPE_CHECKING, Any

from beam_jobs.settings import JobSettings
from matching.storage.settings import OutputSettings

if TYPE_CHECKING:
    from rich.console import Console

    from beam_jobs.runners.launch import Launcher, Wiring

_COMPILING = "Compiling for this machine, which later runs need not do"


def run_and_summarise(
    launcher: "Launcher", command: str, wiring: "Wiring", settings: Sequence[Any], inputs: dict[str, Any]
) -> None:
    from matching.report.summary import summary_lines

    with showing_progress() as show:
        if launcher.waits:
            lines = list(summary_lines(launcher.run(command, wiring, settings, inputs, show=show)))
        else:
            lines = launcher.submit(command, wiring, settings, inputs, show=show)
    print_summary(lines)


def launcher_for(output: OutputSettings, settings: JobSettings, beam_arguments: Sequence[str]) -> "Launcher":
    from beam_jobs.runners.launch import Launcher

    _show_compiling()
    return Launcher(output, settings, beam_arguments)


@contextmanager
def showing_progress(first: str = "Starting") -> Iterator[Callable[[str], None]]:
    from rich.text import Text

    with _progress_console().status(first) as status:
        yield lambda progress: status.update(Text(progress))


@cache
def _progress_console() -> "Console":
    """One for all, so that a line of progress can stand below another."""
    from rich.console import Console

    return Console(stderr=True)


@cache
def _show_compiling() -> None:
    """Numba tells of each function that it compiles, one within another, and of none that it finds in its cache."""
    from numba.core import event

    class Progress(event.Listener):
        def __init__(self) -> None:
            self._line, self._depth, self._done = ExitStack(), 0, 0

        def on_start(self, _: event.Event) -> None:
            if not self._depth:
                self._show = self._line.enter_context(showing_progress(_COMPILING))
            self._depth += 1

        def on_end(self, _: event.Event) -> None:
            self._depth, self._done = self._depth - 1, self._done + 1
            self._show(f"{_COMPILING} ({self._done} functions done)")
            if not self._depth:
                self._line.close()

    event.register("numba:compile", Progress())


def print_summary(lines: Iterable[tuple[str, str]]) -> None:
    from rich.console import Console

    console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
    for label, text in lines:
        console.print(f"{label:<10}", style="yellow" if label == "Note" else "bold", end=" ")
        console.print(text)
