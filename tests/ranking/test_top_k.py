"""The ranking and the relevance, against the obvious way."""

from dataclasses import replace
from unittest.mock import patch

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from matching.content.vectors import Descriptions, sparse_rounded, sparse_unit, top_columns, unit
from matching.errors import InputError
from matching.ranking import top_k
from matching.ranking.relevance import SIMILARITIES, evidence, pair_relevance, weights_for
from matching.ranking.settings import RelevanceSettings


def described(words, classes, meaning):
    words, classes = (sparse_unit(sparse.csr_array(np.array(rows, float))) for rows in (words, classes))
    return Descriptions(
        words,
        classes,
        unit(np.array(meaning, float)),
        np.ones(words.shape[0], bool),
        classes,
        sparse_rounded(classes / 2),
    )


def at_random(count, random):
    """With repeated rows, so that there are ties."""
    words, classes = (random.random((count, width)) * (random.random((count, width)) < 0.15) for width in (60, 12))
    return described(words, classes, random.normal(size=(count, 16)))[random.integers(count, size=count)]


def by_sorting_every_pair(pages, ads, count, settings, allowed):
    pairs = pair_relevance(pages, ads, *np.nonzero(allowed), settings)
    has_own = settings.scoring == "default" and settings.min_relevance is None
    pairs = pairs.filter(pl.col("relevance") >= (ads.floors[pairs["ad_row"].to_numpy()] if has_own else settings.floor))
    ranked = pairs.sort("page_row", -pl.col("relevance"), "ad_row")
    return ranked.filter(pl.int_range(pl.len()).over("page_row") < count)


@given(
    seed=st.integers(0, 1000),
    sizes=st.tuples(st.integers(1, 20), st.integers(1, 200)),
    count=st.integers(1, 30),
    scoring=st.sampled_from(["default", "paper"]),
    floor=st.sampled_from([None, 0]),
    share_allowed=st.sampled_from([0.05, 0.7, 1]),
    block=st.sampled_from([1, 500]),
)
@pytest.mark.parametrize("compiled_from", [0, 1 << 30], ids=["compiled", "plain"])
def test_the_best_ads_are_those_of_a_full_sort(compiled_from, seed, sizes, count, scoring, floor, share_allowed, block):
    random = np.random.default_rng(seed)
    pages, ads = (at_random(size, random) for size in sizes)
    ads = replace(ads, floors=random.choice([0.5, 0.62, 0.94], len(ads)))
    allowed = random.random(sizes) < share_allowed
    settings = RelevanceSettings(scoring, 0.3, 0.9, floor)
    with patch.multiple(top_k, COMPILED_FROM_PAIRS=compiled_from, BLOCK_PAIRS=block, _LEAST_BLOCK=1):
        found = top_k.scan_ads(pages, ads, count, settings, None if share_allowed == 1 else allowed.__getitem__)
    assert found.best.equals(by_sorting_every_pair(pages, ads, count, settings, allowed))
    closest = by_sorting_every_pair(pages, ads, 1, replace(settings, min_relevance=0), np.ones(sizes, bool))
    assert found.closest.tolist() == closest["ad_row"].to_list()


def test_no_pages_or_no_ads_give_an_empty_table():
    some = at_random(3, np.random.default_rng(0))
    columns = ["page_row", "ad_row", "relevance", *SIMILARITIES]
    for pages, ads in ((some[:0], some), (some, some[[]])):
        found = top_k.best_ads(pages, ads, 3, RelevanceSettings())
        assert (found.height, found.columns) == (0, columns)


def test_cosines_are_exact_whatever_the_order_of_adding():
    vectors = unit(np.random.default_rng(0).normal(size=(300, 256)))
    assert np.array_equal(vectors @ vectors.T, vectors.astype(float) @ vectors.astype(float).T)


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        (RelevanceSettings("paper", alpha=2, beta=0.5), 2 * 0.025 + 0.5 * 0.8),
        (RelevanceSettings(), 0.9 * 1.305**4 / (1 + 1.305**4) + 0.1 * 1.305 / 2.305),  # evidence 7.44
    ],
)
def test_a_pair_worked_by_hand(settings, expected):
    page, ad = described([[1, 0]], [[1, 0]], [[1, 0]]), described([[1, 1599**0.5]], [[4, 3]], [[3, 4]])
    assert pair_relevance(page, ad, [0], [0], settings).row(0) == pytest.approx(
        (0, 0, expected, 0.025, 0.8, 0.6, 0.2), abs=2e-3
    )


@given(st.lists(st.floats(0, 0.3), min_size=4, max_size=4), st.integers(0, 3))
def test_the_default_rises_in_each_similarity(similarities, which):
    weights = weights_for(at_random(1, np.random.default_rng(0)), RelevanceSettings())
    assert evidence(*(similarities + 0.1 * np.eye(4)[which]), weights) > evidence(*similarities, weights)


@given(st.integers(0, 1000), st.integers(1, 9))
def test_the_top_columns_are_those_of_a_stable_sort(seed, count):
    rows = np.random.default_rng(seed).integers(4, size=(6, 9))
    assert np.array_equal(top_columns(rows, count), np.sort(np.argsort(-rows, kind="stable")[:, :count]))


@pytest.mark.parametrize(
    "bad",
    [{"scoring": "best"}, {"alpha": -1}, {"alpha": 0, "beta": 0}, {"beta": np.nan}, {"min_relevance": 1.5}],
    ids=str,
)
def test_bad_settings_are_refused_by_the_options_name(bad):
    with pytest.raises(InputError, match="--" + next(iter(bad)).replace("_", "-")):
        RelevanceSettings(**bad)
