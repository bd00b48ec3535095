"""Progress while a pipeline runs, and the summary when it is done."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from beam_jobs.runners.launch import Launcher, Wiring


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


@contextmanager
def showing_progress() -> Iterator[Callable[[str], None]]:
    from rich.console import Console
    from rich.text import Text

    with Console(stderr=True).status("Starting") as status:
        yield lambda progress: status.update(Text(progress))


def print_summary(lines: Iterable[tuple[str, str]]) -> None:
    from rich.console import Console

    console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
    for label, text in lines:
        console.print(f"{label:<10}", style="yellow" if label == "Note" else "bold", end=" ")
        console.print(text)
