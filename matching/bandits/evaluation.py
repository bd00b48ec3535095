"""What a policy would have earned, from the log of another: four estimates, and whether they can be trusted."""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Literal, NamedTuple

import numpy as np
import polars as pl
from scipy.special import expit

from matching.bandits import inputs
from matching.bandits.beliefs import Beliefs
from matching.bandits.evidence import random_stream
from matching.bandits.features import feature_columns
from matching.bandits.pools import Offer, Pools
from matching.bandits.settings import BanditSettings
from matching.bandits.state import State, find_state
from matching.errors import InputError, Mistakes
from matching.storage.files import FileSystem
from matching.tables.cells import cells_of
from matching.tables.reader import Column, read_table

MIN_CLICKS = 100  # with fewer, even the log's own rate is open by more than a fifth either way
MIN_EFFECTIVE_CLICKS = 30
_WEIGHT_SLACK = 0.1
_Z = 1.96

Finding = Literal["too_small", "too_little_overlap", "wrong_propensities", "better", "worse", "no_clear_difference"]
LESSONS = 10
_PAIRS = 1 << 22  # assessed at a time
LOG = (
    replace(inputs.AD, synonyms=tuple(name for name in inputs.AD.synonyms if name != "id")),
    inputs.CLICKED,
    Column("propensity", "number", ("propensity score", "pscore", "probability"), required=True),
    replace(inputs.REQUEST_ID, required=False),
    *inputs.CONTEXT,
)


class Estimate(NamedTuple):
    """Clicks per impression, with a 95% interval."""

    estimator: str
    rate: float
    low: float
    high: float
    effective_sample_size: float


@dataclass(frozen=True)
class PolicyEvaluation:
    logged: Estimate
    estimates: list[Estimate]
    finding: Finding
    verdict: str
    """The finding in plain words."""

    def table(self) -> pl.DataFrame:
        rows = pl.DataFrame([self.logged, *self.estimates], Estimate._fields, orient="row")
        return rows.with_columns(finding=pl.lit(self.finding))


def estimate(
    clicked: np.ndarray,
    weights: np.ndarray,
    predicted_shown: np.ndarray,
    predicted_policy: np.ndarray,
    seed: int = 0,
    subject: str = "This policy",
) -> PolicyEvaluation:
    """A weight is the policy's propensity for the shown ad over the logged one.

    The predictions are click rates, of the shown ad and of the policy's mix, by a model that has not seen the row.
    """
    clicked = clicked.astype(float)
    size = weights.sum() ** 2 / (weights**2).sum()
    # Rejection sampling. On an even log it keeps the rows where a sure policy agrees, which is the classic replay.
    replayed = clicked[random_stream("replay", seed).random(len(weights)) * weights.max() < weights]
    normalised = weights @ clicked / weights.sum()
    logged = _estimate("logged", clicked, len(clicked))
    estimates = [
        _estimate("replay", replayed, len(replayed)),
        _estimate("inverse propensity", weights * clicked, size),
        _estimate("self-normalised", normalised + weights * (clicked - normalised) / weights.mean(), size),
        _estimate("doubly robust", predicted_policy + weights * (clicked - predicted_shown), size),
    ]
    return PolicyEvaluation(logged, estimates, *_judge(logged, estimates[-1], weights, subject))


def _estimate(name: str, terms: np.ndarray, size: float) -> Estimate:
    """Wilson's interval, which holds with few clicks, for as many plain impressions as the terms are worth.

    That is at most the effective sample size: heavy rows that happen to have no click add nothing to the variance.
    """
    rate, variance = float(terms.mean().clip(0, 1)), terms.var() / len(terms)
    worth = min(size, rate * (1 - rate) / variance) if 0 < rate < 1 and variance > 0 else size
    centre = (worth * rate + _Z**2 / 2) / (worth + _Z**2)
    half = _Z * np.sqrt(worth * rate * (1 - rate) + _Z**2 / 4) / (worth + _Z**2)
    return Estimate(name, rate, float(max(centre - half, 0)), float(min(centre + half, 1)), float(size))


def _judge(logged: Estimate, robust: Estimate, weights: np.ndarray, subject: str) -> tuple[Finding, str]:
    rows, worth = len(weights), robust.effective_sample_size
    if (clicks := round(logged.rate * rows)) < MIN_CLICKS:
        return "too_small", (
            f"The log is too small to tell: it has {clicks:,} clicks in {rows:,} impressions, and it takes at least "
            f"{MIN_CLICKS}. Log for longer."
        )
    if worth * logged.rate < MIN_EFFECTIVE_CLICKS:
        return "too_little_overlap", (
            f"The log overlaps this policy too little to tell: its {rows:,} impressions are worth {worth:,.0f} of the "
            f"policy's, with about {worth * logged.rate:.0f} clicks, and it takes {MIN_EFFECTIVE_CLICKS}. "
            "Log for longer, or with a higher --floor."
        )
    # True propensities make the weights average 1, unless the policy shows ads that the log never could.
    mean, margin = weights.mean(), _WEIGHT_SLACK + _Z * weights.std() / np.sqrt(rows)
    if mean < 1 - margin:
        return "too_little_overlap", (
            f"The log overlaps this policy too little to tell: it covers only {mean:.0%} of the policy's choices. "
            "Some ads had no chance when it was made, or its propensities are too high. Give it an `eligible` column."
        )
    if mean > 1 + margin:
        return "wrong_propensities", (
            f"The log cannot tell: its weights average {mean:.2f}, where true propensities give 1. "
            "Check the propensities, and that no rows were left out."
        )
    figures = f"{robust.rate:.3%} ({robust.low:.3%} to {robust.high:.3%}) against the log's {logged.rate:.3%}"
    if robust.low > logged.rate:
        return "better", f"{subject} is estimated to earn more clicks: {figures}."
    if robust.high < logged.rate:
        return "worse", f"{subject} is estimated to earn fewer clicks: {figures}."
    return "no_clear_difference", f"{subject} shows no clear difference: {figures}."


@dataclass(frozen=True, eq=False)
class Log:
    rows: pl.DataFrame
    """(request_id, ad_id, clicked, propensity, prior, features), oldest first."""
    ads: pl.DataFrame
    """(ad_id, features)."""
    pools: Pools


def read_log(files: FileSystem, path: str, ads: str | None, judged: State) -> Log:
    """A logged file, or a state's folder."""
    if (logger := find_state(path, files)) is not None:
        if ads is not None:
            raise InputError(f"--ads {ads}: the state in {path} knows its own ads. Leave --ads out.")
        return log_of_state(logger, path)
    with Mistakes() as mistakes:
        table = mistakes.attempt(read_table, files, path, LOG, True)
        catalogue = None if ads is None else mistakes.attempt(inputs.read_catalogue, files, ads, judged)
    return log_of_table(table, path, catalogue, judged)


def log_of_table(table: pl.DataFrame, source: str, ads: pl.DataFrame | None, state: State) -> Log:
    """From `conform` to `LOG` with the other columns kept. Without `ads`, those are the ones that the log names."""
    if table.is_empty():
        raise InputError(f"{source}: there are no impressions below the header.")
    for name in ("ad_id", "clicked", "propensity"):
        cells_of(table, name, source).refuse(table[name].is_null(), "needs a value. Add it, or delete the row.")
    cells_of(table, "propensity", source).refuse(
        ~table["propensity"].is_between(1e-12, 1), "is not a probability above 0, up to 1. Write it like 0.05."
    )
    if ads is None:
        ad_ids = pl.concat([table["ad_id"], table["eligible"].explode()]).drop_nulls().unique().sort()
        ads = ad_ids.to_frame().with_columns(prior=pl.lit(None, pl.Float64))
    offer = Offer(ads)
    requests = inputs.conform_requests(table.drop("ad_id", "propensity", "request_id"), source, state)
    inputs.check_requests(requests, offer, source)
    shown = cells_of(table, "ad_id", source)
    shown.refuse(~table["ad_id"].is_in(ads["ad_id"].implode()), "is not in the ads file. Add it there.")
    excluded = table.select((pl.col("eligible").list.len() > 0) & ~pl.col("eligible").list.contains(pl.col("ad_id")))
    shown.refuse(excluded.to_series(), "is not among the row's eligible ads. Add it to them.")
    rows = requests.hstack(table["request_id", "ad_id", "clicked", "propensity"])
    return Log(rows.join(ads["ad_id", "prior"], "ad_id", maintain_order="left"), ads, offer.pools(requests))


def log_of_state(state: State, source: str) -> Log:
    """The answered choices in a state's window."""
    rows = state.choices.drop_nulls("clicked")
    if rows.is_empty():
        raise InputError(f"{source}: no choice has had feedback yet. Run `admatch bandit update` first.")
    pools = state.pools.rename({"pool": "stored"}).with_row_index("pool")
    of_request = rows.select(stored="pool").join(pools["stored", "pool"], "stored", maintain_order="left")["pool"]
    pairs = pools.explode("ad_id", "prior").join(state.ads[["ad_id"]].with_row_index("member"), "ad_id")
    return Log(rows, state.ads, Pools.of(of_request, pairs, pools.height))


def evaluate(log: Log, judged: State) -> PolicyEvaluation:
    """Of a state that has chosen before, as it stands; a new one is replayed, and learns as the log goes by.

    Either way a row is judged by a model that has not seen it.
    """
    if judged.made:
        columns = _judged(_as_it_stands(log, judged), log, np.arange(log.rows.height))
        subject = "As it stands, this state"
    else:
        columns, learnt = _replayed(log, judged.settings)
        subject = f"Learning only from the {learnt:,} impressions where it chose as the log did, this policy"
    weights, of_shown, of_policy = columns
    return estimate(log.rows["clicked"].to_numpy(), weights, of_shown, of_policy, judged.settings.seed, subject)


def _replayed(log: Log, settings: BanditSettings) -> tuple[np.ndarray, int]:
    """`_judged` for each tenth of the log in turn, and how many rows the policy had learnt from by the last.

    It sees a row's click with the chance min(1, weight), which is as often as its own draw can be made to agree with
    the log's. So it never sees more of an ad than it would have shown. On an even log this is the classic replay.
    """
    evidence = log.rows.select("ad_id", "prior", "clicked", *feature_columns(log.rows))
    evidence = evidence.with_columns(number=pl.int_range(pl.len()), weight=1.0)
    state = State(settings, ads=log.ads.select("ad_id", *feature_columns(log.ads)))
    draws = random_stream("agreement", settings.seed).random(evidence.height)
    agreed, parts = np.zeros(evidence.height, bool), []
    for start, end in pairwise(np.unique(np.linspace(0, evidence.height, LESSONS + 1).astype(int)).tolist()):
        state.archive = state.pair_archive = evidence.filter(agreed)
        state.made, state.answered = start, state.archive.height
        parts.append(_judged(_beliefs(state, log), log, np.arange(start, end)))
        agreed[start:end] = draws[start:end] < parts[-1][0]
    return np.hstack(parts), state.answered


def _as_it_stands(log: Log, trained: State) -> Beliefs:
    if seen := trained.choices.drop_nulls("clicked").join(log.rows, "request_id", "semi").height:
        raise InputError(
            f"The state has learnt from {seen:,} of the log's requests, so it would look better than it is. "
            "Use a later log, or leave out --state."
        )
    state = replace(trained)
    # A log without an ads file has only ids, and then the state's own features stand.
    state.know(log.ads if feature_columns(log.ads) else log.ads[["ad_id"]].join(trained.ads, "ad_id", "left"))
    return _beliefs(state, log)


def _beliefs(state: State, log: Log) -> Beliefs:
    has_priors = log.rows["prior"].count() > 0
    return Beliefs(
        state, lambda rows: rows.with_columns(pl.when(has_priors).then("prior")), log.ads["ad_id"], has_priors
    )


def _judged(beliefs: Beliefs, log: Log, rows: np.ndarray) -> np.ndarray:
    """Three values for each row: its weight, the shown ad's predicted rate, and the policy's."""
    blocks = np.array_split(rows, min(len(rows), log.pools.sizes()[rows].sum() // _PAIRS + 1))
    return np.hstack([_judged_block(beliefs, log, block) for block in blocks])


def _judged_block(beliefs: Beliefs, log: Log, rows: np.ndarray) -> np.ndarray:
    requests, pools = log.rows[rows], log.pools._replace(of_request=log.pools.of_request[rows])
    log_odds, _, propensity = beliefs.assess(requests, pools)
    members = requests[["ad_id"]].join(log.ads[["ad_id"]].with_row_index(), "ad_id", maintain_order="left")["index"]
    sizes, rates = pools.sizes(), expit(log_odds.astype(float))
    shown = pools.members[pools.places()] == np.repeat(members.to_numpy(), sizes)
    weights = propensity[shown] / requests["propensity"].to_numpy()
    return np.array([weights, rates[shown], np.add.reduceat(propensity * rates, sizes.cumsum() - sizes)])
