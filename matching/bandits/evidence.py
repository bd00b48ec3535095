"""Any amount of evidence as a weighted sample of bounded size.

Evidence has a row for each answered choice: number, ad_id, prior, clicked, weight and the request's features. The
weight is as of the choice `number`, and fades from there.
"""

import numpy as np
import polars as pl

from matching.bandits.features import PAGE

_KIND = ("ad_id", "clicked")
_ROWS_PER_AD = 4
_PAIRS_PER_ROW = 2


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


def thin_by_pair(evidence: pl.DataFrame, size: int, half_life: int) -> pl.DataFrame:
    """Rows in which each page and ad keeps its exact totals: about `size` in proportion to those, and one at least.

    Only the 2 × `size` pairs that were shown last are kept.
    """
    if PAGE not in evidence:
        return evidence.clear()
    rows = evidence.select(PAGE, *_KIND, "number", "weight").with_row_index().drop_nulls(PAGE)
    pairs = rows.group_by(PAGE, "ad_id", maintain_order=True).agg("index", newest=pl.col("number").max())
    pairs = pairs.sort("newest", descending=True, maintain_order=True).head(_PAIRS_PER_ROW * size)
    kept = pairs.select("index", "newest").with_row_index("pair").explode("index").drop_nulls()
    rows = kept.hstack(evidence["number", "clicked", "weight"][kept["index"]])
    rows = rows.with_columns(weight=_faded(pl.col("newest"), half_life), kind=2 * pl.col("pair") + pl.col("clicked"))
    rows = rows.filter(pl.col("weight") > 1e-9).sort("kind", maintain_order=True)
    kind, weight = rows["kind"].rle_id().to_numpy().astype(np.int64), rows["weight"].to_numpy()
    totals, counts = np.bincount(kind, weight), np.bincount(kind)
    wanted = np.ceil(totals * size / max(totals.sum(), 1e-9))
    # Systematic resampling, as in `thin`.
    step, reached = (totals / wanted)[kind], weight.cumsum() - (totals.cumsum() - totals)[kind]
    steps = np.floor(reached / step + 0.5 + 1e-6)
    before = np.where(np.diff(kind, prepend=-1) > 0, 0, np.roll(steps, 1))
    rows = rows.with_columns(weight=np.where((counts > wanted)[kind], (steps - before) * step, weight))
    rows = rows.filter(pl.col("weight") > 0)
    return evidence[rows["index"]].with_columns(rows["weight"], number=rows["newest"])


def faded(evidence: pl.DataFrame, now: int, half_life: int) -> pl.DataFrame:
    return evidence.with_columns(weight=_faded(pl.lit(now), half_life)).filter(pl.col("weight") > 1e-9)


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
        faded(sample, now, half_life)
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
