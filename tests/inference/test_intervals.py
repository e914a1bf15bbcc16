import numpy as np
import pytest
from scipy.stats import chi2

import lcformula as lcf
from tests.benchmarks.coverage import CASES, coverage
from tests.support import fit, table_t


@pytest.mark.parametrize("case", CASES)
def test_coverage(case):
    # Pooled over 13 quantities, 150 replicates give a standard error of about 0.006.
    assert coverage(case, 150).mean() == pytest.approx(0.95, abs=0.02)


def test_all_covariances_agree_where_the_model_is_true(t_fit):
    np.testing.assert_allclose(t_fit.model.fit(cov_type="HC0").bse, t_fit.bse, rtol=1e-5)
    np.testing.assert_allclose(t_fit.bsejac, t_fit.bse, rtol=1e-5)
    resampled = t_fit.model.fit(cov_type="bootstrap", cov_kwds={"nrep": 2000})
    np.testing.assert_allclose(resampled.bse, t_fit.bse, rtol=0.06)


@pytest.mark.parametrize(
    ("name", "options"),
    [("hospital_ssn", {}), ("inventors_2", {"blocked_on": [["middle_name"], ["last_name"]]})],
)
def test_the_sandwich_agrees_with_the_bootstrap_where_it_is_false(name, options):
    table = lcf.datasets.load(name).data
    if options:
        table = table.query("middle_name == 1 or last_name == 1")
    res = fit("1", table, **options)
    _, spread, draws = res.bootstrap(2000)
    well_determined = (res.bse < 0.1).to_numpy()
    np.testing.assert_allclose(res.bsejhj[well_determined], spread[well_determined], rtol=0.08)
    assert draws.shape == (2000, 11)


def test_the_profile_interval_inverts_the_test():
    table = table_t().assign(count=lambda t: t["count"] / 500)
    res = fit("1", table)
    ends = res.profile_interval()
    for end in ends:
        restricted = fit("1", table, fixed={"logit(M==1)": np.log(end / (1 - end))})
        assert 2 * (res.llf - restricted.llf) == pytest.approx(chi2.ppf(0.95, 1), abs=0.005)
    assert ends[0] < 0.1 < ends[1]


def test_the_profile_interval_under_blocking_is_for_the_candidates():
    res = fit("1", table_t().query("a == 1 or b == 1"), blocked_on=[["a"], ["b"]])
    wald = res.probabilities().iloc[1]
    assert res.profile_interval() == pytest.approx((wald["lower"], wald["upper"]), abs=2e-4)


def test_accuracy_against_arithmetic_and_the_bootstrap(t_fit):
    table = t_fit.accuracy().loc["a"]
    assert table["estimate"].tolist() == pytest.approx([0.9, 0.9, 0.5, 81 / 82, 9, 1 / 9])
    p, u, m = 1 / (1 + np.exp(-t_fit.bootstrap(2000)[2][:, [0, 1, 5]].T))
    ppv, npv = p * m / (p * m + (1 - p) * u), 1 / (1 + p * (1 - m) / (1 - p) / (1 - u))
    spreads = np.std([m, u, ppv, npv, m / u, (1 - m) / (1 - u)], axis=1)
    np.testing.assert_allclose(table["std_err"], spreads, rtol=0.06)
