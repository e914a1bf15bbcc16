import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from statsmodels.tools.numdiff import approx_fprime

import lcformula as lcf
from lcformula.estimation import mixture
from lcformula.estimation.estimate import Estimate
from lcformula.patterns.table import Rows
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
        is_top = table == pd.Series(SIZES) - 1
        table = table[np.any([is_top[rule].all(axis=1) for rule in rules], axis=0)]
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


def test_fields_of_many_levels():
    rng, sizes = np.random.default_rng(2), {"a": 25, "b": 14, "c": 2}
    table = patterns(**sizes).astype(float).sample(300, random_state=0)
    table = table.mask(rng.random(table.shape) < 0.1).assign(count=rng.integers(1, 9, len(table)))
    model = lcf.lca("1", table, freq_weights="count", fields=list(sizes))
    params = pd.Series(rng.normal(0, 0.7, model.nparams), model.exog_names)
    assert model.loglike(params) == pytest.approx(naive.loglike(params, table, sizes))
    check_derivatives(model, params)
    complete = patterns(**sizes)
    u, m = (naive.class_probabilities(params, sizes, klass) for klass in (0, 1))
    scores = Estimate(model.objective, params.to_numpy()).score(Rows(complete.to_numpy()), False)
    np.testing.assert_allclose(scores, np.log2(m / u), atol=1e-10)


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("covariate", [None, "x"])
def test_a_batch_of_replicates_in_blocks_of_rows(classes, covariate, monkeypatch):
    formula = "(subclass(a, b) | M==0) + a:b + (re(c, d) | M==1)"
    model, _, _ = random_case(formula, [["a"], ["e"]], covariate, classes)
    rng = np.random.default_rng(3)
    # Weighted labels can make counts negative.
    counts = rng.normal(5, 4, (3, len(model.likelihood.pattern)))
    params = rng.normal(0, 0.7, (3, model.nparams))
    monkeypatch.setattr(mixture, "_BLOCK_NUMBERS", 0)
    monkeypatch.setattr(mixture, "_LEAST_BLOCK", 17)
    replicates, order = model.likelihood.with_counts(counts), np.array([2, 0, 1])
    derivatives = replicates.derivatives(params, order)
    value, gradient = replicates.value_and_gradient(params, order)
    np.testing.assert_allclose(value, derivatives.value)
    np.testing.assert_allclose(gradient, derivatives.gradient, atol=1e-8)
    for i, replicate in enumerate(order):
        single = model.likelihood.with_counts(counts[[replicate]])
        numerical_gradient = approx_fprime(
            params[i], lambda p, f=single: f.value(p[None])[0], 1e-5, centered=True
        )
        np.testing.assert_allclose(derivatives.gradient[i], numerical_gradient, atol=1e-4)
        numerical_hessian = approx_fprime(
            params[i],
            lambda p, f=single: f.value_and_gradient(p[None])[1][0],
            1e-5,
            centered=True,
        )
        np.testing.assert_allclose(derivatives.hessian[i], numerical_hessian, atol=1e-4)


@pytest.mark.parametrize("covariate", [None, "x"])
def test_the_metric_is_the_information_of_seen_components(covariate):
    model, _, params = random_case("(subclass(a, b) | M==1) + (c:d | M)", None, covariate, 3)
    likelihood, params = model.likelihood, params.to_numpy()

    def log_joint(params):
        return likelihood.mixture.evaluate(params[None]).log_joint[0]

    gradients = approx_fprime(params, lambda p: log_joint(p).ravel(), 1e-5, centered=True)
    weights = (softmax(log_joint(params), axis=0) * likelihood.counts).ravel()
    expected = gradients.T @ (gradients * weights[:, None])
    np.testing.assert_allclose(likelihood.derivatives(params[None]).metric[0], expected, atol=1e-5)
