import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

import lcformula as lcf
from tests.support import fit


@pytest.fixture(scope="module")
def study():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {"site": rng.choice(["north", "east", "west"], 2000), "year": rng.normal(2000, 5, 2000)}
    )
    logits = 0.1 * (table["year"] - 2000) - (table["site"] == "west")
    table["status"] = (rng.random(2000) < 1 / (1 + np.exp(-logits))).astype(int)
    for name in "abc":
        table[name] = rng.random(2000) < np.where(table["status"], 0.9, 0.15)
    return table


def test_with_every_label_it_is_logistic_regression(study):
    res = lcf.lca("1", study, labels="status", prevalence_formula="site * year").fit()
    logit = smf.logit("status ~ site * year", study).fit(disp=False)
    names = ["logit(M==1)"] + [f"logit(M==1):{name}" for name in logit.params.index[1:]]
    np.testing.assert_allclose(res.params[names], logit.params, rtol=1e-5)
    np.testing.assert_allclose(res.bse[names], logit.bse, rtol=1e-4)
    assert res.prevalence == pytest.approx(study["status"].mean())


def test_without_labels_the_slope_is_recovered(study):
    res = lcf.lca("a + b + c", study, prevalence_formula="site + year").fit()
    lower, upper = res.conf_int().loc["logit(M==1):year"]
    assert lower < 0.1 < upper
    assert res.notes == []
    assert res.predict(study.iloc[[7]]).iloc[0] == pytest.approx(res.predict().iloc[7])
    assert res.predict().mean() == pytest.approx(res.prevalence)
    with pytest.raises(lcf.DataError, match="'site' has 'south'"):
        res.predict(study.assign(site="south"))


def test_hui_and_walter_design_is_identified():
    tables = [
        lcf.Scenario(prevalence, [0.9, 0.8], [0.05, 0.1]).expected(1000).assign(site=site)
        for site, prevalence in ((1, 0.1), (2, 0.6))
    ]
    res = fit("y1 + y2", pd.concat(tables), prevalence_formula="C(site)")
    assert res.identified and res.df_resid == 0
    assert [*res.m, *res.u] == pytest.approx([0.9, 0.8, 0.05, 0.1], abs=1e-6)
    assert res.bse.notna().all()


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("one", "'one' is constant"),
        ("year + twice", "'twice' is collinear with 'year'"),
        ("np.log(year)", "never evaluated"),
        ("gap", "'gap' is blank in row 3"),
        ("yaer", "Did you mean 'year'"),
    ],
)
def test_bad_covariates(study, formula, message):
    table = study.assign(one=1, twice=2 * study["year"], gap=study["year"].mask(study.index == 3))
    with pytest.raises(lcf.LcformulaError, match=message):
        lcf.lca("a + b + c", table, prevalence_formula=formula, missing="raise")


@pytest.mark.parametrize("decimals", [1, 3])
def test_decimal_commas(decimals):
    study = lcf.Scenario(0.3, [0.9] * 4, [0.1] * 4).simulate(400)
    dose = (np.random.default_rng(0).normal(size=400) + study["y1"]).round(decimals)
    plain, commas = (
        lcf.lca("1", study.assign(dose=column), prevalence_formula="dose").fit().params
        for column in (dose, dose.astype(str).str.replace(".", ","))
    )
    pd.testing.assert_series_equal(plain, commas)
