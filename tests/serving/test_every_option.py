"""Each option of `admatch match` and `admatch classify` is honoured by the Python function, or refused by name."""

from datetime import UTC, datetime
from functools import cache

import numpy as np
import pandas as pd
import pytest
from tokenizers import Tokenizer, models, pre_tokenizers

import matching
from beam_jobs.cli import app
from matching.bandits.bandit import Bandit
from matching.ctr.saving import save_model
from matching.ctr.settings import DataSettings
from matching.ctr.training import train
from matching.storage.files import LOCAL

PAGES = pd.DataFrame(
    [
        *((f"https://a.example/golf/{n}", f"Choosing golf putters and clubs for swing {n}") for n in range(12)),
        ("https://a.example/soup", "A recipe for onion soup with garlic, to simmer slowly."),
        ("https://a.example/crash", "Rescuers searched the wreckage of the golf team's bus, with their golf clubs."),
    ],
    columns=["url", "text"],
)
TITLES = ["Golf putters", "Golf clubs", "Golf swing lessons", "A golf putter and club", "Golf balls", "Bank loans"]
ADS = pd.DataFrame({"ad_id": list("abcdef"), "title": TITLES, "advertiser": "Ace", "bid": [1, 2, 3, 4, 5, 6]})
FILES = {
    "pages": PAGES,
    "other_pages": PAGES[3:],
    "referred_pages": PAGES.assign(url=PAGES.url + "?ref=1"),
    "ads": ADS,
    "other_ads": ADS[:2],
    "dated_ads": ADS.assign(start=["2026-03-08", *[None] * 5], end=["2026-03-08", *[None] * 5]),
    "ctr": pd.DataFrame({"ad_id": ["a", "b"], "pctr": [0.05, 0.001]}),
    "blocklist": pd.DataFrame({"url": ["/golf/1"]}),
    "overrides": pd.DataFrame({"url": ["/golf/1"], "action": "pin", "value": "f"}),
    "labels": pd.DataFrame({"text": ["golf putter swing", "onion soup"], "category": ["Play", "Eat"]}),
    "taxonomy": pd.DataFrame({"id": [1, 2], "name": ["Golf", "Soup"]}),
}
SPARSE = {"pages": "sample/pages.csv", "ads": "sample/ads.csv", "clicks": "sparse", "date": "2026-03-08"}
FOR_PAGES = {
    "pages": ({}, "other_pages"),
    "taxonomy": ({}, "taxonomy"),
    "labels": ({}, "labels"),
    "classifier": ({"labels": "labels"}, "paper"),
    "language": ({}, "none"),
    "embedding": ({}, "embedding"),
    "site": ({}, ["a.example", "b.example"]),
    "page_parameters": ({"pages": "referred_pages"}, ["/golf/1?ref"]),
}
HONOURED = {
    "classify": FOR_PAGES,
    "match": {
        **FOR_PAGES,
        "ads": ({}, "other_ads"),
        "ctr": ({}, "ctr"),
        "clicks": ({}, "clicks"),
        "ctr_model": ({}, "model"),
        "bandit_state": ({}, "state"),
        "blocklist": ({}, "blocklist"),
        "overrides": ({}, "overrides"),
        "scoring": ({}, "paper"),
        "alpha": ({"scoring": "paper"}, 0.9),
        "beta": ({"scoring": "paper"}, 0.9),
        "min_relevance": ({}, 0),
        "top_k": ({}, 1),
        "candidates": ({"top_k": 1}, 1),
        "fallback_ad": ({}, "f"),
        "date": ({"ads": "dated_ads", "top_k": 5}, "2026-03-08"),
        "max_per_advertiser": ({}, 1),
        "allow": ({}, ["death", "disaster"]),
        "allow_pages": ({}, ["/crash"]),
        "unsafe_words": ({}, ["golf"]),
        "click_model": (SPARSE, "none"),
        "explore": ({"bandit_state": "state"}, 0.5),
        "seed": ({"bandit_state": "state", "explore": 0.2}, 7),
    },
}
"""For each option, others that it needs, and a value that changes the result."""
ONE_OF_EACH_KIND = ("labels", "overrides", "top_k", "allow", "date")
OF_BEAM = ["runner", "no_wait", "job_labels", "verbose", "config"]
REFUSED = {"classify": [*OF_BEAM, "folds", "timezone"], "match": [*OF_BEAM, "min_users"]}
TESTED_APART = {"classify": ["out", "keep", "force", "seed"], "match": ["out", "keep", "force", "timezone", "holdout"]}


@pytest.fixture(scope="module")
def folder(tmp_path_factory, sample):
    folder = tmp_path_factory.mktemp("options")
    random, rows = np.random.default_rng(0), 3_000
    clicks = pd.DataFrame({"page": random.choice(PAGES.url, rows), "ad_id": random.choice(ADS.ad_id, rows)})
    clicks["time"] = pd.Timestamp("2026-03-01") + pd.to_timedelta(np.arange(rows), "min")
    clicks["clicked"] = random.random(rows) < np.where(clicks.ad_id == "a", 0.3, 0.02)
    # Each pair is seen a few times, so a model, which sees relevance, beats the counts.
    (folder / "sample").symlink_to(sample)
    every = {"ctr": sample / "ctr.csv", "top_k": 100, "min_relevance": 0, "date": SPARSE["date"]}
    pairs = matching.match(sample / "pages.csv", sample / "ads.csv", **every).assignments
    pairs = pairs.sample(3_000, replace=True, random_state=0, ignore_index=True)
    rates = np.where(pairs.relevance > pairs.relevance.median(), 0.6, 0.01)
    sparse = pairs[["page", "ad_id"]].assign(time=clicks.time, clicked=random.random(len(pairs)) < rates)
    for name, frame in (FILES | {"clicks": clicks, "sparse": sparse}).items():
        frame.to_csv(folder / name, index=False)
    save_model(LOCAL, str(folder / "model"), train(clicks, DataSettings(label="clicked"), "lr"))
    with Bandit.open(folder / "state") as bandit:
        bandit.offer(ADS[["ad_id"]])
        chosen = bandit.choose(pd.DataFrame({"page": ["/golf/1"] * 60}))
        bandit.update(chosen.assign(clicked=(chosen.ad_id == "a") & (chosen.index % 2 == 0)))
    return folder


@pytest.fixture(autouse=True)
def in_the_folder_and_in_batches(folder, monkeypatch):
    monkeypatch.chdir(folder)
    monkeypatch.setattr("matching.steps.in_process._PAGES_AT_ONCE", 8)


def write_embedding(folder):
    onnx = pytest.importorskip("onnx")
    pytest.importorskip("onnxruntime")
    make, types = onnx.helper, onnx.TensorProto
    ids = make.make_tensor_value_info("input_ids", types.INT64, ["texts", "tokens"])
    states = make.make_tensor_value_info("states", types.FLOAT, ["texts", "tokens", 2])
    table = onnx.numpy_helper.from_array(np.eye(2, dtype=np.float32), "table")
    graph = make.make_graph(
        [make.make_node("Gather", ["table", "input_ids"], ["states"])], "g", [ids], [states], [table]
    )
    folder.mkdir(exist_ok=True)
    onnx.save(make.make_model(graph, ir_version=8, opset_imports=[make.make_opsetid("", 13)]), folder / "model.onnx")
    tokenizer = Tokenizer(models.WordLevel({"?": 0, "golf": 1}, "?"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.save(str(folder / "tokenizer.json"))


def files_of(command):
    return {"pages": "pages"} | ({"ads": "ads"} if command == "match" else {})


def from_python(command, **options):
    result = getattr(matching, command)(**files_of(command) | options)
    return result.assignments if command == "match" else result


without_the_option = cache(from_python)


def assert_same_run(admatch, tmp_path, command, options):
    """Gives the function's table."""
    words = []
    for name, value in (files_of(command) | options).items():
        words += [f"--{name.replace('_', '-')}", *(value if isinstance(value, list) else [value])]
    admatch(command, *words, "--out", tmp_path / "command")
    table = from_python(command, **options, out=tmp_path / "python")
    ours, theirs = matching.load_run(tmp_path / "python"), matching.load_run(tmp_path / "command")
    for key in ("command", "settings", "inputs", "counts", "tables", "notes", "findings"):
        assert ours.manifest[key] == theirs.manifest[key], key
    for name in theirs.manifest["tables"]:
        pd.testing.assert_frame_equal(ours.table(name), theirs.table(name), check_exact=True, obj=name)
    pd.testing.assert_frame_equal(table, theirs.table("assignments" if command == "match" else "page_categories"))
    return table


@pytest.mark.parametrize("command", HONOURED)
def test_no_option_is_left_out_here(command):
    arguments = (argument for argument in app[command].assemble_argument_collection() if argument.show)
    options = {name[2:].replace("-", "_") for argument in arguments for name in argument.parameter.name}
    assert options | {"config"} == {*HONOURED[command], *REFUSED[command], *TESTED_APART[command]}


@pytest.mark.parametrize(
    ("command", "name"),
    [
        pytest.param(command, name, marks=[] if name in ONE_OF_EACH_KIND else [pytest.mark.slow])
        for command in HONOURED
        for name in HONOURED[command]
    ],
)
def test_an_option_changes_the_table_as_it_does_the_commands(admatch, folder, tmp_path, command, name):
    others, value = HONOURED[command][name]
    if name == "embedding":
        write_embedding(folder / value)
    table = assert_same_run(admatch, tmp_path, command, others | {name: value})
    assert not table.equals(without_the_option(command, **others))


@pytest.mark.parametrize(("command", "name"), [(command, name) for command in REFUSED for name in REFUSED[command]])
def test_an_option_that_would_do_nothing_is_refused_by_name(command, name):
    with pytest.raises(matching.InputError, match=f"^{name}= "):
        from_python(command, **{name: "UTC"})


def test_a_model_that_wins_on_the_clicks_gives_the_commands_rates(admatch, tmp_path):
    table = assert_same_run(admatch, tmp_path, "match", SPARSE | {"click_model": "lr"})
    assert set(table.ctr_source) == {"model"}


def test_a_model_need_not_be_saved(folder):
    before = sorted(folder.iterdir())
    model = train(pd.read_csv("clicks"), DataSettings(label="clicked"), "lr")
    found = from_python("match", ctr_model=model)
    assert found.pctr.tolist() == pytest.approx(from_python("match", ctr_model="model").pctr.tolist())
    assert sorted(folder.iterdir()) == before


def test_the_seed_draws_the_commands_sample_of_pages(admatch, tmp_path, monkeypatch):
    for module in ("matching.steps.in_process", "beam_jobs.transforms.content"):
        monkeypatch.setattr(f"{module}.FIT_PAGES", 4)
    assert not assert_same_run(admatch, tmp_path, "classify", {"seed": 1}).equals(from_python("classify"))


def test_the_timezone_tells_the_day(admatch, tmp_path, monkeypatch):
    class Evening(datetime):
        @classmethod
        def now(cls, zone):
            return datetime(2026, 3, 7, 22, tzinfo=UTC)

    monkeypatch.setattr("matching.ranking.exclusions.datetime", Evening)
    others = {"ads": "dated_ads", "top_k": 5}
    assert "a" in assert_same_run(admatch, tmp_path, "match", others | {"timezone": "Asia/Tokyo"}).ad_id.values
    assert "a" not in from_python("match", **others).ad_id.values


@pytest.mark.parametrize("command", HONOURED)
def test_a_folder_keeps_as_many_runs_as_asked_and_shrinks_only_by_force(tmp_path, command):
    from_python("match", out=tmp_path)
    smaller = {"out": tmp_path, "keep": 1, "pages": PAGES[:1]}
    with pytest.raises(matching.InputError, match="force=True"):
        from_python(command, **smaller)
    from_python(command, **smaller, force=True)
    assert len(list((tmp_path / "runs").iterdir())) == 1
