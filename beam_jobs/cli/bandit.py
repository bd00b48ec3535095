"""The commands that keep learning between runs. They need no pipeline."""

import datetime
import sys
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any, Self

from cyclopts import App, Parameter

from beam_jobs.cli.logs import Site
from beam_jobs.cli.options import BeamArguments, flat
from beam_jobs.cli.remote import files_for
from matching.bandits.settings import BanditSettings
from matching.errors import InputError, Mistakes
from matching.logs.settings import SiteSettings

if TYPE_CHECKING:
    import polars as pl

    from matching.bandits.pools import Offer
    from matching.bandits.state import State
    from matching.storage.files import FileSystem
    from matching.storage.runs import StoredRun

bandit = App(name="bandit", help="Choose ads request by request, and learn from their clicks between runs.")


class Changes(BanditSettings):
    """Notes which settings were given, since a state keeps the others as they were."""

    given: dict[str, Any]

    def __new__(cls, **given: Any) -> Self:
        changes = super().__new__(cls)
        changes.given = given
        return changes


Learning = Annotated[Changes, flat("Learning (a state keeps these until they are given again)")]


@bandit.command
def choose(
    *,
    state: str,
    requests: str,
    out: str,
    ads: str | None = None,
    run: str | None = None,
    date: datetime.date | None = None,
    site: Site = SiteSettings(),
    changes: Learning = Changes(),
    beam_arguments: BeamArguments = (),
) -> None:
    """Choose an ad for each request, and record how likely that choice was (its propensity).

    Parameters
    ----------
    state
        The local folder that holds what has been learnt. It is created if need be.
    requests
        request_id and any context columns; `page`; and `eligible`, a list of ad ids, to narrow the choice.
    out
        The file for request_id, ad_id and propensity.
    ads
        The ads on offer. Further columns are their features, and `pctr` is a rate to start from.
    run
        A run folder: each page's candidates come from it, and its pCTR is the rate to start from.
    date
        The day on which the ads must be running, as YYYY-MM-DD; by default today.
    """
    from matching.bandits import inputs
    from matching.bandits.chooser import Chooser
    from matching.bandits.state import State, find_state, locked, write_state
    from matching.ranking.exclusions import today
    from matching.storage.overwriting import check_not_an_input, check_not_the_runs
    from matching.storage.runs import open_run
    from matching.tables.writer import check_table_name, write_table
    from matching.urls import Sites

    files = files_for([requests, out, ads or "", run or ""], beam_arguments)
    if ads is None and run is None:
        raise InputError("--ads or --run is missing. Name the ads on offer, or a run that has them.")
    table = None if run is None else open_run(run, files)
    check_not_an_input(files, out, [requests, ads])
    sites, day = site.sites, date or today(site.timezone)
    if table is not None:
        check_not_the_runs(table, out)
        settings, offset = table.manifest["settings"], table.manifest["findings"].get("utc_offset_minutes")
        sites, day = Sites.of_settings(settings), date or today(site.timezone or settings["timezone"], offset)
    with locked(state):
        learnt = find_state(state) or State()
        learnt.settings = replace(learnt.settings, **changes.given)
        with Mistakes() as mistakes:
            mistakes.attempt(check_table_name, out)
            asked = mistakes.attempt(inputs.read_requests, files, requests, learnt, sites)
            offer = mistakes.attempt(_offer, files, ads, table, learnt, day)
        if table is not None:
            from matching.serving.bandit_offer import offer_of_run

            offer = offer_of_run(table, offer, asked, learnt, day)
        inputs.check_requests(asked, offer, requests)
        chooser, made, lapsed = Chooser(learnt), learnt.made, learnt.lapsed
        chooser.offer = offer
        chosen = chooser.choose(asked, requests)
        # The state comes first: if the output is lost, the same call gives the same answers again.
        write_state(state, chooser.state)
        write_table(files, out, chosen)
    _say(f"{learnt.settings.policy} chose {chosen['ad_id'].count():,} ads, from {learnt.answered:,} answers: {out}")
    _say_features(offer.described(asked), offer.ads)
    _note(chosen["ad_id"].null_count(), "requests have no eligible ad, and so an empty ad_id.")
    _note(chosen.height - (learnt.made - made), "requests were asked before, and have the same answers.")
    _note(learnt.lapsed - lapsed, "old choices were forgotten with no feedback. A larger --window waits for longer.")


@bandit.command
def update(*, state: str, feedback: str, beam_arguments: BeamArguments = ()) -> None:
    """Learn from what was clicked and what was not. Feedback may come in any order, and counts once.

    Parameters
    ----------
    state
        The folder that `choose` had.
    feedback
        request_id and clicked, with a row for each ad that was shown, clicked or not.
    """
    from matching.bandits.inputs import read_feedback
    from matching.bandits.state import locked, read_state, write_state

    answers = read_feedback(files_for([feedback], beam_arguments), feedback)
    with locked(state, create=False):
        learnt = read_state(state)
        counted = learnt.answer(answers, feedback)
        if counted.new or counted.late_clicks:
            write_state(state, learnt)
    _say(f"Learnt from {counted.new:,} choices and {counted.clicks:,} clicks; {learnt.answered:,} choices in all.")
    _note(counted.late_clicks, "of the clicks are on choices that had been reported as not clicked.")
    _note(counted.repeated, "requests had been reported before, and count once.")
    _note(counted.unknown, "request ids are not among the latest choices, and were left out.")


@bandit.command
def evaluate(
    log: Annotated[str, Parameter(name="LOG")],
    /,
    *,
    ads: str | None = None,
    state: str | None = None,
    out: str | None = None,
    changes: Annotated[Changes, flat("The policy to judge")] = Changes(),
    beam_arguments: BeamArguments = (),
) -> None:
    """Estimate from past choices how often another policy's ads would have been clicked.

    Parameters
    ----------
    log
        ad_id, clicked, propensity and any context columns, oldest first; or a state's folder, for its own choices.
    ads
        The ads that a logged file chose from, with their features; by default those that it names.
    state
        Judge this state as it stands. By default the policy starts with nothing, and learns from the rows where it
        chooses as the log did.
    out
        A file for the estimates.
    """
    from matching.bandits import evaluation
    from matching.bandits.state import State, read_state
    from matching.storage.overwriting import check_not_an_input
    from matching.tables.writer import check_table_name, write_table

    files = files_for([log, ads or "", state or "", out or ""], beam_arguments)
    if out is not None:
        check_table_name(out)
        check_not_an_input(files, out, [log, ads])
    judged = State() if state is None else read_state(state, files)
    judged.settings = replace(judged.settings, **changes.given)
    logged = evaluation.read_log(files, log, ads, judged)
    result = evaluation.evaluate(logged, judged)
    _say_features(logged.rows, logged.ads)
    _say(f"{judged.settings.policy:<20}{'click rate':>11}{'95% interval':>22}{'effective sample size':>23}")
    for name, rate, low, high, size in (result.logged, *result.estimates):
        _say(f"{name:<20}{rate:>11.3%}{f'{low:.3%} to {high:.3%}':>22}{size:>23,.0f}")
    _say(result.verdict)
    if out is not None:
        write_table(files, out, result.table())


def _offer(
    files: "FileSystem", ads: str | None, run: "StoredRun | None", state: "State", day: datetime.date
) -> "Offer":
    """The ads of the file if there is one, else the run's."""
    from matching.bandits.inputs import described_ads, read_catalogue
    from matching.bandits.pools import Offer
    from matching.ranking.exclusions import ad_exclusion

    if run is not None:
        from matching.ranking.stored import check_ranks_ads

        check_ranks_ads(run)
    catalogue = described_ads(run.frame("ads")) if run and ads is None else read_catalogue(files, str(ads), state)
    running = catalogue.filter(ad_exclusion(day).is_null())
    if running.is_empty():
        raise InputError(f"No ad is running on {day}. Check their status and dates, or give --date.")
    return Offer(running, idle=tuple(catalogue.filter(ad_exclusion(day).is_not_null())["ad_id"]))


def _say_features(requests: "pl.DataFrame", ads: "pl.DataFrame") -> None:
    from matching.bandits.features import describe_features

    _say(f"Features of requests: {describe_features(requests)}. Of ads: {describe_features(ads)}.")


def _note(count: int, text: str) -> None:
    if count:
        _say(f"Note: {count:,} {text}")


def _say(line: str) -> None:
    sys.stdout.write(f"{line}\n")
