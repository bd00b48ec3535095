import pandas as pd
import polars as pl
import pytest

import matching
from matching.content.pages import as_listed, with_traffic
from matching.safety.bad_news import bad_news_about
from matching.sources.pages import conform_pages


def evidence(advertiser, text, title="", url="/a"):
    listed = conform_pages(pl.DataFrame({"url": [url], "title": [title], "text": [text]}), "pages")
    found = bad_news_about(with_traffic(as_listed(listed), has_logs=False), pl.Series([advertiser, "Quillon"]))
    return dict(found["term", "evidence"].rows()).get(advertiser)


@pytest.mark.parametrize(
    ("advertiser", "text", "words"),
    [
        ("Orvana", "Orvana is recalling its kettles.", "recalling"),
        ("Orvana Foods Ltd.", "The regulator has fined Orvana over its labels.", "fined"),
        ("orvana.com (123-456-7890)", "ORVANA'S data breach hit a million people.", "data breach"),
        ("Orvana", "A bad week for Orvana. The firm will cut 900 jobs.", "cut 900 jobs"),
        ("Café Lumo", "Salmonella was found at Cafe Lumo.", "salmonella"),
        ("Orvana GmbH", "Orvana ruft 20.000 Wasserkocher zurück.", "ruft 20.000 wasserkocher zuruck"),
        ("Orvana", "Orvana écope d'une amende record.", "amende"),
        ("Shell", "Villagers are suing Shell over the river.", "suing"),
        ("Target", "Target Recalls Toddler Shoes", "recalls"),
        ("Next plc", "Next has apologised to its customers.", "apologised"),
        ("British Gas", "British Gas overcharged thousands.", "overcharged"),
    ],
)
def test_bad_news_is_found_however_the_advertiser_is_spelt(advertiser, text, words):
    assert evidence(advertiser, text) == words


@pytest.mark.parametrize(
    ("advertiser", "text"),
    [
        ("Orvana", "The new Orvana is a fine kettle, and we have no complaints."),
        ("Orvana", "Orvana's founder recalls how it all began."),
        ("Orvana", "The Orvana passed its crash test."),
        ("Orvana", "Quillon was fined today. It will appeal. Prices are stable. Other makers include Orvana."),
        ("Shell", "Eggs were recalled after pieces of shell were found."),
        ("Next", "Next week the council will be fined."),
        ("Target", "Firm Fined For Missing Target Again"),
        ("Apple", "Apple juice recalled by a farm shop."),
        ("Best Buy", "Our best buy was recalled by Quillon."),
        ("British Airways", "Two British firms were fined."),
        ("1234567", "Order 1234567 was recalled."),
    ],
)
def test_good_news_the_news_of_others_and_common_words_do_not_count(advertiser, text):
    assert evidence(advertiser, text) is None


def test_the_title_and_the_address_count():
    assert evidence("Orvana", "Owners should stop using them.", title="Orvana kettles recalled") == "recalled"
    assert evidence("Toyota", "", url="/news/toyota-recalls-hybrids") == "recalls"


def test_only_the_advertisers_own_ad_leaves_the_page_and_explain_says_why():
    texts = ["Orvana recalls its electric kettles, as the lid can open.", "The Orvana electric kettle boils fast."]
    pages = pd.DataFrame({"url": ["/recall", "/review"], "text": texts})
    ads = pd.DataFrame({"ad_id": ["own", "rival"], "advertiser": ["Orvana", "Quillon"]})
    matched = matching.match(pages, ads.assign(title=["Electric kettles", "Fast electric kettles"]), min_relevance=0)
    assert matched.assignments.groupby("page").ad_id.agg(set).to_dict() == {
        "/recall": {"rival"},
        "/review": {"own", "rival"},
    }
    assert "bad news about its advertiser: Orvana, recalls" in " ".join(matched.explain("/recall", "own").split())
