import numpy as np
import pytest
from scipy.integrate import quad
from scipy.stats import norm
from statsmodels.tools.numdiff import approx_fprime

from lcformula.components.probit import Probit
from lcformula.formula.design import grid


@pytest.mark.parametrize("loadings", [(0.0, 0.3), (4.5, 4.5), (60.0, 1.0), (-8.0, 20.0)])
def test_quadrature_holds_at_any_loading(loadings):
    intercepts = np.array([0.4, -1.0]) * np.hypot(1, loadings)
    params = np.concatenate([intercepts, loadings])[None]
    probability = np.exp(Probit((2, 2), False, np.array([[1, 1]])).evaluate(params).log_prob[0, 0])
    steep_points = [-a / b for a, b in zip(intercepts, loadings, strict=True) if b]
    exact, _ = quad(
        lambda t: norm.pdf(t) * norm.cdf(intercepts + np.multiply(loadings, t)).prod(),
        -10,
        10,
        points=steep_points,
        epsabs=1e-15,
        epsrel=1e-11,
        limit=300,
    )
    assert probability == pytest.approx(exact, rel=1e-7)


def test_a_batch_of_mild_and_steep_loadings_against_numerical_derivatives():
    rng, shape = np.random.default_rng(0), (2, 3, 2)
    probit = Probit(shape, False, np.vstack([grid(shape), [[-1, 1, 0], [1, -1, -1]]]))
    loadings = np.array([[40, 1, 2], [0.5, 1, -1], [8, 3, 1], [1, 0, 2], [1, -35, 9]])
    params = np.hstack([rng.normal(0, 0.5, (len(loadings), 4)), loadings])
    weights = rng.uniform(1, 5, (len(params), probit.size))
    batch = probit.evaluate(params)
    hessians = batch.hessian(weights)
    for member, point in enumerate(params):
        gradient = approx_fprime(
            point, lambda x: probit.evaluate(x[None]).log_prob[0], 1e-5, centered=True
        )
        hessian = approx_fprime(
            point,
            lambda x, cell_weights: probit.evaluate(x[None]).gradient[0] @ cell_weights,
            1e-5,
            (weights[member],),
            centered=True,
        )
        assert np.exp(batch.log_prob[member, :-2]).sum() == pytest.approx(1)
        np.testing.assert_allclose(batch.gradient[member], gradient.T, atol=1e-6)
        np.testing.assert_allclose(hessians[member], hessian, atol=1e-5)
