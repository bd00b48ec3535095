"""Progress while a pipeline runs, and the summary when it is done."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from beam_jobs.runners.launch import Launcher, Wiring


def run_and_summarise(
    launcher: "Launcher", command: str, wiring: "Wiring", settings: Sequence[Any], inputs: dict[str, Any]
) -> None:
    from rich.console import Console

    from matching.report.summary import summary_lines

    with Console(stderr=True).status("Starting") as status:
        if launcher.waits:
            lines = list(summary_lines(launcher.run(command, wiring, settings, inputs, show=status.update)))
        elif job_id := launcher.submit(command, wiring, settings, inputs, show=status.update):
            lines = [("Submitted", f"Dataflow job {job_id}. It publishes the run when it is done.")]
        else:
            lines = [("Described", "The job's graph is built. No job was submitted.")]
    console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
    for label, text in lines:
        console.print(f"{label:<10}", style="yellow" if label == "Note" else "bold", end=" ")
        console.print(text)
