"""The smallest logs end in sensible tables or in a message, and never replace a good run with an empty one."""

import pytest

from matching.storage.runs import open_run


def view(page="/golf", user=1, second=0):
    return f'192.0.2.{user} - - [09/Jun/2026:10:00:{second:02} +0000] "GET {page} HTTP/1.1" 200 5\n'


@pytest.fixture
def segments(admatch, tmp_path):
    def run(content, *options, expect=0):
        (tmp_path / "access.log").write_text(content)
        admatch("segments", "--logs", tmp_path / "access.log", "--out", tmp_path / "out", *options, expect=expect)
        return open_run(str(tmp_path / "out"))

    return run


@pytest.mark.parametrize(
    ("content", "views", "users", "found"),
    [
        (view(), 1, 1, 0),
        (view() * 3, 3, 1, 0),
        ("".join(view(user=user) for user in range(120)), 120, 120, 1),
        ("".join(view(f"/{user}-{n}", user, n) for user in range(120) for n in (0, 1)), 240, 120, 1),
        ("".join(view(page, user) for user in range(120) for page in ("/golf", "/tennis")), 240, 120, 1),
        ("".join(view("/cancer-treatment", user) for user in range(120)), 120, 120, 1),
    ],
    ids=["one view", "one line thrice", "one page", "no page shared", "all users alike", "only a sensitive page"],
)
def test_a_tiny_or_uniform_log_gives_at_most_one_segment(segments, content, views, users, found):
    run = segments(content, "--segments", 2)
    counts = run.manifest["counts"]
    assert (counts["pageviews"], counts["users"], run.frame("segments").height) == (views, users, found)


def test_a_log_with_no_page_view_leaves_the_last_run_in_place(segments):
    good = segments(view()).manifest["id"]
    for content in (
        "",
        "\n\n",
        "#Fields: date time c-ip cs-method cs-uri sc-status\n",
        view("/a.png"),
        view("/s/" + "9f" * 16),
    ):
        assert segments(content, expect=2).manifest["id"] == good
