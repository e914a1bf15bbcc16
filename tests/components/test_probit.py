import numpy as np
import pytest
from scipy.integrate import quad
from scipy.stats import norm

from lcformula.components.probit import Probit


@pytest.mark.parametrize("loadings", [(0.0, 0.3), (4.5, 4.5), (60.0, 1.0), (-8.0, 20.0)])
def test_quadrature_holds_at_any_loading(loadings):
    intercepts = np.array([0.4, -1.0]) * np.hypot(1, loadings)
    params = np.concatenate([intercepts, loadings])[None]
    found = np.exp(Probit((2, 2), False, np.array([[1, 1]])).evaluate(params).log_prob[0, 0])
    steep = [-a / b for a, b in zip(intercepts, loadings, strict=True) if b]
    exact, _ = quad(
        lambda t: norm.pdf(t) * norm.cdf(intercepts + np.multiply(loadings, t)).prod(),
        -10,
        10,
        points=steep,
        epsabs=1e-15,
        epsrel=1e-11,
        limit=300,
    )
    assert found == pytest.approx(exact, rel=1e-7)
