"""Beta priors, the posterior density and its sampler."""

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import stats
from statsmodels.tools.numdiff import approx_fprime

import lcformula as lcf
from lcformula.inference.density import PosteriorDensity
from lcformula.inference.hamiltonian import chain_diagnostics
from tests.benchmarks.studies import PRIORS, STRONGYLOIDES, gibbs
from tests.inference.support import TESTS, study
from tests.support import fit


def test_beta_priors_from_a_mode_and_a_bound():
    for mode, bound, tail in [(0.9, 0.7, 0.05), (0.1, 0.3, 0.95)]:
        a, b = lcf.beta_prior(mode, bound)
        assert ((a - 1) / (a + b - 2), stats.beta.cdf(bound, a, b)) == pytest.approx((mode, tail))
    with pytest.raises(lcf.DataError, match="two positive shapes"):
        lcf.lca("1", study(50), priors={"prevalence": 0.3})


@pytest.mark.parametrize(
    ("bound", "message"),
    [(0.899999, "too near"), (0.01, "flat prior"), (0.9, "different bound"), (1, "strictly")],
)
def test_bounds_that_give_no_prior(bound, message):
    with pytest.raises(lcf.DataError, match=message):
        lcf.beta_prior(0.9, bound)


def test_the_strongyloides_posterior():
    res = lcf.read_json(fit("1", STRONGYLOIDES, priors=PRIORS).to_json())
    frame = res.posterior(seed=0).summary_frame()
    assert frame["median"].tolist() == pytest.approx([0.77, 0.305, 0.888, 0.96, 0.70], abs=0.02)
    ends = np.quantile(gibbs(40_000), [0.025, 0.975], axis=0).T
    np.testing.assert_allclose(frame[["lower", "upper"]], ends, atol=0.025)
    assert frame["prior_overlap"].idxmin() == "prevalence"


def test_with_many_observations_the_posterior_is_the_likelihood(sites):
    res = lcf.lca(
        f"{TESTS} + (a:site | M==1)", sites, groups="site", fixed={"specificity(b)": 0.99}
    ).fit()
    posterior, estimates = res.posterior(3000), res.estimates()
    np.testing.assert_allclose(
        posterior.summary_frame()[["lower", "upper"]], estimates[["lower", "upper"]], atol=0.015
    )
    assert "fixed" in str(posterior)


@pytest.mark.parametrize("formula", ["a:b | M", "re(a, b, c) | M==1", "fm()"])
def test_the_posterior_density_has_its_gradient(sites, formula):
    model = lcf.lca(
        f"{TESTS} + ({formula})",
        sites[:300],
        prevalence_formula="age",
        priors={"sensitivity(a)": (8, 0.5), "prevalence": (2, 5)},
    )
    point = np.random.default_rng(0).normal(0, 0.5, model.nparams)
    # This is the coefficient of age, which is in years.
    point[1] *= 0.01
    density = PosteriorDensity(model.objective, point)
    numerical = approx_fprime(point, lambda params: density(params[None])[0][0], centered=True)
    np.testing.assert_allclose(density(point[None])[1][0], numerical, rtol=1e-4, atol=1e-4)


def test_diagnostics_of_known_chains():
    chains = sm.tsa.ArmaProcess([1, -0.8]).generate_sample(
        (4000, 8, 1), burnin=100, distrvs=np.random.default_rng(0).normal
    )
    assert np.ravel(chain_diagnostics(chains)) == pytest.approx([32_000 / 9, 1], rel=0.15)
    assert chain_diagnostics(chains + np.arange(8)[:, None])[1] > 1.5
