import numpy as np
import pytest
from scipy.stats import binomtest, mannwhitneyu

import lcformula as lcf
from tests.support import fit, matches_of_t, table_t


def test_the_papers_auc():
    res = fit("first_name:last_name | M==0", "inventors_1")
    assert res.evaluate(lcf.datasets.load("inventors_1").review).auc == pytest.approx(
        0.9927, abs=5e-5
    )


def test_the_floored_scores_have_a_separate_auc():
    res = fit("first_name:last_name | M==0", "inventors_1")
    review = lcf.datasets.load("inventors_1").review
    scores = res.predict(review, which="score")
    matches = np.repeat(scores, review["reviewed_matches"])
    nonmatches = np.repeat(scores, review["reviewed_nonmatches"])
    exact = mannwhitneyu(matches, nonmatches).statistic / len(matches) / len(nonmatches)
    assert res.evaluate(review).metrics.loc["auc_floored", "estimate"] == pytest.approx(exact)


def test_against_scipy(ssn_fit):
    pairs = ssn_fit.simulate(600, truth=True)
    evaluation = ssn_fit.evaluate(pairs)
    scores, is_match = ssn_fit.predict(pairs, which="score"), pairs["M"] == 1
    statistic = mannwhitneyu(scores[is_match].round(8), scores[~is_match].round(8)).statistic
    assert evaluation.auc == pytest.approx(statistic / is_match.sum() / (~is_match).sum())
    linked = ssn_fit.predict(pairs) >= 0.5
    exact = binomtest(int((linked & is_match).sum()), int(linked.sum()))
    assert evaluation.metrics.loc["precision"].tolist()[:3] == pytest.approx(
        [exact.statistic, *exact.proportion_ci()]
    )


def test_a_true_model_is_calibrated(t_fit):
    review = table_t().assign(yes=matches_of_t(), no=table_t()["count"] - matches_of_t())
    evaluation = t_fit.evaluate(review, labels=["yes", "no"], rule=t_fit.decision_rule(score=10))
    np.testing.assert_allclose(
        evaluation.calibration["estimate"], evaluation.calibration["probability"], atol=1e-6
    )
    assert evaluation.recall == pytest.approx(0.6561)


def test_weighted_intervals_cover(t_fit):
    truth = t_fit.evaluate(t_fit.simulate(10**9, truth=True, counts=True)).metrics["estimate"][:3]
    coverage = []
    for seed in range(100):
        pairs = t_fit.simulate(6000, seed=seed, truth=True)
        chance = np.where(pairs[list("abcd")].sum(axis=1) >= 2, 0.8, 0.2)
        is_sampled = np.random.default_rng([1, seed]).random(6000) < chance
        sample = pairs.assign(weight=1 / chance)[is_sampled]
        metrics = t_fit.evaluate(sample, weights="weight").metrics[:3]
        coverage.append((metrics["lower"] <= truth) & (truth <= metrics["upper"]))
    assert np.mean(coverage, axis=0).min() >= 0.89


def test_rulings_on_disputed_labels(t_fit):
    pairs = t_fit.simulate(2000, truth=True).assign(doubt=lambda p: p.index % 10 == 0)
    rulings = t_fit.evaluate(pairs, disputed="doubt").rulings
    for name, labels in (("reversed", 1 - pairs["M"]), ("all matches", 1), ("all non-matches", 0)):
        relabelled = pairs.assign(M=pairs["M"].mask(pairs["doubt"], labels))
        assert rulings[name].auc == pytest.approx(t_fit.evaluate(relabelled).auc)


def test_one_sided_labels_are_refused(t_fit):
    with pytest.raises(lcf.DataError, match="both matches and non-matches"):
        t_fit.evaluate(table_t().assign(label=1))
