import numpy as np
import pandas as pd
import pytest

import lcformula as lcf
from tests.support import fit, table_t


def correlation(table, weights, first, second):
    covariance = np.cov(table[first], table[second], aweights=weights)
    return covariance[0, 1] / np.sqrt(np.diag(covariance).prod())


def test_a_copied_field():
    table = table_t().assign(e=lambda t: t["d"])
    worst = fit("1", table).dependence().iloc[0]
    assert (worst.name, worst["term"]) == ("d:e", "(d:e | M)")
    scores = fit(worst["term"], table).predict(which="score")
    assert scores.iloc[-1] == pytest.approx(12.68, abs=0.005)


@pytest.mark.parametrize("blocked_on", [None, [["zip"], ["last_name", "sex"]]])
def test_against_the_expected_counts(blocked_on):
    table = lcf.datasets.load("hospital_ssn").data
    table = table.query("zip == 1 or last_name + sex == 2") if blocked_on else table
    res = fit("fm()", table, blocked_on=blocked_on)
    dependence = res.dependence()
    for pair, row in dependence.iterrows():
        names = pair.split(":")
        observed = correlation(table, table["count"], *names)
        expected = correlation(table, res.fittedvalues, *names)
        assert row["residual"] == pytest.approx(observed - expected, abs=1e-9)
        cells = table.assign(expected=res.fittedvalues).groupby(names).sum()
        chi2 = ((cells["count"] - cells["expected"]) ** 2 / cells["expected"]).sum()
        assert row["bivariate_residual"] == pytest.approx(chi2, abs=1e-3)
    assert dependence["residual"].abs().is_monotonic_decreasing


def test_blanks_leave_no_residual_where_the_model_is_true():
    table = pd.concat([table_t(), table_t().assign(a=np.nan), table_t().assign(b=np.nan, c=np.nan)])
    assert fit("1", table).dependence()["bivariate_residual"].max() < 1e-6


def test_expected_from_labels():
    cancer = lcf.datasets.load("cancer_dob")
    worst = fit("1", cancer.data).dependence(cancer.review).iloc[0]
    supervised = fit(
        "1", cancer.data.merge(cancer.review), labels=["reviewed_matches", "reviewed_nonmatches"]
    )
    assert worst["term"] == "(first_name:sex | M==0)"
    assert worst["expected"] == pytest.approx(
        correlation(cancer.data, supervised.fittedvalues, "first_name", "sex")
    )


def test_pattern_residuals(ssn_fit):
    table = ssn_fit.residuals()
    assert (table["pearson"] ** 2).sum() == pytest.approx(ssn_fit.pearson_chi2)
    assert table["pearson"].abs().is_monotonic_decreasing


def test_blocking_is_not_taken_for_dependence_among_labelled_pairs():
    pairs = lcf.Scenario(0.02, [0.9] * 5, [0.05] * 5).simulate(200_000, truth=True)
    blocked = pairs.query("y1 == 1 or y2 == 1")
    res = lcf.lca("1", blocked.drop(columns="M"), blocked_on=[["y1"], ["y2"]]).fit()
    assert res.dependence(blocked, labels="M")["residual"].abs().max() < 0.02
    copied = blocked.assign(y4=blocked["y3"])
    res = lcf.lca("1", copied.drop(columns="M"), blocked_on=[["y1"], ["y2"]]).fit()
    assert res.dependence(copied, labels="M").index[0] == "y3:y4"
