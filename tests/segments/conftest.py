import numpy as np
import polars as pl
import pytest

from beam_jobs.runners.launch import Launcher
from beam_jobs.settings import JobSettings
from beam_jobs.transforms.segments import FindSegments
from beam_jobs.transforms.shuffle import Exchange, Gather
from beam_jobs.transforms.steps import Spread, Step
from matching.kernels.hashing import hash_text
from matching.segments.settings import SegmentSettings
from matching.storage.settings import OutputSettings

CATEGORIES = {
    "golf": "Sports > Golf",
    "tennis": "Sports > Tennis",
    "physics": "Science > Physics",
    "cinema": "Entertainment > Movies",
    "recipes": "Food & Drink > Cooking",
    "cancer": "Medical Health > Cancer",
}


@pytest.fixture(scope="session")
def readers():
    """Page views (name, page, daypart) of groups such as golf=100. User `golf-7` mostly reads /golf/ pages."""

    def views(seed=0, loyalty=0.9, first_story=0, **groups):
        random, rows = np.random.default_rng(seed), []
        for section, users in groups.items():
            for user in range(users):
                name = f"{section}-{user}"
                daypart = "morning" if section == "golf" else "evening"
                rows.append((name, "/", daypart))
                for _ in range(7 + min(int(random.pareto(1.2) * 2), 100)):
                    read = section if random.random() < loyalty else random.choice(list(groups))
                    rows.append((name, f"/{read}/story-{first_story + int(30 ** random.random())}", daypart))
        return pl.DataFrame(rows, dict.fromkeys(["name", "page", "daypart"], pl.String), orient="row")

    return views


class Found:
    """A run of `FindSegments`, with the users' names put back."""

    def __init__(self, run, names):
        self.run, self.manifest = run, run.manifest
        self.names = names

    def __getitem__(self, table):
        frame = self.run.frame(table)
        return frame.join(self.names, on="user_id").drop("user_id") if "user_id" in frame else frame

    @property
    def ids(self):
        return dict(self["segments"].select("label", "segment").iter_rows())


def _send(frame, exchange, key):
    yield from exchange.send(frame, hash_text(frame[key]))


@pytest.fixture
def find(tmp_path):
    """Runs the transform alone. Each section has a category, and /cancer/ is sensitive."""

    def run(views, out="out", shards=1, seed=0, key="", **settings):
        views = views.with_columns(user=hash_text(views["name"]), user_id=hash_text(views["name"] + key).view(np.int64))
        section = pl.col("page").str.split("/").list.get(1)
        categories = views.select("page").unique()
        categories = categories.with_columns(
            category=section.replace_strict(CATEGORIES, default=None, return_dtype=pl.String),
            sensitive=section == "cancer",
        )

        def wiring(pipeline, job):
            def sharded(name, frame, column):
                send = Step(name, job, _send, Exchange(job, name, shards), column, outputs=[name])
                return (pipeline | f"{name} frame" >> Spread(job, [frame]) | send)[name] | f"{name} shards" >> Gather()

            inputs = {
                "user_views": sharded("views", views, "name"),
                "categories": sharded("categories", categories, "page"),
            }
            return (inputs | FindSegments(job, SegmentSettings(**settings))).step_counts

        launcher = Launcher(OutputSettings(str(tmp_path / out)), JobSettings(seed=seed), [])
        stored = launcher.run("segments", wiring, [], {}, show=lambda _: None)
        return Found(stored, views.select("name", "user_id").unique())

    return run
