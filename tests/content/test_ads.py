"""What an ad is taken to sell, and which pages that suits."""

import polars as pl
import pytest

from matching.content.ads import product_table
from matching.content.products import product_model
from matching.content.taxonomy import builtin_taxonomy
from matching.ranking.relevance import pair_relevance
from matching.ranking.settings import RelevanceSettings
from matching.ranking.top_k import best_ads

NOVEL = "Her second novel is a book about three sisters, and the best book of the year. Readers love the author."
CITY = "A weekend in Lisbon: the trams, the old town and the sights that every tourist should visit on a first trip."
TENNIS = "The top seed won the Wimbledon final in straight sets, with twelve aces and a fine backhand."
SOCCER = "The striker scored twice as the Premier League leaders won the derby, and the keeper saved a penalty."


@pytest.fixture(scope="module")
def sold(content, sample_site):
    model = sample_site[2]

    def table(title, **columns):
        ads = content.ads(title, **{name: [cell] for name, cell in columns.items()})
        return product_table(ads, model.describe_ads(ads).products, model.taxonomy).row(0, named=True)

    return table


def relevant(content, texts, ad):
    pages, ads = content.pages(*texts), content.ads(ad)
    model = content.fit(pages, ads)
    described = model.describe_pages(pages), model.describe_ads(ads)
    pairs = pair_relevance(*described, range(len(texts)), [0] * len(texts), RelevanceSettings())
    return (pairs["relevance"] >= 0.5).to_list()


def test_a_call_to_action_is_not_what_is_sold(content):
    assert relevant(content, [NOVEL, CITY], "Turn the page. Flights to Europe from £30. Book by 31 Jan.") == [
        False,
        True,
    ]


def test_tickets_for_one_sport_do_not_suit_the_others(content):
    assert relevant(content, [TENNIS, SOCCER], "Tennis tickets: courtside seats at the grand slams") == [True, False]
    assert relevant(content, [TENNIS, SOCCER], "Watch live sport: every match on one pass") == [True, True]


@pytest.mark.parametrize(
    ("columns", "product"),
    [
        ({"advertiser": "Harbour Mortgages"}, "Mortgages"),
        ({"url": "https://www.example.com/running-shoes?utm_source=wine"}, "Running gear"),
    ],
)
def test_the_advertiser_and_the_link_say_what_a_slogan_does_not(sold, columns, product):
    assert sold("Make it happen", **columns)["product"] == product


@pytest.mark.parametrize("cell", ["cruises", "1538", "Travel > Travel Type > Cruises", "river voyages by ship"])
def test_one_category_cell_settles_an_unsure_ad(sold, cell):
    assert sold("Make it happen")["unsure"]
    settled = sold("Make it happen", category=cell)
    assert (settled["product"], settled["iab_product_id"], settled["unsure"]) == ("Cruises", "1538", False)


def test_a_named_product_overrules_the_text(sold):
    assert sold("Golf clubs, putters and drivers", category="Flowers and gifts")["product"] == "Flowers and gifts"


def test_every_product_suits_real_categories_and_is_found_by_its_name(content, sample_site):
    products = product_model().products
    assert set(products["suits"].explode()) <= set(builtin_taxonomy().ids)
    assert products["iab_ids"].explode().n_unique() == 583
    ads = content.ads(*["Try us"] * len(products), category=products["product"])
    found = product_table(ads, sample_site[2].describe_ads(ads).products, builtin_taxonomy())
    assert found["product"].equals(products["product"])


def test_the_summary_and_explain_name_the_running_ads_in_doubt(admatch, tmp_path):
    titles = {"vague": "Make it happen", "paused": "Make it so", "plain": "Tennis rackets and strings"}
    ads = pl.DataFrame({"ad_id": list(titles), "title": list(titles.values()), "status": [None, "paused", None]})
    ads.write_csv(tmp_path / "ads.csv")
    pl.DataFrame({"url": ["/final"], "text": [TENNIS]}).write_csv(tmp_path / "pages.csv")
    files = "--pages", tmp_path / "pages.csv", "--ads", tmp_path / "ads.csv", "--out", tmp_path / "out"
    summary = " ".join(admatch("match", *map(str, files)).out.split())
    assert "1 ad may be taken for the wrong product: vague (" in summary
    assert "`category` cell" in admatch("explain", str(tmp_path / "out"), "--ad", "vague").out
    assert "Racket sports" in admatch("explain", str(tmp_path / "out"), "--page", "/final").out


def test_a_one_subject_site_gets_the_very_product_where_one_fits_and_else_the_general_ad(content):
    dishes = ["lentil soup", "roast chicken", "fried rice", "fish pie", "bean stew", "onion tart", "beef curry"]
    method = "Chop the onion, fry it in oil with garlic, season well, simmer for twenty minutes and serve hot."
    texts = [f"A recipe for {dish}. {method}" for dish in dishes * 3] + [f"Tagine. Heat a clay tagine pot. {method}"]
    pages = content.pages(*texts)
    ads = content.ads("Recipe boxes with fresh ingredients, delivered", "Emberware Clay Tagine Pot TG32", "Golf clubs")
    model = content.fit(pages, ads)
    first = best_ads(model.describe_pages(pages), model.describe_ads(ads), 1, RelevanceSettings())
    assert first["ad_row"].to_list() == [0] * 21 + [1]


def test_an_ad_that_says_nothing_has_no_product_and_no_category(content, sample_site, sold):
    model = sample_site[2]
    assert (sold("!!!")["product"], sold("!!!")["unsure"]) == (None, True)
    assert model.categories(model.describe_ads(content.ads("!!!"))).is_empty()
