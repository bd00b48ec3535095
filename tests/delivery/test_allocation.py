import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linprog

from matching.delivery.allocation import Market, allocate


def market(gains, views, goals, caps):
    """`gains` is pages × campaigns, with NaN where the campaign may not go on the page."""
    gains = np.array(gains, float)
    page, campaign = np.nonzero(~np.isnan(gains))
    return Market(page, campaign, gains[page, campaign], *(np.array(a, float) for a in (views, goals, caps)))


def outcome(market, impressions):
    """(shortfall, gain) of a plan, which must be possible."""
    delivered = np.bincount(market.campaign, impressions, len(market.goals))
    assert (impressions >= 0).all()
    assert (np.bincount(market.page, impressions, len(market.views)) <= market.views + 1e-6).all()
    assert (delivered <= market.caps + 1e-6).all()
    return (market.goals - delivered).clip(0).sum(), impressions @ market.gain


def brute_force(market):
    """Tries every taker for every single view. With whole numbers, some best plan splits no view."""
    views = [page for page, count in enumerate(market.views) for _ in range(int(count))]
    outcomes = []
    for takers in itertools.product(*([-1, *np.flatnonzero(market.page == page)] for page in views)):
        impressions = np.bincount([pair for pair in takers if pair >= 0], minlength=len(market.page))
        if (np.bincount(market.campaign, impressions, len(market.caps)) <= market.caps).all():
            outcomes.append(outcome(market, impressions))
    return min(outcomes, key=lambda found: (found[0], -found[1]))


def test_a_goal_takes_the_page_that_only_it_needs_where_greedy_filling_would_fall_short():
    both_want_the_first = market([[9, 1], [8, np.nan]], views=[10, 10], goals=[10, 10], caps=[np.inf, np.inf])
    assert allocate(both_want_the_first).tolist() == [0, 10, 10]


def test_a_goal_that_cannot_be_met_gets_all_that_there_is_even_at_a_loss():
    assert allocate(market([[-5]], views=[7], goals=[100], caps=[np.inf])).tolist() == [7]


def test_a_cap_is_spent_where_it_gains_most():
    assert allocate(market([[1], [3], [2]], views=[5, 5, 5], goals=[0], caps=[7])).tolist() == [0, 5, 2]


def three(values):
    return st.lists(values, min_size=3, max_size=3)


@pytest.mark.parametrize("direct_pairs", [0, 1000], ids=["by estimated prices", "directly"])
@given(
    gains=three(three(st.just(np.nan) | st.integers(-4, 9))),
    views=three(st.integers(1, 2)).filter(lambda views: sum(views) < 6),
    goals=three(st.integers(0, 4)),
    caps=three(st.just(np.inf) | st.integers(0, 4)),
)
def test_the_plan_is_the_best_of_all_plans(direct_pairs, gains, views, goals, caps):
    small = market(gains, views, goals, caps)
    assert outcome(small, allocate(small, direct_pairs)) == pytest.approx(brute_force(small), abs=1e-5)


@pytest.mark.parametrize("booked", [0.5, 1.0, 1.5])
def test_settling_most_pages_by_price_loses_nothing_against_the_whole_program(booked):
    random = np.random.default_rng(1)
    gains = np.where(random.random((400, 30)) < 0.2, random.normal(0, 0.01, (400, 30)), np.nan)
    views = np.ceil(1000 / np.arange(1, 401))
    goals = random.dirichlet(np.ones(30)) * views.sum() * booked
    large = market(gains, views, goals, np.where(np.arange(30) % 2, 1.3 * goals, np.inf))

    # The textbook way, in two steps: deliver the most towards goals, then gain the most while doing so.
    by_page, by_campaign = np.eye(400)[large.page].T, np.eye(30)[large.campaign].T
    limits = np.block([[by_page, np.zeros((400, 30))], [by_campaign, np.zeros((30, 30))], [-by_campaign, -np.eye(30)]])
    most = np.r_[views, np.minimum(large.caps, views.sum()), -goals]
    shortfalls = np.r_[np.zeros(len(large.page)), np.ones(30)]
    least = linprog(shortfalls, limits, most).fun
    gain = -linprog(np.r_[-large.gain, np.zeros(30)], np.r_[limits, [shortfalls]], np.r_[most, least + 1e-7]).fun

    assert outcome(large, allocate(large, direct_pairs=100)) == pytest.approx((least, gain), abs=1e-4)
