import subprocess
import sys

import polars as pl
import pytest

from matching.segments.visitors import VisitorModel


@pytest.fixture
def textbook():
    """Segment 4 has three quarters of the users. /rare has too few readers for any to be published."""
    return VisitorModel.from_tables(
        pl.DataFrame({"segment": [4, 7], "users": [300, 100]}),
        pl.DataFrame({"page": ["/rare", "/known"], "segment": [7, 7], "users": [2, 35]}),
        pl.DataFrame({"page_segment": [7, 7], "segment": [4, 7], "probability": [0.25, 0.75]}),
        pl.DataFrame({"segment": [7], "page": ["/known"], "users": [32]}),
    )


def test_a_rare_page_gives_its_page_segments_priors(textbook):
    assert textbook.probabilities(["/rare"]) == pytest.approx([0.1 * 0.75 + 0.9 * 0.25, 0.1 * 0.25 + 0.9 * 0.75])


def test_a_second_page_updates_by_bayes_rule_and_the_first_fades(textbook):
    # /known: 32 published readers, and 3 unpublished + 5 typical ones who split 2 to 6.
    known = 0.1 * 0.75 + 0.9 * 2 / 40, 0.1 * 0.25 + 0.9 * 38 / 40
    joint = (0.3 / 0.75) ** 0.7 * known[0], (0.7 / 0.25) ** 0.7 * known[1]
    assert textbook.probabilities(["/rare", "/known"]) == pytest.approx([share / sum(joint) for share in joint])


def test_unknown_and_repeated_pages_change_nothing(textbook):
    assert textbook.probabilities([]).tolist() == textbook.probabilities(["/new"]).tolist() == [0.75, 0.25]
    assert textbook.probabilities(["/rare"] * 3).tolist() == textbook.probabilities(["/rare"]).tolist()
    again = textbook.probabilities(["/known", "/rare", "/known", "/new"])
    assert again.tolist() == textbook.probabilities(["/rare", "/known"]).tolist()


def test_a_stored_run_places_visitors_ever_more_surely(find, readers):
    found = find(readers(golf=200, physics=100, cancer=100))
    model = VisitorModel.load(found.run)
    physics = model.segments.index(found.ids["Physics"])
    history = ["/physics/story-20", "/physics/story-2", "/physics/story-3"]
    beliefs = [model.probabilities(history[:seen])[physics] for seen in range(4)]
    assert beliefs == sorted(set(beliefs))
    assert beliefs[-1] > 0.95
    assert model.segment([f"/golf/story-{n}" for n in range(1, 30)] + history) == found.ids["Physics"]
    assert model.segment(history) == found.ids["Physics"]
    assert model.probabilities(["/", "/cancer/story-1"]) == pytest.approx(model.prior, abs=0.01)


def test_a_run_without_segments_has_no_visitor_model(find, readers):
    assert VisitorModel.load(find(readers(golf=10)).run) is None


def test_placing_visitors_imports_nothing_slow():
    code = "import sys, matching.segments.visitors; print({'apache_beam', 'numba', 'sklearn'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
