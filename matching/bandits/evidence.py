"""Any amount of evidence as a weighted sample of bounded size.

Evidence has a row for each answered choice: number, ad_id, prior, clicked, weight and the request's features. The
weight is as of the choice `number`, and fades from there.
"""

import numpy as np
import polars as pl

_KIND = ("ad_id", "clicked")
_ROWS_PER_AD = 4


def thin(evidence: pl.DataFrame, size: int, half_life: int, seed: int) -> pl.DataFrame:
    """At most `size` rows, in random order, in which each ad keeps its exact totals of clicks and of other showings.

    The largest groups are cut first, so clicks and new ads, which are rare, are kept whole for longest.
    """
    newest = pl.col("number").max().over("ad_id")
    order = random_stream("thinning", seed, evidence.height).permutation(evidence.height)
    rows = evidence.select(*_KIND, number=newest, weight=_faded(newest, half_life)).with_row_index()[order]
    latest = rows["number"].unique().top_k(size // _ROWS_PER_AD)
    rows = rows.filter(pl.col("number").is_in(latest.implode()), pl.col("weight") > 0)
    if rows.height > size:
        most = _level(rows.group_by(_KIND).len()["len"].to_numpy(), size)
        # Systematic resampling: a row is kept once for each of `most` even steps that ends within its weight.
        step = pl.col("weight").cum_sum().last() / most
        steps = (pl.col("weight").cum_sum() / step + 0.5).floor()
        resampled = (steps - steps.shift(fill_value=0)) * step
        rows = rows.with_columns(weight=pl.when(pl.len() > most).then(resampled).otherwise("weight").over(_KIND))
        rows = rows.filter(pl.col("weight") > 0)
    return evidence[rows["index"]].with_columns(rows["number"], rows["weight"])


def for_fitting(sample: pl.DataFrame, now: int, half_life: int) -> pl.DataFrame:
    """Sorted by ad and faded to `now`, with a `shift` of the log-odds in place of weights above 1.

    A row that stands for 100 is still one observation, and a weight of 100 would make the model too sure. Sampling by
    outcome only shifts an ad's log-odds, by a known amount, as in a case-control study.
    """
    weight, clicked = pl.col("weight"), pl.col("clicked")
    stands_for = ((weight**2).cum_sum().last() / weight.cum_sum().last()).over(_KIND).clip(1)

    def log_of(outcome: pl.Expr) -> pl.Expr:
        return pl.col("stands_for").filter(outcome).first().fill_null(1).log().over("ad_id")

    return (
        sample.with_columns(weight=_faded(pl.lit(now), half_life))
        .filter(weight > 1e-9)
        .with_columns(stands_for=stands_for)
        .with_columns(weight=weight / pl.col("stands_for"), shift=log_of(~clicked) - log_of(clicked))
        .sort("ad_id", maintain_order=True)
    )


def _faded(now: pl.Expr, half_life: int) -> pl.Expr:
    return pl.col("weight") * 0.5 ** ((now - pl.col("number")) / half_life) if half_life else pl.col("weight")


def _level(counts: np.ndarray, size: int) -> int:
    """The highest limit on each count that keeps their sum within `size`."""
    counts = np.sort(counts).astype(np.int64)
    return int(((size - counts.cumsum() + counts) // np.arange(len(counts), 0, -1)).max())


def random_stream(purpose: str, *seeds: int) -> np.random.Generator:
    """Unrelated to `default_rng(seed)`, from which a user's simulation may well draw its requests and clicks."""
    return np.random.default_rng([*seeds, *purpose.encode()])
