import subprocess
import sys

import numpy as np
import polars as pl
import pytest

import matching

# Manning, Raghavan and Schütze, "Introduction to Information Retrieval", example 13.1.
TEXTBOOK = [
    ("china", "Chinese Beijing Chinese"),
    ("china", "Chinese Chinese Shanghai"),
    ("china", "Chinese Macao"),
    ("other", "Tokyo Japan Chinese"),
]


def test_it_gives_the_textbooks_probabilities(content):
    labels = content.labels(*({"category": category, "text": text} for category, text in TEXTBOOK))
    pages = content.pages("Chinese, Chinese, Chinese. Tokyo Japan", "zebras")
    model = content.fit(pages, labels=labels, keep_builtin=False, classifier="paper")
    odds = np.array([3 / 4 * (3 / 7) ** 3 * (1 / 14) ** 2, 1 / 4 * (2 / 9) ** 5])
    found = model.categories(model.describe_pages(pages))
    assert found.select("row", "category").rows() == [(0, "china"), (0, "other")]
    assert found["probability"].to_list() == pytest.approx(odds / odds.sum())


def test_a_stored_run_judges_a_new_page_with_it_and_needs_no_labels(admatch, tmp_path):
    pl.DataFrame({"url": ["/a"], "text": ["Bunkers, putters and fairways"]}).write_csv(tmp_path / "pages.csv")
    pl.DataFrame({"ad_id": ["g", "t"], "title": ["Golf putters", "Telescopes"]}).write_csv(tmp_path / "ads.csv")
    files = [f"--{name}={tmp_path}/{name}.csv" for name in ("pages", "ads")]
    admatch("match", *files, "--classifier=paper", "--scoring=paper", f"--out={tmp_path}/out")
    run = matching.load_run(str(tmp_path / "out"))
    assert run.table("page_categories")["category"].to_list()[0] == "Sports > Golf"
    assert [ad.ad_id for ad in run.recommend("/new", text="A telescope for planets and galaxies")] == ["t"]


def test_the_default_does_not_import_nltk():
    script = "import sys, matching.content.model; sys.exit('nltk' in sys.modules or 'sklearn' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0
