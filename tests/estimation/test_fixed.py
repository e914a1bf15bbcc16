import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize

import lcformula as lcf
from tests.support import fit, table_t


def test_fixing_the_truth_changes_only_the_degrees_of_freedom(t_fit):
    res = fit("1", table_t(), fixed={"u(a)": 0.1, "sensitivity(b)": 0.9, "prevalence": 0.1})
    assert res.llf == pytest.approx(t_fit.llf)
    assert (res.df_model, res.df_resid) == (6, 9)
    assert res.bse["a | M==0"] == pytest.approx(0, abs=1e-7)
    free = res.bse.index[res.bse > 1e-6]
    information = -res.model.hessian(res.params)[np.ix_(res.bse > 1e-6, res.bse > 1e-6)]
    np.testing.assert_allclose(
        res.bse[free], np.sqrt(np.diag(np.linalg.inv(information))), rtol=1e-5
    )


def test_a_fixed_parameter_gives_the_smaller_model():
    res = fit("zip:tel | M", "hospital_ssn", fixed={"zip:tel | M==0": 0})
    smaller = fit("zip:tel | M==1", "hospital_ssn")
    assert (res.bic, res.df_resid) == (pytest.approx(smaller.bic), smaller.df_resid)
    np.testing.assert_allclose(res.bse[smaller.bse.index], smaller.bse, rtol=1e-4)


def test_a_marginal_inside_an_interaction_against_scipy():
    table = table_t().assign(count=lambda t: t["count"] // 100)
    res = fit("a:b | M==1", table, fixed={"m(a)": 0.8})
    indices = [res.model.exog_names.index(f"{name} | M==1") for name in ("a", "b", "a:b")]

    def margin(params):
        a, b, both = params[indices]
        cells = np.exp([0, b, a, a + b + both])
        return cells[2:].sum() / cells.sum() - 0.8

    start = fit("a:b | M==1", table).params.to_numpy()
    best = minimize(
        res.model.nloglike,
        start,
        method="SLSQP",
        constraints={"type": "eq", "fun": margin},
        tol=1e-10,
    )
    assert res.m["a"] == pytest.approx(0.8, abs=1e-8)
    assert res.llf == pytest.approx(-best.fun, abs=1e-4)
    assert res.df_model == 9


@pytest.mark.parametrize("prevalence", [0.3, 0.42])
def test_a_fixed_prevalence_under_blocking_with_blanks(prevalence):
    table = pd.concat([table_t(), table_t().assign(b=np.nan)]).query("a == 1 or b == 1")
    rules = [["a"], ["b"]]
    free = fit("1", table, blocked_on=rules)
    res = fit("1", table, blocked_on=rules, fixed={"prevalence": prevalence})
    assert res.converged
    assert res.prevalence == pytest.approx(prevalence)
    assert res.df_model == free.df_model - 1
    # Among these candidates the true prevalence is 0.42.
    assert (res.llf == pytest.approx(free.llf)) == (prevalence == 0.42)


def test_a_perfectly_specific_test_identifies_two_fields():
    table = lcf.Scenario(0.3, {"culture": 0.6, "pcr": 0.9}, [0, 0.05]).expected(5000).iloc[:, :3]
    res = fit("1", table, fixed={"specificity(culture)": 1, "specificity(pcr)": 0.95})
    assert (res.prevalence, res.m["culture"], res.m["pcr"]) == pytest.approx(
        (0.3, 0.6, 0.9), abs=1e-6
    )
    assert res.u["culture"] == 0
    assert res.notes == []


@pytest.mark.parametrize(
    ("fixed", "message"),
    [
        ({"u(a)": 0.1, "specificity(a)": 0.8}, "contradict each other"),
        ({"u(a)": 0.1, "a | M==0": 0}, "contradict each other"),
        ({"prevalence": 0.2, "logit(M==1)": 0}, "contradict each other"),
        ({"P(a==0 | M==1)": 0.5, "m(a)": 0.7}, "sum to 1.2"),
        ({"m(a)": 1, "u(a)": 1}, "contradict the table"),
        ({"m(a)": 1.5}, "probability"),
        ({"prevalence": 0}, "between 0 and 1"),
        ({"sensitivty(a)": 1}, r"Did you mean 'sensitivity\(a\)'"),
        ({"m(a)": "high"}, "finite number"),
    ],
)
def test_bad_values(fixed, message):
    with pytest.raises(lcf.DataError, match=message):
        fit("1", table_t(), fixed=fixed)


def test_a_fixed_prevalence_does_not_depend_on_the_unit_of_a_covariate():
    rows = lcf.Scenario(0.3, [0.9] * 4, [0.1] * 4).simulate(500)
    income = np.random.default_rng(0).normal(4, 1, 500) + rows["y1"]
    options = {"prevalence_formula": "income", "fixed": {"prevalence": 0.35}}
    small, large = (
        lcf.lca("1", rows.assign(income=income * unit), **options).fit() for unit in (1, 10_000)
    )
    assert large.prevalence == pytest.approx(0.35)
    assert (large.llf, large.df_model) == pytest.approx((small.llf, small.df_model))
