import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import lcformula as lcf
from tests import naive
from tests.support import fit, patterns, table_t


def test_a_start_that_faces_the_wrong_way():
    model = lcf.lca("1", table_t(), freq_weights="count")
    by_name = {name: 2.197 if "M==0" in name else -2.197 for name in model.exog_names[1:]}
    for start in ({"m": 0.1, "u": 0.9}, by_name, [0, *by_name.values()]):
        res = model.fit(start_params=start)
        assert (res.prevalence, *res.m) == pytest.approx([0.1] + [0.9] * 4)


def test_the_same_seed_gives_the_same_bits():
    first, second = (fit("fm() + (zip:tel | M)", "hospital_ssn").params for _ in range(2))
    assert first.equals(second)


def test_thirty_fields_are_not_enumerated():
    rng = np.random.default_rng(0)
    loadings = {1: {"y1": 1, "y2": 1, "y3": 1}, 0: {"y4": 1, "y5": 1}}
    scenario = lcf.Scenario(0.01, rng.uniform(0.6, 0.95, 30), rng.uniform(0.1, 0.4, 30), loadings)
    rows = scenario.simulate(20_000).astype(float)
    res = lcf.lca(
        "(re(y1, y2, y3) | M==1) + (y4:y5 | M==0)", rows.mask(rng.random(rows.shape) < 0.02)
    ).fit()
    assert res.prevalence == pytest.approx(0.01, abs=0.002)
    np.testing.assert_allclose(res.u, scenario.u, atol=0.015)
    assert res.tvalues["y4:y5 | M==0"] > 10


def test_a_subclass_is_recovered_and_is_the_smaller_part():
    sizes = dict.fromkeys(["last", "street", "zip", "first", "dob", "sex"], 2)
    model = lcf.lca("subclass(last, street, zip) | M==0", patterns(**sizes))
    truth = pd.Series(-2.5, model.exog_names)
    truth[truth.index.str.contains(r"\)\.|\| M==1")] = 2.0
    by_class = [naive.class_probabilities(truth, sizes, k) for k in (0, 1)]
    table = patterns(**sizes).assign(count=1e6 * (by_class[0] + np.exp(-2.5) * by_class[1]))
    np.testing.assert_allclose(fit(model.formula, table).params, truth, atol=1e-4)


def three_classes():
    chances = np.array([[0.1] * 6, [0.9, 0.9, 0.8, 0.2, 0.1, 0.2], [0.9] * 6])
    table = patterns(**dict.fromkeys("abcdef", 2))
    cells = np.where(table.to_numpy()[:, None], chances, 1 - chances).prod(axis=2)
    return table.assign(count=cells @ [2000, 5000, 3000])


@pytest.mark.parametrize("formula", ["1", "a:b | M==2"])
@pytest.mark.parametrize("seed", range(3))
def test_classes_run_from_least_to_most_agreement(formula, seed):
    res = lcf.lca(formula, three_classes(), freq_weights="count", classes=3).fit(seed=seed)
    assert res.shares.tolist() == pytest.approx([0.2, 0.5, 0.3], abs=1e-5)
    assert res.predict().sum(axis=1).to_numpy() == pytest.approx(1)


def test_nominal_classes_are_numbered_by_size():
    table = three_classes()
    table[list("abcdef")] = table[list("abcdef")].map({0: "red", 1: "blue"}.get)
    assert fit("1", table, classes=3).shares.tolist() == pytest.approx([0.5, 0.3, 0.2], abs=1e-5)


def test_a_nominal_field_does_not_decide_the_order():
    table = table_t()
    table[["a", "b", "c"]] = table[["a", "b", "c"]].map({0: "z", 1: "a"}.get)
    assert fit("1", table).prevalence == pytest.approx(0.1)


@given(st.permutations(range(32)), st.permutations(range(5)), st.floats(0.01, 0.99))
def test_order_names_and_splitting_do_not_matter(ssn_fit, rows, columns, share):
    table = lcf.datasets.load("hospital_ssn").data
    parts = [
        table.assign(count=table["count"] * part).iloc[list(rows)] for part in (share, 1 - share)
    ]
    other = pd.concat(parts).iloc[:, [*columns, 5]].rename(columns={"zip": "post code", "sex": "M"})
    res = fit('tel:Q("post code") | M==1', other)
    assert res.bic == pytest.approx(ssn_fit.bic, abs=1e-5)
    assert res.m["post code"] == pytest.approx(ssn_fit.m["zip"], abs=1e-7)
    assert res.bse["M | M==1"] == pytest.approx(ssn_fit.bse["sex | M==1"], rel=1e-5)


@given(
    st.lists(st.integers(0, 500), min_size=24, max_size=24),
    st.sampled_from(["1", "fm()", "a:b | M"]),
)
def test_any_table_gives_probabilities_that_sum_to_one(counts, formula):
    table = patterns(a=2, b=3, c=2, d=2).assign(count=np.add(counts, [1] + [0] * 22 + [1]))
    try:
        res = fit(formula, table)
    except lcf.EstimationError:
        assert formula == "fm()"
        return
    assert res.fittedvalues.sum() == pytest.approx(res.nobs)
    totals = (
        res.probabilities().query("field != '(share)'").groupby(["M", "field"])["estimate"].sum()
    )
    np.testing.assert_allclose(totals, 1, atol=1e-3)
    assert np.isfinite(res.predict(which="score")).all()
    assert res.deviance >= -1e-6
