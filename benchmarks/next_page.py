"""How well do segments predict the category of a visitor's next page? On Wikispeedia, with later games held out.

python benchmarks/next_page.py DATA

DATA holds access.log.gz and truth.csv.gz (one game a row: times, path). The categories are the built-in taxonomy's top
level, as admatch gives them from each article's title. Weights are chosen on the games from 60% to 80% of the way
through, after a run on those before; the figures are for the last 20%, after a run on the first 80%.
"""

import argparse
import contextlib
import io
import tempfile
import time
from datetime import date
from pathlib import Path

import numpy as np
import polars as pl

from beam_jobs.cli import main as admatch
from matching.content.taxonomy import SEPARATOR, builtin_taxonomy
from matching.segments.visitors import HISTORY_WEIGHT, VisitorModel
from matching.storage.runs import StoredRun, open_run
from matching.urls import page_keys

WEIGHTS = np.linspace(0, 1, 21)
PRIOR_CLICKS = 20
TOP_LEVEL = pl.col("category").str.split(SEPARATOR).list.first()
PRIOR, SEGMENTS, NO_HISTORY = "site-wide prior", "segments, from all pages seen", "segments, from the current page"
CATEGORY, CLICKS = "current page's category", "current page's own clicks"


def read_games(path: Path) -> pl.DataFrame:
    """(game, day, page), in order."""
    games = pl.read_csv(path, infer_schema=False).with_row_index("game")
    start = pl.from_epoch(pl.col("times").str.split(" ").list.first().cast(pl.Int64))
    views = games.select("game", day=start.dt.date(), page=pl.col("path").str.split(" ")).explode("page")
    return views.with_columns(page=page_keys(views["page"]))


def find_segments(log: Path, views: pl.DataFrame, until: date, out: Path) -> StoredRun:
    titles = out.with_suffix(".csv")
    name = pl.col("page").str.strip_prefix("/wiki/").str.replace_all("_", " ")
    views.unique("page").select(url="page", title=name).write_csv(titles)
    with contextlib.redirect_stdout(io.StringIO()):
        if admatch(["segments", f"--logs={log}", f"--pages={titles}", f"--until={until}", f"--out={out}"]):
            raise SystemExit(1)
    return open_run(str(out))


def clicks_of(views: pl.DataFrame, run: StoredRun) -> tuple[pl.DataFrame, list[str]]:
    """Each click that leads to a category which segments may know, and those categories."""
    taxonomy = builtin_taxonomy()
    sensitive = [path for path, marked in zip(taxonomy.paths, taxonomy.sensitive, strict=True) if marked]
    pages = run.frame("page_categories").filter(rank=1)
    pages = pages.select("page", category=TOP_LEVEL, open=~pl.col("category").is_in(sensitive))
    names = pages.filter("open")["category"].unique().sort().to_list()
    place = pl.when("open").then("category").replace_strict(names, range(len(names)), default=None)
    clicks = views.join(pages, on="page", how="left", maintain_order="left").with_columns(
        pl.col("category").fill_null(""),
        target=place.shift(-1).over("game"),
        seen=pl.col("page").implode().over("game"),
        step=pl.int_range(1, pl.len() + 1).over("game"),
    )
    return clicks.drop_nulls("target").with_columns(pl.col("seen").list.head("step")), names


def predictions(
    run: StoredRun, visitors: VisitorModel, earlier: pl.DataFrame, later: pl.DataFrame, names: list[str]
) -> dict[str, np.ndarray]:
    """For each method, a row of category probabilities for each later click."""

    def smoothed(counts: np.ndarray, towards: np.ndarray) -> np.ndarray:
        return (counts + PRIOR_CLICKS * towards) / (counts.sum(axis=-1, keepdims=True) + PRIOR_CLICKS)

    def followers(column: str) -> np.ndarray:
        targets = dict(earlier.group_by(column).agg("target").iter_rows())
        counts = {key: np.bincount(values, minlength=len(names)) for key, values in targets.items()}
        return np.array([counts.get(key, np.zeros(len(names))) for key in later[column]])

    prior = smoothed(np.bincount(earlier["target"], minlength=len(names)), np.full(len(names), 1 / len(names)))
    interests = np.zeros((len(visitors.segments), len(names)))
    for segment, name, views in run.frame("segment_categories").select("segment", TOP_LEVEL, "views").iter_rows():
        if name in names:
            interests[visitors.segments.index(segment), names.index(name)] += views
    interests = smoothed(interests, prior)
    by_category = smoothed(followers("category"), prior)
    return {
        PRIOR: np.tile(prior, (later.height, 1)),
        NO_HISTORY: np.array([visitors.probabilities([page]) for page in later["page"]]) @ interests,
        SEGMENTS: np.array([visitors.probabilities(seen) for seen in later["seen"].to_list()]) @ interests,
        CATEGORY: by_category,
        CLICKS: smoothed(followers("page"), by_category),
    }


class Trial:
    """A run on the games up to one day, and its predictions for those after it, up to another."""

    def __init__(self, log: Path, views: pl.DataFrame, until: date, last: date, out: Path) -> None:
        self.run = find_segments(log, views, until, out)
        clicks, self.names = clicks_of(views, self.run)
        self.later = clicks.filter(pl.col("day").is_between(until, last, closed="right"))
        self.visitors, earlier = VisitorModel.load(self.run), clicks.filter(pl.col("day") <= until)
        self.predicted = predictions(self.run, self.visitors, earlier, self.later, self.names)
        self.targets = self.later["target"].to_numpy()

    def mixed(self, method: str, weight: float) -> np.ndarray:
        return (1 - weight) * self.predicted[method] + weight * self.predicted[SEGMENTS]

    def bits(self, predicted: np.ndarray) -> np.ndarray:
        return -np.log2(predicted[np.arange(len(predicted)), self.targets])

    def best_weight(self, method: str) -> float:
        return min(WEIGHTS, key=lambda weight: self.bits(self.mixed(method, weight)).mean())

    def margin(self, values: np.ndarray) -> float:
        """Half the 95% interval of a mean, given that the clicks of one game are not independent."""
        by_game = np.bincount(self.later["game"], values - values.mean())
        return 1.96 * np.sqrt((by_game**2).sum()) / len(values)

    def show(self, label: str, predicted: np.ndarray, against: str) -> None:
        ranked = np.argsort(-predicted, axis=1, kind="stable") == self.targets[:, None]
        saved = self.bits(self.predicted[against]) - self.bits(predicted)
        print(
            f"{label:52} {self.bits(predicted).mean():5.3f} {ranked[:, 0].mean():6.1%} "
            f"{ranked[:, :3].sum(1).mean():6.1%}   {saved.mean():.3f} ± {self.margin(saved):.3f} against the {against}"
        )


def microseconds(trial: Trial) -> float:
    histories = [seen[-3:] for seen in trial.later["seen"].to_list() if len(seen) >= 3]
    start = time.perf_counter()
    for pages in histories:
        trial.visitors.probabilities(pages)
    return 1e6 * (time.perf_counter() - start) / len(histories)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    data = parser.parse_args().data
    views = read_games(data / "truth.csv.gz")
    days = views.unique("game")["day"].sort()
    first, second = (days[int(share * len(days))] for share in (0.6, 0.8))
    with tempfile.TemporaryDirectory() as folder:
        tuning = Trial(data / "access.log.gz", views, first, second, Path(folder, "tuning"))
        test = Trial(data / "access.log.gz", views, second, days[-1], Path(folder, "test"))
    print(
        f"{test.run.manifest['counts']['segments']} segments from the games up to {second}; "
        f"{test.later.height:,} later clicks in {test.later['game'].n_unique():,} games; {len(test.names)} categories"
    )
    print(f"{'':52}  bits  top 1  top 3   bits saved")
    for method, predicted in test.predicted.items():
        test.show(method, predicted, PRIOR)
    test.show(SEGMENTS, test.predicted[SEGMENTS], NO_HISTORY)
    for method in (CATEGORY, CLICKS):
        weight = tuning.best_weight(method)
        test.show(f"{method}, with segments at {weight:.2f}", test.mixed(method, weight), method)
    print(f"HISTORY_WEIGHT is {HISTORY_WEIGHT}; the tuning games give {tuning.best_weight(CATEGORY):.2f}.")
    print(f"Placing a visitor by three pages takes {microseconds(test):.1f} µs.")


if __name__ == "__main__":
    main()
