import re

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from matching.content.keywords import keywords_in


def has(keyword, text):
    return keywords_in(pl.Series(["", text]), pl.Series([keyword])).rows() == [(1, keyword)]


@pytest.mark.parametrize(
    ("keyword", "text"),
    [
        ("cafe", "Any good CAFÉ would"),
        ("파산", "회사가 파산했다"),
        ("café", "a cafe"),
        ("café", "Cafe\u0301 life"),
        ("cafe", "ｃａｆｅ"),
        ("cafe", "ca\xadf\u200de"),
        ("lodz", "Łódź"),
        ("istanbul", "İSTANBUL"),
        ("kadikoy", "Kadıköy"),
        ("Straße", "STRASSE"),
        ("Müller", "Mueller and Sons"),
        ("oeuvre", "Œuvre"),
        ("καφες", "ΚΑΦΈΣ"),
        ("ещё", "ЕЩЕ"),
        ("كتاب", "كِتَاب"),
        ("fish", "ﬁsh"),
        ("acme", "Acme™ anvils"),
        ("mcdonalds", "at McDonald’s"),
        ("McDonald's", "at McDonalds"),
        ("McDonald's", "at McDonald´s"),
        ("mcdonald", "at McDonaldʼs"),
        ("hopital", "à l'hôpital"),
        ("food recall", "a 'food' recall"),
        ("players union", "the players' union"),
        ("shin splints", "Shin-\nsplints hurt"),
        ("C++", "Learn c++ today"),
        ("事故", "交通事故の記事"),
        ("사고", "교통 사고"),
    ],
)
def test_a_keyword_is_found_in_any_spelling(keyword, text):
    assert has(keyword, text)


@pytest.mark.parametrize(
    ("keyword", "text"),
    [
        ("cafe", "cafeteria"),
        ("loan", "loans"),
        ("shin splints", "Splints for a shin"),
        ("C++", "Vitamin C"),
        ("poet", "a pot"),
        ("파사", "파산"),
        ("カス", "ガス"),
        ("スカ", "スガ"),
        ("कम", "काम"),
        ("?", "Why?"),
        ("'", "It's 'so'"),
    ],
)
def test_another_word_is_no_match(keyword, text):
    assert not has(keyword, text)


@given(
    st.lists(st.none() | st.text("abB.- \n\t\xa0", max_size=12), max_size=5),
    st.sampled_from(["a", "ab", "a b", "b a b"]),
)
def test_keywords_are_found_as_by_a_search_of_each_text(texts, keyword):
    words = (" ".join(re.findall("[ab]+", (text or "").lower())) for text in texts)
    expected = [row for row, text in enumerate(words) if f" {keyword} " in f" {text} "]

    assert sorted(keywords_in(pl.Series(texts, dtype=pl.String), pl.Series([keyword]))["row"]) == expected
