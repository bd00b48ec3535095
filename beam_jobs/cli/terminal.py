"""Progress while a pipeline runs, and the summary when it is done."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from beam_jobs.launch import Launcher, Wiring


def run_and_summarise(
    launcher: "Launcher", command: str, wiring: "Wiring", settings: Sequence[Any], inputs: dict[str, Any]
) -> None:
    from rich.console import Console

    from matching.publish.summary import summary_lines

    with Console(stderr=True).status("Starting") as status:
        run = launcher.run(command, wiring, settings, inputs, show=status.update)
    console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
    for label, text in summary_lines(run):
        console.print(f"{label:<10}", style="yellow" if label == "Note" else "bold", end=" ")
        console.print(text)
