import numpy as np
import pandas as pd
import pytest
from statsmodels.tools.numdiff import approx_fprime

import lcformula as lcf
from tests import naive
from tests.support import patterns

SIZES = {"a": 2, "b": 3, "c": 2, "d": 4, "e": 2}
FORMULAS = [
    "1",
    "a:b | M==1",
    "a:b + (c:d | M) + (b:a | M==1)",
    "d:a:b | M==0",
    "re(a, b, d) | M",
    "re(b, c, e, equal=True) + (a:d | M==0)",
    "(re(a, b) | M==1) + (a:b | M==0) + fm()",
    "fm() | M==1",
    "(subclass(a, b, c) | M==0) + a:b + (d:e | M)",
    "(subclass(a, b) + subclass(d, e) + re(a, b) | M==1) + fm()",
]


def random_case(formula, rules=None, covariate=None, classes=2, **options):
    rng = np.random.default_rng(1)
    table = patterns(**SIZES).astype(float)
    table = pd.concat([table, table.mask(rng.random(table.shape) < 0.3)], ignore_index=True)
    if rules:
        tops = table == pd.Series(SIZES) - 1
        table = table[np.any([tops[rule].all(axis=1) for rule in rules], axis=0)]
    table = table.assign(
        count=rng.integers(1, 30, len(table)), x=rng.integers(0, 4, len(table)) / 2
    )
    table["label"] = rng.choice([0, 1, np.nan], len(table))
    model = lcf.lca(
        formula,
        table,
        freq_weights="count",
        fields=list(SIZES),
        blocked_on=rules,
        prevalence_formula=covariate,
        classes=classes,
        **options,
    )
    return model, table, pd.Series(rng.normal(0, 0.7, model.nparams), model.exog_names)


def check_derivatives(model, params):
    params = params.to_numpy()
    score = approx_fprime(params, model.loglike, 1e-5, centered=True)
    np.testing.assert_allclose(model.score(params), score, atol=1e-4)
    hessian = approx_fprime(params, model.score, 1e-5, centered=True)
    np.testing.assert_allclose(model.hessian(params), hessian, atol=1e-4)
    np.testing.assert_allclose(model.score_obs(params).sum(axis=0), score, atol=1e-4)
    assert model.loglikeobs(params).sum() == pytest.approx(model.loglike(params))


@pytest.mark.parametrize("formula", FORMULAS)
@pytest.mark.parametrize(
    "options",
    [{}, {"rules": [["a"], ["b", "c"], ["c", "e"]], "covariate": "x"}],
    ids=["plain", "blocked"],
)
def test_against_the_equations_and_numerical_derivatives(formula, options):
    model, table, params = random_case(formula, **options)
    assert model.loglike(params) == pytest.approx(
        naive.loglike(params, table, SIZES, **options), abs=1e-4
    )
    check_derivatives(model, params)


@pytest.mark.parametrize("classes", [1, 3])
def test_other_numbers_of_classes(classes):
    covariate = "x" if classes > 1 else None
    model, table, params = random_case(
        f"a:b | M=={classes - 1}", covariate=covariate, classes=classes
    )
    expected = naive.loglike(params, table, SIZES, classes, covariate=covariate)
    assert model.loglike(params) == pytest.approx(expected)
    check_derivatives(model, params)


def test_derivatives_with_labels():
    model, _, params = random_case("fm() + (a:b | M)", labels="label", rules=[["a"], ["e"]])
    check_derivatives(model, params)
