"""The profile likelihood interval for prevalence."""

from dataclasses import replace
from functools import cache

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit, logit

from lcformula._typing import Array
from lcformula.estimation.estimate import Estimate
from lcformula.estimation.objective import Objective
from lcformula.estimation.ordering import Ordering
from lcformula.exceptions import DataError
from lcformula.inference.covariance import critical_value

_FURTHEST_LOG_ODDS = 18


def profile_interval(
    estimate: Estimate, start: Array, step: float, alpha: float
) -> tuple[float, float]:
    """The prevalences around the estimate that a likelihood-ratio test does not reject.

    ``step`` is a first guess at the interval's half-width in log odds.
    """
    objective = estimate.objective
    if objective.fixed.prevalence is not None or set(objective.fixed.params) >= set(
        estimate.structure.membership.ravel().tolist()
    ):
        raise DataError("The prevalence is fixed, so it has no interval.")
    ordering, limit = Ordering(objective), critical_value(alpha)
    centre = float(logit(estimate.shares[1]))
    # The candidates of a linkage stay as they are, whatever the parameters.
    reference = None if estimate.table.population is None else estimate.params
    solutions = {centre: start}

    def highest(prevalence: float, nearest: Array) -> Array:
        fixed = replace(objective.fixed, prevalence=prevalence, weighed_at=reference)
        held = Objective(estimate.likelihood, fixed, objective.penalty)
        return held.maximise(held.feasible(nearest[None]), 200, 1e-7, damping=1e-3).params[0]

    # A fit by EM stops short of the peak, by more than a test could ignore.
    if estimate.table.design_effects is not None:
        solutions[centre] = highest(float(expit(centre)), start)
    peak = max(objective.height(estimate.params), objective.height(solutions[centre]))

    @cache
    def excess(log_odds: float) -> float:
        """The root of the likelihood-ratio statistic, less its critical value."""
        if log_odds == centre:
            return -limit
        nearest = solutions[min(solutions, key=lambda other: abs(other - log_odds))]
        params = highest(float(expit(log_odds)), nearest)
        if not ordering.arrange(params[None])[1][0]:
            return limit
        solutions[log_odds] = params
        return float(np.sqrt(2 * max(peak - objective.height(params), 0))) - limit

    def end(direction: float) -> float:
        inner, width = centre, step
        while abs(inner) < _FURTHEST_LOG_ODDS:
            outer = inner + direction * min(width, 1)
            if excess(outer) > 0:
                return float(expit(brentq(excess, inner, outer, xtol=step * 1e-4)))
            inner, width = outer, 1.5 * width
        return float(direction > 0)

    return end(-1), end(1)
