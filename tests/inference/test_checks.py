import warnings

import numpy as np
import pandas as pd
import pytest

import lcformula as lcf
from lcformula.estimation.penalty import Penalty
from tests.support import fit, matches_of_t, patterns, table_t


def t_with_field(m):
    """Table T with a fifth field, on which a share m of the matches agree and no non-match."""
    table, agreeing = table_t(), matches_of_t() * m
    return pd.concat(
        [table.assign(e=1, count=agreeing), table.assign(e=0, count=table["count"] - agreeing)]
    )


def test_a_boundary_leaves_the_rest_intact():
    with pytest.warns(lcf.BoundaryWarning, match=r"'e \| M==0'"):
        res = fit("1", t_with_field(0.8))
    assert (res.m["e"], res.u["e"]) == (pytest.approx(0.8, abs=1e-4), 0)
    assert res.on_boundary.index[res.on_boundary].tolist() == ["e | M==0"]
    assert res.identified
    assert np.isfinite(res.predict(which="score")).all()
    inside = ~res.on_boundary.to_numpy()
    information = -res.model.hessian(res.params)[np.ix_(inside, inside)]
    np.testing.assert_allclose(
        res.bse[inside], np.sqrt(np.diag(np.linalg.inv(information))), rtol=0.02
    )
    assert res.t_test("a | M==1 = 0").pvalue < 1e-10
    row = res.probabilities(method="wald").query("M == 0 and field == 'e' and level == 1").iloc[0]
    assert row["boundary"] and row["lower"] == 0
    # This is the exact binomial limit for none of the 90,000 non-matches.
    assert row["upper"] == pytest.approx(-np.log(0.025) / 90_000, rel=0.01)
    assert "boundary" in str(res.summary())


def test_a_perfect_field_in_a_model_that_fits_is_kept():
    with warnings.catch_warnings():
        warnings.simplefilter("error", lcf.SplitOnFieldWarning)
        res = fit("1", t_with_field(1.0))
    assert (res.m["e"], res.u["e"], res.prevalence) == pytest.approx((1, 0, 0.1), abs=1e-5)


@pytest.mark.parametrize("formula", ["1", "0:1 | M==1", "fm()"])
@pytest.mark.parametrize("seed", range(5))
def test_noise_shows_no_second_class(formula, seed):
    rows = pd.DataFrame(np.random.default_rng(seed).random((10_000, 4)) < 0.1)
    with pytest.warns(lcf.NoSecondClassWarning):
        res = lcf.lca(formula.replace("0:1", 'Q("0"):Q("1")'), rows, about="pairs").fit()
    assert res.bse.isna().all()
    assert (res.predict() == 0).all()
    assert (res.decision_rule(false_match=0.01).classify(rows) == "nonlink").all()
    assert "no second class" in str(res.summary())


def test_dependence_alone_is_no_second_class():
    rows = lcf.Scenario(
        0.5, [0.3] * 5, [0.3] * 5, {k: {"y1": 2, "y2": 2} for k in (0, 1)}
    ).simulate(20_000)
    assert not lcf.lca("y1:y2 | M", rows).fit().has_second_class


def test_a_ridge_is_reported_and_what_it_leaves_determined_is_kept():
    with pytest.warns(lcf.IdentificationWarning, match=r"re\(first_name\)"):
        res = fit("re(first_name, sex) | M==0", "cancer_dob")
    equal = fit("re(first_name, sex, equal=True) | M==0", "cancer_dob")
    assert not res.identified
    assert np.isnan(res.bse["re(sex) | M==0"])
    np.testing.assert_allclose(
        res.probabilities()["std_err"], equal.probabilities()["std_err"], rtol=0.01
    )


def test_three_classes_of_four_binary_fields_are_not_identified():
    """Goodman's (1974) example: 14 parameters and 15 free cells, but rank 13."""
    table = table_t()
    chances = np.array([[0.1, 0.2, 0.1, 0.2], [0.8, 0.7, 0.2, 0.3], [0.9, 0.8, 0.9, 0.8]])
    cells = np.where(table.iloc[:, :4].to_numpy()[:, None], chances, 1 - chances).prod(axis=2)
    with pytest.warns(lcf.IdentificationWarning):
        fit("1", table.assign(count=cells @ [3e4, 3e4, 4e4]), classes=3)


def test_too_few_iterations():
    model = lcf.lca("zip:tel | M", lcf.datasets.load("hospital_ssn").data, freq_weights="count")
    with pytest.warns(lcf.ConvergenceWarning):
        res = model.fit(maxiter=2)
    assert not res.converged
    assert "not converged" in str(res.summary())


def test_priors_do_not_switch_off_the_checks():
    noise = patterns(a=2, b=2, c=2, d=2)
    noise["count"] = (10_000 * 0.1 ** noise.sum(axis=1) * 0.9 ** (4 - noise.sum(axis=1))).round()
    plain = lcf.lca("1", noise, freq_weights="count")
    penalty = Penalty(priors={"a | M==1": (2.0, 0.3)})
    with pytest.warns(lcf.NoSecondClassWarning):
        lcf.LatentClassModel(plain.table, plain.description, penalty=penalty).fit()
