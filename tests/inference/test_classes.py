"""How well classes are told apart, their covariates, and distal outcomes."""

import warnings

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import stats

import lcformula as lcf
from tests.inference.support import TESTS


def test_entropy_and_the_classification_table(sites):
    res = lcf.lca(TESTS, sites).fit()
    chances = res.predict(which="posterior")
    assert res.entropy == pytest.approx(1 - stats.entropy(chances, base=2, axis=1).mean(), abs=1e-3)
    expected = chances.groupby(res.predict(which="class")).mean()
    np.testing.assert_allclose(res.classification_table().iloc[:, :2], expected, atol=1e-3)
    assert res.bic - res.adjusted_bic == pytest.approx(11 * np.log(24 * 3000 / 3002))


def test_covariates_match_a_logit_where_the_classes_are_seen(sites):
    revealing = sites.assign(b=sites["a"], c=sites["a"])
    res = lcf.lca(
        "a + b + c", revealing, prevalence_formula="age + C(site, Treatment('rural'))"
    ).fit()
    logit = sm.formula.logit(
        "a ~ age + C(site, Treatment('rural'))", revealing.astype({"site": object})
    ).fit(disp=0)
    ratios = res.odds_ratios().loc[1].loc[["site[T.city]", "site[T.town]", "age"]]
    np.testing.assert_allclose(ratios[["lower", "upper"]], np.exp(logit.conf_int()[1:]), rtol=1e-4)
    effects, logit_effects = (
        res.get_margeff().summary_frame().loc[1],
        logit.get_margeff().summary_frame(),
    )
    np.testing.assert_allclose(
        effects.loc["age", ["estimate", "std_err"]], logit_effects.iloc[-1, :2], rtol=1e-4
    )
    change = (
        logit.predict(revealing.assign(site="city")).mean()
        - logit.predict(revealing.assign(site="rural")).mean()
    )
    assert effects.loc["site[T.city]", "estimate"] == pytest.approx(change, rel=1e-4)
    with pytest.raises(lcf.DataError, match="reference level of site"):
        lcf.lca(TESTS, sites, prevalence_formula="C(site, reference=moon)")


def test_distal_outcomes_match_stepmix(sites):
    stepmix = pytest.importorskip("stepmix.stepmix")
    peer = stepmix.StepMix(
        2,
        n_steps=3,
        correction="BCH",
        assignment="modal",
        measurement="binary",
        structural="gaussian_unit",
        random_state=0,
        abs_tol=1e-12,
        progress_bar=0,
    )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        peer.fit(sites[list("abc")].to_numpy(), sites[["days"]].to_numpy())
    res = lcf.lca("a + b + c", sites).fit()
    means = res.distal("days")
    np.testing.assert_allclose(
        means["estimate"], np.sort(peer.get_parameters()["structural"]["means"].ravel()), atol=1e-3
    )
    assert res.distal("site")["estimate"].groupby("M").sum().tolist() == pytest.approx([1, 1])
    with pytest.raises(lcf.DataError, match="is a field"):
        res.distal("a")
