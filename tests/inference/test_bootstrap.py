import numpy as np
import pytest

import lcformula as lcf
from lcformula.inference import bootstrap
from tests.benchmarks.tables import table
from tests.support import fit


def em(answers, counts, prevalence, chances):
    """Plain EM for two classes. ``chances`` is (classes, fields)."""
    for _ in range(300):
        joint = np.where(answers[:, None], chances, 1 - chances).prod(axis=2)
        joint *= [1 - prevalence, prevalence]
        expected = joint * (counts / joint.sum(axis=1))[:, None]
        prevalence = expected[:, 1].sum() / counts.sum()
        chances = expected.T @ answers / expected.sum(axis=0)[:, None]
    return np.append(prevalence, chances)


@pytest.mark.parametrize("steps", [2, 20], ids=["too few steps", "enough steps"])
def test_refits_from_a_shared_hessian_against_em(steps, monkeypatch):
    monkeypatch.setattr(bootstrap, "_COSTLY_HESSIAN", 0)
    monkeypatch.setattr(bootstrap, "_SECANT_STEPS", steps)
    res = lcf.lca("1", lcf.Scenario(0.3, [0.85] * 6, [0.2] * 6).simulate(1500, seed=0)).fit()
    answers, counts = res.model.table.codes, res.model.table.counts
    resampled = np.random.default_rng(0).poisson(counts, (6, len(counts)))
    params, is_usable = bootstrap.refit_replicates(
        res.model.objective, resampled, res.estimate.params
    )
    expected = [em(answers, row, 0.3, np.repeat([[0.2], [0.8]], 6, axis=1)) for row in resampled]
    assert is_usable.all()
    np.testing.assert_allclose(1 / (1 + np.exp(-params)), expected, atol=1e-5)


@pytest.mark.parametrize(
    "options",
    [
        {"fixed": {"m(y0)": 0.8}},
        {"priors": {"prevalence": (30, 70)}},
        {"blocked_on": [["y0"], ["y1"]]},
    ],
    ids=["fixed", "priors", "blocked"],
)
def test_a_shared_hessian_leads_where_newton_does(options, monkeypatch):
    data = table("12 fields").set_axis([*(f"y{j}" for j in range(12)), "count"], axis=1)
    res = fit("1", data.query("y0 == 1 or y1 == 1") if "blocked_on" in options else data, **options)
    draws = []
    for least_work in (0, np.inf):
        monkeypatch.setattr(bootstrap, "_COSTLY_HESSIAN", least_work)
        draws.append(res.bootstrap(5)[2])
    np.testing.assert_allclose(*draws, rtol=0, atol=1e-5)
