from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
from scipy.stats.contingency import relative_risk

from matching.delivery.holdout import LEAST_CLICKS, lift_of


def counts(*hours):
    """Each hour is the impressions and clicks of the matched arm, then those of the random one."""
    rows = [
        (datetime(2026, 3, 1) + timedelta(hours=number), arm, int(impressions), int(clicks))
        for number, hour in enumerate(hours)
        for arm, (impressions, clicks) in {"matched": hour[:2], "random": hour[2:]}.items()
        if impressions
    ]
    return pl.DataFrame(rows, ["hour", "arm", "impressions", "clicks"], orient="row")


def test_one_hour_gives_the_textbook_risk_ratio():
    found, peer = lift_of(counts((9_000, 135, 3_000, 25))), relative_risk(135, 9_000, 25, 3_000)

    expected = [peer.relative_risk, *peer.confidence_interval()]
    assert [found.lift + 1, found.low + 1, found.high + 1] == pytest.approx(expected)


def test_a_share_that_changes_with_the_click_rate_makes_no_lift():
    assert lift_of(counts((9_000, 450, 1_000, 50), (5_000, 50, 5_000, 50), (800, 700, 0, 0))).lift == pytest.approx(0)


def test_the_interval_holds_the_true_lift_19_times_in_20():
    random, held = np.random.default_rng(0), []
    for _ in range(300):
        rates, shares = random.uniform(0.002, 0.02, 48), np.repeat([0.05, 0.3], 24)
        held_out = random.binomial(600, shares)
        matched = 600 - held_out
        clicks = random.binomial(matched, 1.5 * rates), random.binomial(held_out, rates)
        found = lift_of(counts(*zip(matched, clicks[0], held_out, clicks[1], strict=True)))
        held.append(found.low < 0.5 < found.high)

    assert 0.92 < np.mean(held) < 0.98


def test_too_few_clicks_give_the_impressions_that_would_bring_enough():
    found = lift_of(counts((9_000, 90, 1_000, LEAST_CLICKS // 2)))

    assert (found.lift, found.impressions_needed) == (None, 10_000)
    assert lift_of(counts((50, 0, 0, 0))).impressions_needed > 0
