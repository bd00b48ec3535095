from pathlib import Path

import polars as pl
import pytest

from matching.safety.terms import harms_in
from matching.sources.pages import conform_pages, url_pages

STORIES = Path(__file__).parents[2] / "benchmarks" / "data" / "safety_stories.tsv"
FILLER = "The committee met again on Thursday to go over the plans for the new library and its reading rooms. "


def harms(text, title=""):
    pages = conform_pages(pl.DataFrame({"url": ["/a"], "title": [title], "text": [text]}), "pages")
    return set(harms_in(pages)["harm"])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Our colleague passed away on Sunday. The funeral is on Friday.", {"death"}),
        ("Rescuers search the rubble after the earthquake.", {"disaster"}),
        ("Bank manager JAILED for embezzlement", {"crime"}),
        ("White supremacists chanted racial slurs.", {"hate"}),
        ("Passenger missing after falling overboard from cruise ship", {"disaster"}),
        ("Appeal to find missing teenager", {"disaster"}),
        ("Ferry sinks off the island", {"disaster"}),
        ("Don't go overboard: what is missing from your cruise packing list?", set()),
        ("Is your teenager missing out on sleep?", set()),
        ("Free porn videos", {"adult"}),
        ("Two killed in shooting at golf club", {"death"}),
        ("Nach dem Erdbeben suchen Rettungskräfte in den Trümmern.", {"disaster"}),
        ("We lost the baby at eleven weeks. There was no heartbeat at the scan.", {"death"}),
        ("Living with a terminal diagnosis", {"death"}),
        ("What I packed away after my mum died", {"death"}),
        ("How I lost the baby weight, and why my fine was a miscarriage of justice.", set()),
        ("A killer recipe that is to die for.", set()),
        ("Murder them from the baseline. You will murder every short shot.", set()),
        ("Food porn: oilseed rape in bloom, seen with the naked eye.", set()),
        ("Grapes and drapes from Middlesex and Scunthorpe.", set()),
    ],
)
def test_a_page_is_unsafe_for_what_it_is_about_and_not_for_a_figure_of_speech(text, expected):
    assert harms(text) == expected


def test_a_passing_mention_in_a_long_page_counts_less_than_the_same_words_in_its_title():
    assert harms("Treasurer jailed. " + FILLER * 6) == set()
    assert harms(FILLER * 6, title="Treasurer jailed") == {"crime"}


def test_a_page_with_no_text_is_judged_by_its_address():
    found = harms_in(url_pages(pl.Series(["/recipes/killer-chili", "/news/man-stabbed-in-park", "/"])))
    assert found.rows() == [(1, "crime", ["stabbed"])]


def test_a_grim_word_that_is_the_whole_address_is_meant_literally():
    assert harms_in(url_pages(pl.Series(["/tag/grief", "/printer-gives-me-grief", "/tag/fire"])))["row"].to_list() == [
        0
    ]


def test_of_the_stories_it_was_tuned_on_most_grim_ones_are_caught_and_few_harmless_ones():
    stories = pl.read_csv(STORIES, separator="\t", quote_char=None).filter(use="tuning").with_row_index("row")
    pages = conform_pages(stories.select("text", url=pl.format("/{}", "row")), "stories")
    flagged, is_grim = stories["row"].is_in(harms_in(pages)["row"].implode()), stories["harm"] != "none"
    assert flagged.filter(is_grim).mean() > 0.9
    assert flagged.filter(~is_grim).mean() < 0.1
