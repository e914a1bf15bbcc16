"""Simulated diagnostic studies, and their likelihood written out plainly."""

import numpy as np
from scipy import optimize

from tests.benchmarks.studies import results

TESTS = "a + b + c + d + e"


def study(n, seed=0, tests=5):
    """The results of n people in tests named a, b, c and so on, at a prevalence of 0.3."""
    rng = np.random.default_rng(seed)
    return results(rng, rng.random(n) < 0.3, tests)


def naive_llf(data, chances):
    """The log-likelihood, given the prevalence, the sensitivities and the specificities."""
    (sensitivity, specificity), y = np.split(chances[1:], 2), data.to_numpy()
    ill = np.where(y, sensitivity, 1 - sensitivity).prod(axis=1)
    well = np.where(y, 1 - specificity, specificity).prod(axis=1)
    return np.log(chances[0] * ill + (1 - chances[0]) * well + 1e-300).sum()


def naive_lr_statistic(data, res, function, value):
    """The likelihood-ratio statistic of ``function(chances) == value``, by SciPy's optimiser."""
    best = optimize.minimize(
        lambda chances: -naive_llf(data, chances),
        res.estimates(method="wald")["estimate"].clip(0.02, 0.98),
        bounds=[(1e-9, 1 - 1e-9)] * res.df_model,
        constraints={"type": "eq", "fun": lambda chances: function(chances) - value},
        tol=1e-10,
    )
    return 2 * (res.llf + best.fun)
