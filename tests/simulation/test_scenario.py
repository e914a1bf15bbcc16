import numpy as np
import pytest
from scipy.stats import chisquare

import lcformula as lcf
from lcformula.estimation import pattern_space
from tests.support import fit, patterns

SCENARIO = lcf.Scenario(
    prevalence=0.2,
    m=[0.45, 0.25, 0.85, 0.95],
    u=[0.2, 0.05, 0.2, 0.3],
    loadings={1: {"y1": 1, "y2": 2, "y3": 0.5}},
    shares={1: 0.05, 0: 0.2},
)


def test_m_and_u_include_the_point_masses():
    table = SCENARIO.expected(1)
    np.testing.assert_allclose(table["matches"] @ table.iloc[:, :4] / 0.2, SCENARIO.m, atol=1e-8)
    np.testing.assert_allclose(table["nonmatches"] @ table.iloc[:, :4] / 0.8, SCENARIO.u, atol=1e-8)


@pytest.mark.parametrize("most_listed", [0, 10_000])
@pytest.mark.parametrize(
    "formula", ["(re(a, b) | M==1) + (b:c | M==0) + fm()", "subclass(a, b, c) | M==0"]
)
def test_draws_follow_the_fit(monkeypatch, most_listed, formula):
    table = patterns(a=3, b=3, c=2, d=2, e=2)
    total = table.sum(axis=1)
    counts = 2.0**total + 3.0 ** (7 - total) + 20 * (table["a"] == table["b"])
    res = fit(formula, table.assign(count=counts))
    monkeypatch.setattr(pattern_space, "MOST_LISTED", most_listed)
    draws = table.merge(res.simulate(200_000, counts=True), how="left")["count"].fillna(0)
    assert chisquare(draws, res.fittedvalues * 200_000 / res.fittedvalues.sum()).pvalue > 0.001


def test_rows_are_seeded():
    assert SCENARIO.simulate(50, seed=1).equals(SCENARIO.simulate(50, seed=1))
    assert SCENARIO.simulate(50, truth=True).shape == (50, 5)


def test_impossible_values():
    with pytest.raises(lcf.DataError, match="Each m must lie between 0.5 and 1"):
        lcf.Scenario(0.2, [0.4, 0.9], [0.1, 0.1], shares={1: 0.5})
