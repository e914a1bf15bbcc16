"""Draw single patterns from the classes of a model."""

import math

import numpy as np

from lcformula._typing import Array
from lcformula.components.cells import softmax
from lcformula.components.probit import Probit
from lcformula.estimation.estimate import Estimate
from lcformula.estimation.parts import Factor
from lcformula.estimation.summands import factor_distribution
from lcformula.formula.design import grid
from lcformula.patterns.fields import MISSING
from lcformula.patterns.table import PatternTable


def observed_fields(table: PatternTable) -> Array:
    """Whether each stratum has each field: (strata, fields)."""
    return table.codes[table.strata.first] != MISSING


def draw_patterns(estimate: Estimate, classes: Array, rng: np.random.Generator) -> Array:
    """The (pairs, fields) codes of complete patterns, given the class of each pair."""
    structure, params = estimate.structure, estimate.params
    codes = np.zeros((len(classes), len(structure.fields)), dtype=np.int8)
    for klass in range(structure.classes):
        members = np.flatnonzero(classes == klass)
        shares = softmax(np.append(0, params[structure.shares(klass)]))
        member_components = rng.choice(len(shares), len(members), p=shares)
        for i, component in enumerate(structure.class_components(klass)):
            rows = members[member_components == i]
            if component.pattern is not None:
                codes[rows] = component.pattern
            for factor in component.factors:
                factor_codes = _draw_factor(factor, params[list(factor.params)], len(rows), rng)
                codes[np.ix_(rows, factor.fields)] = factor_codes
    return codes


def _draw_factor(factor: Factor, params: Array, n_pairs: int, rng: np.random.Generator) -> Array:
    """The (pairs, fields) codes of a factor's fields, given the values of its parameters."""
    if factor.design is not None:
        cells = rng.choice(math.prod(factor.shape), n_pairs, p=softmax(factor.design @ params))
        return grid(factor.shape)[cells]
    n_fields = len(factor.shape)
    probit = factor_distribution(factor, np.zeros((1, n_fields), dtype=int))
    assert isinstance(probit, Probit)
    thresholds, loadings = probit.thresholds(params[None])
    threshold_fields = np.repeat(np.arange(n_fields), np.array(factor.shape) - 1)
    noise = rng.normal(size=(n_pairs, n_fields))[:, threshold_fields]
    random_effect = rng.normal(size=(n_pairs, 1))
    # A field's level is the number of its thresholds that are passed.
    is_passed = thresholds + loadings * random_effect > noise
    return is_passed @ np.eye(n_fields, dtype=int)[threshold_fields]
