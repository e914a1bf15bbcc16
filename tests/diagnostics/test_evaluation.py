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


def test_the_floored_scores_have_their_own_auc():
    res, review = (
        fit("first_name:last_name | M==0", "inventors_1"),
        lcf.datasets.load("inventors_1").review,
    )
    scores = [np.repeat(res.predict(review, which="score"), review[c]) for c in review.columns[-2:]]
    exact = mannwhitneyu(*scores).statistic / len(scores[0]) / len(scores[1])
    assert res.evaluate(review).metrics.loc["auc_floored", "estimate"] == pytest.approx(exact)


def test_against_scipy(ssn_fit):
    pairs = ssn_fit.simulate(600, truth=True)
    found, scores, is_match = (
        ssn_fit.evaluate(pairs),
        ssn_fit.predict(pairs, which="score"),
        pairs["M"] == 1,
    )
    statistic = mannwhitneyu(scores[is_match].round(8), scores[~is_match].round(8)).statistic
    assert found.auc == pytest.approx(statistic / is_match.sum() / (~is_match).sum())
    linked = ssn_fit.predict(pairs) >= 0.5
    exact = binomtest(int((linked & is_match).sum()), int(linked.sum()))
    assert found.metrics.loc["precision"].tolist()[:3] == pytest.approx(
        [exact.statistic, *exact.proportion_ci()]
    )


def test_a_true_model_is_calibrated(t_fit):
    review = table_t().assign(yes=matches_of_t(), no=table_t()["count"] - matches_of_t())
    found = t_fit.evaluate(review, labels=["yes", "no"], rule=t_fit.decision_rule(score=10))
    np.testing.assert_allclose(
        found.calibration["estimate"], found.calibration["probability"], atol=1e-6
    )
    assert found.recall == pytest.approx(0.6561)


def test_weighted_intervals_cover(t_fit):
    truth = t_fit.evaluate(t_fit.simulate(10**9, truth=True, counts=True)).metrics["estimate"][:3]
    covered = []
    for seed in range(100):
        pairs = t_fit.simulate(6000, seed=seed, truth=True)
        chance = np.where(pairs[list("abcd")].sum(axis=1) >= 2, 0.8, 0.2)
        sample = pairs.assign(weight=1 / chance)[
            np.random.default_rng([1, seed]).random(6000) < chance
        ]
        metrics = t_fit.evaluate(sample, weights="weight").metrics[:3]
        covered.append((metrics["lower"] <= truth) & (truth <= metrics["upper"]))
    assert np.mean(covered, axis=0).min() >= 0.89


def test_rulings_on_disputed_labels(t_fit):
    pairs = t_fit.simulate(2000, truth=True).assign(doubt=lambda p: p.index % 10 == 0)
    rulings = t_fit.evaluate(pairs, disputed="doubt").rulings
    for name, ruled in (("reversed", 1 - pairs["M"]), ("all matches", 1), ("all non-matches", 0)):
        assert rulings[name].auc == pytest.approx(
            t_fit.evaluate(pairs.assign(M=pairs["M"].mask(pairs["doubt"], ruled))).auc
        )


def test_one_sided_labels_are_refused(t_fit):
    with pytest.raises(lcf.DataError, match="both matches and non-matches"):
        t_fit.evaluate(table_t().assign(label=1))
