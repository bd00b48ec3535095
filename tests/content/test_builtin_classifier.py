import numpy as np
import polars as pl
import pytest
from scipy import sparse

from matching.content.builtin_classifier import builtin_classifier
from matching.content.classifier import among_neighbours
from matching.content.pages import (
    ClassifiedPages,
    _likely,
    as_listed,
    classify_pages,
    targetable_categories,
    top_categories,
    with_traffic,
)
from matching.content.taxonomy import Taxonomy, builtin_taxonomy
from matching.content.vectors import Descriptions

RUGBY = "Wales lost to France after two late tries. The scrum creaked, and the fly-half missed three conversions."
CAKE = "Whisk the eggs and sugar, fold in the flour, and bake the sponge cake for half an hour."


def classified(content, *texts, **columns):
    pages = content.pages(*texts, **columns)
    model = content.fit(pages, content.ads("Rugby boots"))
    return model, classify_pages(model, with_traffic(as_listed(pages), has_logs=False))


def totals(model, pages):
    """Each page's probability of each category, with those below it."""
    sums = (pages.descriptions.probabilities @ model.taxonomy.lineages).toarray()
    return [dict(zip(model.taxonomy.paths, row, strict=True)) for row in sums]


def probabilities(**by_name):
    taxonomy, row = builtin_taxonomy(), np.zeros((1, len(builtin_taxonomy())))
    row[0, [taxonomy.place(name.replace("_", " ")) for name in by_name]] = list(by_name.values())
    return sparse.csr_array(row)


def test_the_shipped_classifier_was_fitted_on_todays_taxonomy():
    assert builtin_classifier("wordllama").paths.to_list() == builtin_taxonomy().paths


def test_a_plain_page_is_likelier_than_not_in_its_category_and_a_vague_one_in_none(content):
    rugby, vague = totals(*classified(content, RUGBY, "A few things happened last week, and more will follow soon."))
    assert rugby["Sports > Rugby"] > 0.5
    assert max(vague.values()) < 0.5


def test_a_page_filed_under_sports_still_gets_rugby_and_stays_in_sports(content):
    rugby, cake = totals(*classified(content, RUGBY, CAKE, category=["Sports", "Sports"]))
    assert rugby["Sports > Rugby"] > 0.5
    assert cake["Sports"] == pytest.approx(0.6, abs=0.01)


def test_a_page_in_a_category_of_the_sites_own_can_be_targeted_by_the_built_in_one(content):
    model, pages = classified(content, CAKE, RUGBY, category=["Sweet treats", None])
    found = targetable_categories(model, pages).filter(pl.col("probability") >= 0.5, row=0)
    assert set(found["category"]) == {"Sweet treats", "Food & Drink > Desserts and Baking"}


def test_a_parent_is_likely_by_the_sum_of_those_below_it():
    found = _likely(probabilities(Cooking=0.3, Islam=0.15, Judaism=0.15), builtin_taxonomy())
    assert set(found["category"]) == {"Food & Drink", "Food & Drink > Cooking", "Religion & Spirituality"}


def test_a_page_on_credit_cards_is_not_one_on_debt():
    found = _likely(probabilities(Credit_Cards=0.9), builtin_taxonomy())
    assert set(found["category"]) == {"Personal Finance", "Personal Finance > Personal Debt > Credit Cards"}


def test_a_guess_names_a_segment_by_the_category_above_it_or_not_at_all(content):
    model, pages = classified(content, RUGBY, CAKE)
    guesses = sparse.vstack([probabilities(Golf=0.3, Tennis=0.2), probabilities(Golf=0.2)])
    described = Descriptions(**vars(pages.descriptions) | {"probabilities": guesses})
    assert top_categories(model, ClassifiedPages(pages.frame, described))["category"].to_list() == ["Sports", None]


def test_neighbours_decide_between_top_categories_and_not_within_one():
    taxonomy = Taxonomy().with_paths(["A > x", "A > y", "B"])
    x, y, b = map(taxonomy.place, ["x", "y", "B"])
    own, of_neighbours = np.zeros((2, 1, len(taxonomy)))
    own[0, [x, y, b]], of_neighbours[0, y] = [0.3, 0.1, 0.4], 0.4  # with 0.2 for each, A is thrice as likely as B
    found = among_neighbours(sparse.csr_array(own), sparse.csr_array(of_neighbours), taxonomy).toarray()
    assert found[0, [x, y, b]] == pytest.approx([0.45, 0.15, 0.2])
