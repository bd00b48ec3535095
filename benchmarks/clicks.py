"""How many clicks `--clicks` wins on a simulated site with known rates, and what ten million impressions cost.

    python benchmarks/clicks.py gain DATA [--seeds 5] [--impressions 1000000 10000000]
    python benchmarks/clicks.py speed [--rows 10000000] [--pages 20000] [--ads 1000]

For `gain`, the pages and ads are the real ones in DATA/matching, and their clicks are drawn. For `speed`, all is drawn.
"""

import argparse
import contextlib
import io
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from processes import ADMATCH, measure

from beam_jobs.cli import main as admatch
from matching.storage.runs import open_run

PLACES, CANDIDATES = 3, 20
MEAN_RATE = 0.01
SPREADS = {("page",): 0.3, ("ad_id",): 0.5, ("topic", "ad_id"): 0.3, ("page", "ad_id"): 0.2}
"""Of the logarithm of the true rate, which also rises in proportion to relevance."""
MONTH = 30 * 86_400
START = np.datetime64("2026-03-01T00:00:00", "ms")


def matched(data: Path, out: Path, *options: object) -> pl.DataFrame:
    files = f"--pages={data}/matching/pages.jsonl", f"--ads={data}/matching/ads.csv", f"--out={out}"
    with contextlib.redirect_stdout(io.StringIO()):
        assert admatch(["match", *files, *map(str, options)]) == 0
    return open_run(str(out)).frame("assignments")


def effect(pairs: pl.DataFrame, keys: str | tuple[str, ...], values: np.ndarray) -> np.ndarray:
    """One of `values` for each distinct key."""
    return values[pairs.select(pl.struct(keys).rank("dense") - 1).to_series().to_numpy()]


def world(candidates: pl.DataFrame, random: np.random.Generator) -> pl.DataFrame:
    """Each candidate's `true` rate, its page's `views`, and its `share` of the past impressions, all long-tailed."""
    count = candidates.height
    logs = [effect(candidates, keys, random.normal(0, spread, count)) for keys, spread in SPREADS.items()]
    true = np.exp(np.sum(logs, axis=0)) * candidates["relevance"].to_numpy()
    views = effect(candidates, "page", random.lognormal(0, 1.5, count))
    weight = pl.lit(pl.Series(effect(candidates, "ad_id", random.lognormal(0, 1, count))))
    return candidates.with_columns(true=true * MEAN_RATE / true.mean(), views=views).with_columns(
        share=pl.col("views") * weight / weight.sum().over("page")
    )


def history(pairs: pl.DataFrame, impressions: int, random: np.random.Generator) -> pl.DataFrame:
    shown = random.multinomial(impressions, (pairs["share"] / pairs["share"].sum()).to_numpy())
    return pairs.with_columns(impressions=shown, clicks=random.binomial(shown, pairs["true"].to_numpy()))


def best(pairs: pl.DataFrame, score: pl.Expr) -> pl.DataFrame:
    return pairs.sort(score, "relevance", descending=True).group_by("page").head(PLACES)


def click_rate(pairs: pl.DataFrame, chosen: pl.DataFrame) -> float:
    shown = pairs.join(chosen, on=["page", "ad_id"], how="semi")
    return float(np.average(shown["true"], weights=shown["views"]))


def gain(data: Path, seeds: int, volumes: list[int], folder: Path) -> None:
    candidates = matched(data, folder / "out", "--top-k", CANDIDATES).sort("page", "ad_id")
    # The true topic, which admatch never sees, and not the category that it gives the page.
    topics = pl.read_csv(data / "matching/truth.csv")
    candidates = candidates.join(topics.select(url=pl.first(), topic=pl.last()), on="url", maintain_order="left")
    print(
        f"{candidates['page'].n_unique():,} pages, {candidates['ad_id'].n_unique():,} ads, {candidates.height:,} pairs"
    )
    relevance, clicks, impressions = pl.col("relevance"), pl.col("clicks"), pl.col("impressions")
    results = []
    for volume in volumes:
        for seed in range(seeds):
            random = np.random.default_rng(seed)
            pairs = history(world(candidates, random), volume, random)
            report = pairs.filter(impressions > 0).select("page", "ad_id", "impressions", "clicks")
            report.write_csv(folder / "by_page.csv")
            report.drop("page").group_by("ad_id").sum().write_csv(folder / "by_ad.csv")
            of_ad = (clicks.sum() / impressions.sum()).over("ad_id").fill_nan(MEAN_RATE)
            rankings = {
                "relevance alone": best(pairs, relevance),
                "raw ratio of each pair": best(pairs, relevance * (clicks / impressions).fill_nan(of_ad)),
                "raw ratio of each ad": best(pairs, relevance * of_ad),
                "--clicks, no page column": matched(data, folder / "out", "--clicks", folder / "by_ad.csv"),
                "--clicks": matched(data, folder / "out", "--clicks", folder / "by_page.csv"),
                "true rates": best(pairs, relevance * pl.col("true")),
                "true rates, relevance ignored": best(pairs, pl.col("true")),
            }
            rates = {name: click_rate(pairs, chosen) for name, chosen in rankings.items()}
            least, most = rates["relevance alone"], rates["true rates"]
            results += [(volume, name, rate, (rate - least) / (most - least)) for name, rate in rates.items()]
    table = pl.DataFrame(results, ["impressions", "ranking", "rate", "gain"], orient="row")
    share = pl.col("gain")
    summary = table.group_by("impressions", "ranking", maintain_order=True).agg(
        pl.col("rate").mean(), share.mean(), lowest=share.min(), highest=share.max()
    )
    for volume, name, rate, mean, lowest, highest in summary.rows():
        print(f"{volume:>12,}  {name:<30} click rate {rate:.3%}  gain {mean:4.0%} ({lowest:.0%} to {highest:.0%})")


def speed(rows: int, pages: int, ads: int, folder: Path) -> None:
    """Pages and ads are drawn apart, so that most pairs are distinct."""
    random = np.random.default_rng(0)
    sample = Path(__file__).parents[1] / "sample_logs"
    number = pl.int_range(pl.len()).cast(pl.String)
    site = pl.read_csv(sample / "pages.csv").select("title", "text").sample(pages, with_replacement=True, seed=0)
    site = site.with_columns(url="https://www.example.com/articles/" + number)
    catalogue = (
        pl.read_csv(sample / "ads.csv").select("title", "description").sample(ads, with_replacement=True, seed=0)
    )
    catalogue = catalogue.with_columns(ad_id="ad-" + number)
    site.write_csv(folder / "pages.csv")
    catalogue.write_csv(folder / "ads.csv")
    popularity, appeal = random.lognormal(0, 1.5, pages), random.lognormal(0, 0.5, ads)
    with (folder / "impressions.csv").open("wb") as file:
        for start in range(0, rows, 1_000_000):
            count = min(rows - start, 1_000_000)
            page, ad = random.choice(pages, count, p=popularity / popularity.sum()), random.integers(ads, size=count)
            columns = {
                "time": START + ((start + np.arange(count)) * MONTH // rows).astype("timedelta64[s]"),
                "user": "u" + pl.Series(random.integers(1_000_000, size=count)).cast(pl.String),
                "page": site["url"].gather(page),
                "ad_id": catalogue["ad_id"].gather(ad),
                "clicked": (random.random(count) < MEAN_RATE * appeal[ad]).astype(np.int8),
            }
            pl.DataFrame(columns).write_csv(file, include_header=not start, datetime_format="%FT%T")
    command = [
        ADMATCH,
        "match",
        *(f"--{name}={folder / name}.csv" for name in ("pages", "ads")),
        "--out",
        folder / "out",
    ]
    for name, options in {"no clicks": [], f"{rows:,} rows": ["--clicks", folder / "impressions.csv"]}.items():
        cost = measure(*command, *options)
        print(f"{name:<16} {cost.seconds:5.1f} s  {cost.cpu_seconds:5.1f} CPU s  {cost.gigabytes:.2f} GB")
    manifest = open_run(str(folder / "out")).manifest
    print(f"{manifest['tables']['click_counts']:,} distinct pairs; {manifest['findings']['clicks'].get('log_loss')}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    commands = parser.add_subparsers(dest="command", required=True)
    of_gain, of_speed = commands.add_parser("gain"), commands.add_parser("speed")
    of_gain.add_argument("data", type=Path)
    of_gain.add_argument("--seeds", type=int, default=5)
    of_gain.add_argument("--impressions", type=int, nargs="+", default=[1_000_000, 10_000_000])
    for option, default in {"--rows": 10_000_000, "--pages": 20_000, "--ads": 1_000}.items():
        of_speed.add_argument(option, type=int, default=default)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if given.command == "gain":
            gain(given.data, given.seeds, given.impressions, Path(scratch))
        else:
            speed(given.rows, given.pages, given.ads, Path(scratch))
