"""Fitting one model to all the tables that were simulated from a scenario."""

import numpy as np
import pandas as pd
from scipy.special import xlogy

from lcformula._typing import Array
from lcformula.diagnostics.roc import area_under_roc
from lcformula.estimation.estimate import class_log_joint
from lcformula.estimation.likelihood import Likelihood
from lcformula.estimation.objective import Objective
from lcformula.estimation.ordering import Ordering
from lcformula.estimation.search import Search, default_starts
from lcformula.estimation.stated import stated_params
from lcformula.inference.bootstrap import refit_replicates
from lcformula.inference.boundary import clip_start
from lcformula.model import LatentClassModel
from lcformula.simulation.scenario import Scenario

# Heavy damping makes the first steps short, as those of EM are, so that the climb from the true
# values does not leap to a distant optimum.
_CAUTIOUS_DAMPING = 3.0
# A study reports means over replicates, so their searches trade the last digits for time.
_SEARCH_TOLERANCE = 1e-6


def fit_replicates(
    model: LatentClassModel, scenario: Scenario, class_counts: Array, optimum: str, seed: int
) -> pd.DataFrame:
    """A row for each replicate, with the columns of ``run_study`` from ``converged`` on.

    ``model`` is built on the scenario's expected counts, and ``class_counts`` is (replicates,
    classes, patterns) for the same patterns.
    """
    likelihood = Likelihood(model.structure, model.table, keep_empty=True)
    objective = model.objective.with_likelihood(likelihood)
    counts = class_counts.sum(axis=1).astype(float)
    start = _true_start(model, scenario)
    if optimum == "near_truth":
        params, converged = _optima_near(objective, counts, start)
    else:
        params, converged = _maxima(objective, counts, start, seed)

    log_joint = class_log_joint(model.structure, likelihood.mixture.evaluate(params).log_joint)
    scores = log_joint[:, 1] - log_joint[:, 0]
    saturated_llf = xlogy(counts, counts / counts.sum(axis=1, keepdims=True)).sum(axis=1)
    columns = {
        "converged": converged,
        "auc": [area_under_roc(scores[i], class_counts[i].T) for i in range(len(counts))],
        "deviance": 2 * (saturated_llf - likelihood.with_counts(counts).value(params)),
    }
    prevalence = np.exp(log_joint[:, 1]).sum(axis=1)
    # Every field has two levels, of which the second is agreement.
    agreement = Ordering(objective).margins(params)[:, :, 1::2]
    m, u = agreement[:, 1], agreement[:, 0]
    true_values = scenario.values
    estimates = dict(zip(true_values, [prevalence, *m.T, *u.T], strict=True))
    errors = {f"{name} error": estimates[name] - value for name, value in true_values.items()}
    return pd.DataFrame(columns | estimates | errors)


def _true_start(model: LatentClassModel, scenario: Scenario) -> Array:
    """The true prevalence, m and u, with those true loadings and shares that a model has."""
    dependence = {
        name: value
        for name, value in scenario.dependence_params.items()
        if name in model.exog_names
    }
    return stated_params(model.structure, scenario.prevalence, scenario.m, scenario.u, dependence)


def _optima_near(objective: Objective, counts: Array, start: Array) -> tuple[Array, Array]:
    """For each row of counts, the optimum reached from a start, and whether it converged."""
    # The replicates' optima gather around the fit to the expected counts, so they all begin there.
    centre = objective.maximise(start[None], damping=_CAUTIOUS_DAMPING).params[0]
    return refit_replicates(objective, counts, clip_start(centre))


def _maxima(objective: Objective, counts: Array, start: Array, seed: int) -> tuple[Array, Array]:
    """For each row of counts, the best optimum of many starts, and whether it converged."""
    maxima, rng = [], np.random.default_rng(seed)
    for replicate in counts:
        likelihood = objective.likelihood.with_counts(replicate[None])
        search = Search(objective.with_likelihood(likelihood), tolerance=_SEARCH_TOLERANCE)
        maxima.append(search.run(default_starts(objective), rng, start[None])[0])
    params = np.array([maximum.params for maximum in maxima])
    return params, np.array([maximum.converged and maximum.in_order for maximum in maxima])
