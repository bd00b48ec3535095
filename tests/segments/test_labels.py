import polars as pl

from matching.segments.labels import label_segments


def labels(*segments, pages=None):
    """Each segment has 100 reads, of which these fall into categories."""
    rows = [(id, *interest) for id, interests in enumerate(segments, 1) for interest in interests.items()]
    interests = pl.DataFrame(rows, {"segment": pl.Int32, "category": pl.String, "reads": pl.Int64}, orient="row")
    return list(label_segments(interests, dict.fromkeys(range(1, len(segments) + 1), 100), pages or {}).values())


def test_a_label_is_the_narrowest_category_that_covers_the_interest():
    assert labels({"Sports > Golf": 80, "Sports > Tennis": 10}, {"Science > Physics": 40, "Science > Space": 40}) == [
        "Golf",
        "Science",
    ]


def test_what_everybody_reads_names_nobody():
    assert labels({"News": 70, "Travel": 30}, {"News": 70, "Pets": 30}) == ["Travel", "Pets"]


def test_two_strong_interests_are_both_named():
    assert labels({"Pets": 40, "Travel": 50, "Law": 10}, {"News": 90}) == ["Travel, Pets", "News"]


def test_a_typical_page_steps_in_where_categories_fail_or_repeat():
    pages = {1: ["/clubs"], 2: ["/courses"], 3: ["/p/17"]}
    assert labels({"Golf": 90}, {"Golf": 90}, {}, {}, {}, pages=pages) == [
        "Golf (/clubs)",
        "Golf (/courses)",
        "Readers of /p/17",
        "Mixed interests 4",
        "Mixed interests 5",
    ]
