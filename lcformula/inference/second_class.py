"""Test whether a table shows a second class at all."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import chdtri

from lcformula.components.probit import ROUGH
from lcformula.estimation.estimate import Estimate
from lcformula.estimation.fixed import FixedValues
from lcformula.estimation.likelihood import Likelihood, margin_llf
from lcformula.estimation.objective import Objective
from lcformula.estimation.optimiser import NEAR_DAMPING
from lcformula.estimation.starts import draw_starts
from lcformula.estimation.structure import build_structure
from lcformula.formula.description import Effect, Formula
from lcformula.patterns.table import PatternTable

# The levels of the tests against one class with independent fields, and with dependent ones. They
# are strict because a class that is only noise would make false links.
_INDEPENDENCE_LEVEL, _DEPENDENCE_LEVEL = 1e-3, 0.01
# Without a second class, the likelihood-ratio statistic has a heavier tail than chi-square on the
# added parameters. So it is referred to this many times as many degrees of freedom.
_DF_INFLATION = 3
# With at least this many observations, the BIC charges a parameter no less than the AIC's 2.
_LEAST_BIC_NOBS = 8
# The one-class fit is only compared with a critical value, and so can be rough.
_MAXITER, _TOLERANCE = 40, 0.01


class OneClassFit(NamedTuple):
    """The log-likelihood of a model with one class, and its number of parameters."""

    llf: float
    n_params: int


def fit_one_class(table: PatternTable, effects: Sequence[Effect] = ()) -> OneClassFit:
    """Fit a single class with these interactions and random effects, and ignore any labels."""
    if not effects and table.blocking is None:
        llf = sum(margin_llf(codes, table.counts) for codes in table.codes.T)
        return OneClassFit(llf, sum(field.size - 1 for field in table.fields))
    formula = Formula("", 1, tuple(replace(effect, klass=0) for effect in effects), (), False)
    structure = build_structure(formula, table.fields)
    likelihood = Likelihood(structure, replace(table, labelled=None), ROUGH)
    start = draw_starts(likelihood, 1, np.random.default_rng(0)).params
    objective = Objective(likelihood, FixedValues())
    ascent = objective.maximise(start, _MAXITER, _TOLERANCE, NEAR_DAMPING)
    return OneClassFit(float(ascent.value[0]), len(structure.parameters))


def shows_second_class(estimate: Estimate, formula: Formula, independence: OneClassFit) -> bool:
    """Whether a fit beats one independent class, and one with its largest class's dependence."""
    if estimate.likelihood.has_labels or estimate.objective.fixed or estimate.objective.beta:
        # Each of these asserts that there are two classes, and may fit worse than one class does.
        return True
    if 2 * (estimate.llf - independence.llf) < _least_gain(estimate, independence):
        return False
    largest_class = estimate.shares.argmax()
    effects = [
        effect
        for effect in formula.effects
        if effect.kind in ("term", "re") and effect.klass in (largest_class, None)
    ]
    if not effects:
        return True
    dependence = fit_one_class(estimate.table, effects)
    # A second class adds at least its share and one parameter for each field.
    df = len(estimate.structure.fields) + 1
    return bool(2 * (estimate.llf - dependence.llf) > chdtri(df, _DEPENDENCE_LEVEL))


def _least_gain(estimate: Estimate, independence: OneClassFit) -> float:
    """The fall in deviance that beats independence, by the test or by the BIC."""
    table = estimate.table
    added_params = max(len(estimate.params) - independence.n_params, 1)
    residual_df = max(table.identifying_counts - independence.n_params, 1)
    by_test = chdtri(min(_DF_INFLATION * added_params, residual_df), _INDEPENDENCE_LEVEL)
    by_bic = added_params * math.log(max(table.nobs, _LEAST_BIC_NOBS))
    return min(by_test, by_bic)
