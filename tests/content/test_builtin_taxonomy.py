import csv
from pathlib import Path

import pytest

import matching

TAXONOMY = Path(matching.__file__).parent / "content" / "data" / "taxonomy.tsv"


def read_tsv(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.reader(file, delimiter="\t", quoting=csv.QUOTE_NONE))


@pytest.fixture(scope="module")
def categories():
    header, *rows = read_tsv(TAXONOMY)
    assert header == ["id", "parent_id", "name", "sensitive", "keywords"]
    by_id = {row[0]: dict(zip(header, row, strict=True)) for row in rows}
    assert len(by_id) == len(rows), "an id is used twice"
    return by_id


@pytest.fixture(scope="module")
def iab(shared_data):
    """IAB's path for each id. Its file has two header rows, and in two rows the tiers correct the parent."""
    rows = read_tsv(shared_data / "iab" / "content-3.1.tsv")[2:]
    return {row[0].strip(): [tier.strip() for tier in row[3:7] if tier.strip()] for row in rows}


def lineage(categories, category_id):
    """The category and its ancestors, from the top down."""
    if not category_id:
        return []
    category = categories[category_id]
    return [*lineage(categories, category["parent_id"]), category]


def test_there_are_704_categories(categories):
    assert len(categories) == 704


def test_every_parent_is_a_category(categories):
    assert {category["parent_id"] for category in categories.values()} - set(categories) == {""}


def test_there_are_four_levels(categories):
    assert {len(lineage(categories, category_id)) for category_id in categories} == {1, 2, 3, 4}


def test_a_path_names_one_category(categories):
    paths = {tuple(step["name"].lower() for step in lineage(categories, category_id)) for category_id in categories}
    assert len(paths) == len(categories)


def test_every_category_has_18_to_30_distinct_lower_case_keywords(categories):
    for category in categories.values():
        keywords = category["keywords"].split(", ")
        assert 18 <= len(set(keywords)) == len(keywords) <= 30, category["name"]
        assert all(word and word == word.strip().lower() for word in keywords), category["name"]


def test_private_topics_are_sensitive_and_everyday_ones_are_not(categories):
    flags = {category["name"]: category["sensitive"] for category in categories.values()}
    private = ["Diseases and Conditions", "Religion & Spirituality", "Politics", "Sexual Health", "Personal Debt"]
    assert {flags[name] for name in [*private, "Substance Abuse", "Bereavement"]} == {"1"}
    assert {flags[name] for name in ["Golf", "Cooking", "Movies", "Personal Finance", "Healthy Living"]} == {""}
    assert set(flags.values()) == {"", "0", "1"}


def test_whatever_is_under_a_sensitive_category_is_sensitive_except_everyday_borrowing(categories):
    exceptions = {
        category["name"]
        for category_id, category in categories.items()
        if category["sensitive"] != "1" and any(step["sensitive"] == "1" for step in lineage(categories, category_id))
    }
    assert exceptions == {"Credit Cards", "Home Financing", "Personal Loans", "Student Loans"}


def test_ids_and_paths_are_iabs(categories, iab):
    ours = {category_id: [step["name"] for step in lineage(categories, category_id)] for category_id in categories}
    assert ours == iab
