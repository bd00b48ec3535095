"""Commands that read pages and ads, and no logs."""

from functools import partial
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from beam_jobs.cli.logs import Site
from beam_jobs.cli.options import BeamArguments, Output, Running, flat
from beam_jobs.cli.terminal import launcher_for, run_and_summarise
from beam_jobs.settings import JobSettings
from matching.content.settings import ContentSettings
from matching.errors import InputError, Mistakes
from matching.logs.settings import SiteSettings
from matching.ranking.settings import AdFiles, PageFiles, RankingSettings, RelevanceSettings

if TYPE_CHECKING:
    from matching.content.evaluation import Evaluation

Pages = Annotated[PageFiles, flat("Pages")]
Content = Annotated[ContentSettings, flat("Pages")]
Ads = Annotated[AdFiles, flat("Ads")]
Relevance = Annotated[RelevanceSettings, flat("Ranking")]
Ranking = Annotated[RankingSettings, flat("Ranking")]


def classify(
    *,
    pages: Pages = PageFiles(),
    content: Content = ContentSettings(),
    folds: Annotated[int | None, Parameter(group="Pages")] = None,
    site: Site = SiteSettings(),
    output: Output | None = None,
    running: Running = JobSettings(),
    beam_arguments: BeamArguments = (),
) -> None:
    """Put pages into categories, such as Sports > Golf.

    Parameters
    ----------
    folds
        Test your --labels instead: hold out each of this many parts in turn, and print how often it is right.
    """
    if folds is not None:
        if pages.labels is None or pages.pages or output or beam_arguments:
            extra = f"Leave out {'--pages' if pages.pages else '--out' if output else ' '.join(beam_arguments)}."
            fix = "Name them with --labels." if pages.labels is None else extra
            raise InputError(f"--folds tests on labelled texts and only prints its result. {fix}")
        _cross_validate(pages, site, content, folds, running.seed)
        return
    assert output is not None

    from beam_jobs.pipelines.content import wire_classify
    from matching.steps.inputs import load_pages

    launcher = launcher_for(output, running, beam_arguments)
    inputs = load_pages(launcher.files, pages, site, content)
    run_and_summarise(launcher, "classify", partial(wire_classify, inputs), [inputs.site, content], vars(pages))


def match(
    *,
    pages: Pages = PageFiles(),
    content: Content = ContentSettings(),
    ads: Ads,
    relevance: Relevance = RelevanceSettings(),
    ranking: Ranking = RankingSettings(),
    site: Site = SiteSettings(),
    output: Output,
    running: Running = JobSettings(),
    beam_arguments: BeamArguments = (),
) -> None:
    """Find the best ads for each page, without logs."""
    from beam_jobs.pipelines.content import wire_match
    from matching.steps.inputs import load_ads, load_pages

    launcher = launcher_for(output, running, beam_arguments)
    with Mistakes() as mistakes:
        page_inputs = mistakes.attempt(load_pages, launcher.files, pages, site, content)
        site = page_inputs.site if page_inputs else site
        ad_inputs = mistakes.attempt(load_ads, launcher.files, ads, site, relevance, ranking)
    wiring = partial(wire_match, page_inputs, ad_inputs)
    run_and_summarise(launcher, "match", wiring, [site, content, relevance, ranking], vars(pages) | vars(ads))


def _cross_validate(pages: PageFiles, site: SiteSettings, content: ContentSettings, folds: int, seed: int) -> None:
    from beam_jobs.files import BeamFiles
    from matching.content.evaluation import cross_validate
    from matching.steps.inputs import load_pages

    inputs = load_pages(BeamFiles(), pages, site, content)
    assert inputs.labels is not None
    _print_evaluation(cross_validate(inputs.labels, folds, content, seed, inputs.taxonomy))


def _print_evaluation(evaluation: "Evaluation") -> None:
    from rich.console import Console
    from rich.table import Table

    def table(title: str, header: list[str], rows: list[list[str]]) -> Table:
        drawn = Table(*header, title=title, title_justify="left", box=None, min_width=len(title))
        for column in drawn.columns[1:]:
            column.justify = "right"
        for row in rows:
            drawn.add_row(*row)
        return drawn

    # Wide enough that no column is ever cut short.
    console = Console(markup=False, highlight=False, emoji=False, width=100_000)
    console.print(f"Accuracy {evaluation.accuracy:.2%}: {evaluation.correct:,} of {evaluation.instances:,} texts\n")
    numbers = [str(number) for number in range(1, len(evaluation.categories) + 1)]
    rows = zip(numbers, evaluation.categories, evaluation.confusion, strict=True)
    confusion = [[f"{number} {name}", *map(str, answers)] for number, name, answers in rows]
    console.print(table("Confusion matrix", ["Category, and classified as:", *numbers], confusion), "")
    per_class = [[name, *(f"{value:.3f}" for value in values)] for name, *values in evaluation.per_class.rows()]
    console.print(
        table("By category", ["Category", "TP rate", "FP rate", "Precision", "Recall", "F-measure"], per_class)
    )
