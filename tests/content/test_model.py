import pickle
from concurrent.futures import ThreadPoolExecutor
from itertools import combinations

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from matching.content.pages import as_listed, classify_pages, top_categories, with_traffic
from matching.content.taxonomy import Taxonomy
from matching.content.vectors import stacked
from matching.errors import InputError

GOLF = "How to fix your swing with the driver, and sink more putts on the green."
STARS = "A telescope shows the rings of Saturn and distant galaxies."
BREAD = "Knead the dough, let the yeast rise, and bake the loaf until the crust is brown."


def same(one, other):
    parts = "words", "classes", "probabilities"
    sparse_same = all((getattr(one, part) != getattr(other, part)).nnz == 0 for part in parts)
    return sparse_same and np.array_equal(one.meaning, other.meaning) and one.chance == other.chance


def test_pages_are_classified_with_no_labels(content, sample_site):
    _, _, model = sample_site
    found = model.categories(model.describe_pages(content.pages(GOLF, STARS, BREAD)))
    best = found.filter(rank=1)
    assert best["category"].str.split(" > ").list.last().to_list() == [
        "Golf",
        "Space and Astronomy",
        "Desserts and Baking",
    ]
    assert best["probability"].is_between(0.5, 1).all()
    assert found["rank"].to_list() == [1, 2, 3] * 3


@settings(max_examples=8)
@given(st.lists(st.integers(0, 49), min_size=1, max_size=20))
def test_a_description_does_not_depend_on_its_batch(sample_site, rows):
    pages, _, model = sample_site
    assert same(model.describe_pages(pages[rows]), model.describe_pages(pages)[rows])


def test_a_model_that_has_travelled_describes_alike_in_many_threads(sample_site):
    _, ads, model = sample_site
    with ThreadPoolExecutor(4) as threads:
        parts = list(threads.map(pickle.loads(pickle.dumps(model)).describe_ads, ads.iter_slices(7)))
    assert same(stacked(parts), model.describe_ads(ads))


def test_the_fit_does_not_depend_on_the_order_of_its_rows(content, sample_site):
    pages, ads, _ = sample_site
    labels = content.labels({"category": "Links", "text": GOLF}, {"category": "Sky", "text": STARS})
    one, other = content.fit(pages, ads, labels=labels), content.fit(pages[::-1], ads[::-1], labels=labels[::-1])
    assert same(one.describe_pages(pages), other.describe_pages(pages))


def test_a_page_needs_two_words_or_one_that_means_something_here(content, sample_site):
    _, _, model = sample_site
    pages = content.pages("", "the 12345", "xqzv", "golf", "xqzv wbbt")
    described = model.describe_pages(pages)
    assert described.enough_text.tolist() == [False, False, False, True, True]
    assert model.categories(described[:2]).is_empty()


def test_no_pages_and_no_ads_give_empty_descriptions(content, sample_site):
    pages, ads, _ = sample_site
    model = content.fit(pages.clear(), ads.clear())
    assert len(model.describe_pages(pages.clear())) == len(model.describe_ads(ads.clear())) == 0
    assert content.answers(model, content.pages(STARS)) == ["Science > Space and Astronomy"]


def test_shared_words_are_whole_words_and_the_weightiest_come_first(content):
    pages = content.pages("Batteries, batteries and more batteries for cameras", "Cameras")
    ads = content.ads("Camera batteries", "Wine")
    model = content.fit(pages, ads)
    shared = model.shared_words(model.describe_pages(pages), model.describe_ads(ads), 3)
    assert shared.to_list() == [["batteries", "cameras"], []]


def test_labels_alone_are_the_answers_unless_the_builtin_categories_are_kept(content):
    pages = content.pages(GOLF, BREAD, "Soccer and tennis scores")
    labels = content.labels(
        {"category": "sports > links", "text": "A golf swing, a driver and a putt on the green"},
        {"category": "sports > sky", "text": STARS},
    )
    alone = content.fit(pages, labels=labels, keep_builtin=False)
    assert set(alone.categories(alone.describe_pages(pages), 9)["category"]) == {"sports > links", "sports > sky"}
    assert content.answers(alone, pages)[0] == "sports > links"
    assert content.answers(content.fit(pages, labels=labels), pages)[1] == "Food & Drink > Desserts and Baking"


@pytest.mark.parametrize(
    ("names", "expected"), [(("512", "Sky"), ["Sports > Golf", "Sky"]), (("1", "2"), ["1", "2"])], ids=["id", "number"]
)
def test_a_label_may_be_a_builtin_id_but_numbered_classes_are_the_users_own(content, names, expected):
    pages = content.pages(GOLF, STARS)
    labels = content.labels(
        *({"category": name, "text": text} for name, text in zip(names, (GOLF, STARS), strict=True))
    )
    assert content.answers(content.fit(pages, labels=labels, keep_builtin=False), pages) == expected


def test_a_labelled_page_and_an_ad_with_a_category_keep_it(content):
    pages, ads = content.pages(GOLF), content.ads("Fairway Ltd", category=["dogs"])
    labels = content.labels({"category": "Travel", "page": "/0000"}, {"category": "Travel", "page": "/gone"})
    model = content.fit(pages, ads, labels=labels)
    assert content.answers(model, pages) == ["Travel"]
    assert model.categories(model.describe_ads(ads), 1)["category"].to_list() == ["Pets > Dogs"]
    assert model.notes == ["Labels name pages that the run does not have: 1, such as '/gone'. Check the spelling."]


def test_a_label_outside_the_users_taxonomy_is_refused(content):
    labels = content.labels({"category": "Glof", "text": GOLF})
    with pytest.raises(InputError, match="'Glof'"):
        content.fit(content.pages(GOLF), taxonomy=Taxonomy().with_paths(["Golf"]), labels=labels)


def test_bare_names_borrow_keywords_by_name_and_by_meaning(content):
    pages = content.pages("A birdie and two bogeys", "New brake pads and a timing belt", "Ibuprofen dosage")
    model = content.fit(pages, taxonomy=Taxonomy().with_paths(["Sports", "Cars", "Health", "Movies"]))
    assert content.answers(model, pages) == ["Sports", "Cars", "Health"]


def test_a_category_that_is_no_topic_does_not_swallow_the_topics(content, sample_site):
    pages, ads, plain = sample_site
    blog = pages.with_columns(categories=pl.lit(["Blog"]))
    model = content.fit(blog, ads)
    agreeing = np.equal(content.answers(model, blog), content.answers(plain, pages))
    assert agreeing.mean() > 0.9
    assert [note.partition(". ")[0] for note in model.notes] == [
        "These categories of your pages are not used, as their pages have little in common: Blog"
    ]


def test_short_pages_of_one_template_keep_their_own_topics(sample_site):
    pages, _, model = sample_site
    desks = pages.filter(pl.col("page").is_in(["/health", "/movies", "/sports"])).sort("page")
    found = model.categories(model.describe_pages(desks), 1)["category"]
    assert found.to_list() == ["Healthy Living", "Entertainment > Movies", "Sports"]


def test_a_broad_section_stays_the_category_but_ads_go_by_the_text(content):
    words = [["golf", "putter", "birdie", "fairway", "caddie"], ["tennis", "racket", "backhand", "volley", "tiebreak"]]
    texts = [" ".join(three) for topic in [*words, BREAD.split()[:5]] for three in combinations(topic, 3)]
    pages = content.pages(*texts, section=["Games desk"] * 20 + ["Kitchen"] * 10)
    ads = content.ads("Golf putters", "Tennis rackets")
    model = content.fit(pages, ads)
    classes = (model.describe_pages(pages).classes @ model.describe_ads(ads).classes.T).toarray()
    assert min(classes[:10, 0].min(), classes[10:20, 1].min()) > 0.9
    assert classes[:10, 1].max() < 0.4
    assert content.answers(model, pages)[:20] == ["Games desk"] * 20
    assert "They are broad, so ads are matched to each page's own text" in model.notes[-1]


@pytest.mark.parametrize("way", ["section", "labels", "taxonomy"])
def test_no_category_of_the_users_hides_a_sensitive_text(content, way):
    texts = "Insulin and blood sugar for patients with diabetes", GOLF
    pages = content.pages(*texts, section=["Lifestyle" if way == "section" else None] * 2)
    options = {
        "labels": {"labels": content.labels({"category": "Lifestyle", "text": texts[0]}), "keep_builtin": False},
        "taxonomy": {"taxonomy": Taxonomy().with_paths(["Lifestyle", "Golf"])},
    }
    model = content.fit(pages, **options.get(way, {}))
    topics = top_categories(model, classify_pages(model, with_traffic(as_listed(pages), has_logs=False)))
    assert topics["sensitive"].to_list() == [True, False]


def test_other_ads_and_their_categories_change_no_cosine(content, sample_site):
    pages, ads, model = sample_site
    few = ads[:8]
    alone = content.fit(pages, few)
    beside = content.fit(pages, pl.concat([few, ads[8:].with_columns(category=pl.lit("Gear"))]))

    def cosines(model):
        page, ad = model.describe_pages(pages), model.describe_ads(few)
        return [
            (page.words @ ad.words.T).toarray(),
            (page.classes @ ad.classes.T).toarray(),
            page.meaning @ ad.meaning.T,
        ]

    assert np.array_equal(cosines(alone), cosines(model))
    assert np.array_equal(cosines(alone), cosines(beside))
