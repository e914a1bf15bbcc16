import itertools

import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy.optimize import linprog

import lcformula as lcf
from lcformula.decision.thresholds import Targets, choose_thresholds
from lcformula.estimation import pattern_space
from tests.support import fit, one_row_each, table_t


@pytest.mark.parametrize(
    "targets",
    [
        {"false_match": 0.0037, "false_nonmatch": 0.0037},
        {"false_match": 0.004, "false_nonmatch": 0.01},
        {"false_discovery": 0.05, "false_nonmatch": 0.01},
        {"score": (-1, 6)},
    ],
)
def test_table_t(t_fit, targets):
    rule = t_fit.decision_rule(**targets)
    pairs = table_t()["count"].groupby(rule.classify(table_t()), observed=True).sum()
    assert (pairs["link"], pairs["review"]) == (9810, 4860)
    assert (rule.false_match, rule.false_nonmatch) == pytest.approx((333 / 90_000, 37 / 10_000))
    assert (rule.false_discovery, rule.review_load) == pytest.approx((333 / 9810, 4860))
    for text in (
        "333 of 90,000 non-matches",
        "37 of 10,000 matches",
        "333 of 9,810 links",
        "0.03394",
    ):
        assert text in str(rule)


def test_crossing_thresholds_collapse_near_even_odds(t_fit):
    rule = t_fit.decision_rule(false_match=0.2, false_nonmatch=0.5)
    assert rule.lower == rule.upper == pytest.approx(np.log2(9))
    strict = t_fit.decision_rule(false_match=0.001, false_nonmatch=0.5)
    assert strict.lower == strict.upper > 2 * np.log2(9)
    assert strict.review_load == 0


def test_one_threshold(t_fit):
    assert (t_fit.decision_rule().classify() == "link").equals(
        t_fit.predict().rename("decision") >= 0.5
    )
    assert t_fit.decision_rule(false_match=0.06).false_match == pytest.approx(0.0523)
    assert t_fit.decision_rule(false_nonmatch=0.06).false_nonmatch == pytest.approx(0.0523)
    balanced = t_fit.decision_rule(balance=True, randomize=True)
    assert balanced.expected.loc["link"].sum() == pytest.approx(10_000)
    assert balanced.review_load == pytest.approx(0, abs=1e-6)


def test_a_lot_meets_the_rates_exactly(t_fit):
    rule = t_fit.decision_rule(0.001, 0.01, randomize=True)
    assert (rule.false_match, rule.false_nonmatch) == pytest.approx((0.001, 0.01))
    links = (rule.classify(one_row_each(table_t())) == "link").sum()
    assert links == pytest.approx(rule.expected.loc["link"].sum(), abs=100)


@pytest.mark.parametrize(
    ("targets", "message"),
    [
        ({"false_match": 1e-6}, "unattainable.* 0.0001"),
        ({"false_nonmatch": 0}, "unattainable.* 0.0001"),
        ({"false_discovery": 1e-4}, "unattainable.* 0.00137"),
        ({"false_match": 5}, "rate from 0"),
        ({"false_match": 0.1, "score": 3}, "one way"),
        ({"score": (5, 1)}, "lower one"),
    ],
)
def test_bad_targets(t_fit, targets, message):
    with pytest.raises(lcf.DecisionError, match=message):
        t_fit.decision_rule(**targets)


@pytest.mark.parametrize("blocked", [False, True])
def test_rates_agree_with_simulation(blocked):
    table = lcf.datasets.load("hospital_ssn").data
    table = pd.concat([table, table.assign(tel=np.nan)])
    table = table.query("zip == 1 or last_name == 1" if blocked else "count > 0")
    res = fit("zip:tel | M==1", table, blocked_on=[["zip"], ["last_name"]] if blocked else None)
    rule = res.decision_rule(0.05, 0.1)
    pairs = res.simulate(400_000, truth=True)
    shares = pd.crosstab(pairs["M"], rule.classify(pairs), normalize="index")
    assert shares.loc[0, "link"] == pytest.approx(rule.false_match, abs=0.003)
    assert shares.loc[1, "nonlink"] == pytest.approx(rule.false_nonmatch, abs=0.003)


def test_rate_intervals_agree_with_the_bootstrap(t_fit):
    u = 1 / (1 + np.exp(-t_fit.bootstrap(3000)[2][:, 1:5]))
    # A score of 6 links the patterns with at least three agreements of four.
    mu = u.prod(axis=1) * (1 + ((1 - u) / u).sum(axis=1))
    ends = t_fit.decision_rule(score=6).rates().loc["false_match", ["lower", "upper"]]
    assert ends.tolist() == pytest.approx(np.quantile(mu, [0.025, 0.975]), rel=0.004)


# The expected non-matches and matches of six patterns.
MASSES = st.lists(st.integers(1, 99), min_size=12, max_size=12).map(
    lambda counts: np.reshape(counts, (2, 6)).astype(float)
)
RATES = st.floats(0.02, 0.4)


@given(MASSES, RATES, RATES)
def test_a_randomised_rule_reviews_as_little_as_a_linear_program(masses, mu, lam):
    u, m = masses / masses.sum(axis=1, keepdims=True)
    scores, pairs = np.log2(m / u), masses.sum(axis=0)
    thresholds = choose_thresholds(scores, masses, Targets(mu, lam, randomize=True), 0)
    reject, review, link = thresholds.chances(scores)
    # The unknowns are each pattern's chance of a link, and then each one's chance of rejection.
    constraints = np.vstack([np.r_[u, 0 * u], np.r_[0 * m, m], np.hstack([np.eye(6)] * 2)])
    most_decided = -linprog(-np.tile(pairs, 2), constraints, [mu, lam, *[1] * 6]).fun
    assert review @ pairs == pytest.approx(pairs.sum() - most_decided, abs=1e-3)
    assert link @ u <= mu + 1e-5 and reject @ m <= lam + 1e-5


@given(MASSES, RATES, RATES)
def test_no_rule_with_the_same_errors_reviews_less(masses, mu, lam):
    u, m = masses / masses.sum(axis=1, keepdims=True)
    scores, pairs = np.log2(m / u), masses.sum(axis=0)
    is_best, is_worst = scores >= scores.max() - 1e-6, scores <= scores.min() + 1e-6
    assume(u[is_best].sum() < mu and m[is_worst].sum() < lam)
    reject, review, link = choose_thresholds(scores, masses, Targets(mu, lam), 0).chances(scores)
    all_rules = np.array(list(itertools.product(["reject", "review", "link"], repeat=6)))
    is_as_safe = (all_rules == "link") @ u <= link @ u + 1e-12
    is_as_safe &= (all_rules == "reject") @ m <= reject @ m + 1e-12
    assert review @ pairs == pytest.approx(((all_rules == "review") @ pairs)[is_as_safe].min())


def test_importance_sampling_agrees_with_listing(monkeypatch):
    rng = np.random.default_rng(2)
    scenario = lcf.Scenario(
        0.1, rng.uniform(0.6, 0.9, 12), rng.uniform(0.05, 0.3, 12), {0: {"y1": 1, "y2": 1}}
    )
    res = fit("y1:y2 | M==0", scenario.expected(1e6).iloc[:, :13])
    listed = res.decision_rule(1e-5, 1e-3)
    monkeypatch.setattr(pattern_space, "MOST_LISTED", 100)
    sampled = res.decision_rule(1e-5, 1e-3)
    assert "sampled" in str(sampled)
    assert (sampled.lower, sampled.upper) == pytest.approx((listed.lower, listed.upper), abs=0.15)
