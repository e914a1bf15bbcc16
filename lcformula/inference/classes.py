"""How well a fit tells its classes apart."""

import math

import numpy as np
from scipy.special import entr

from lcformula._typing import Array
from lcformula.components.cells import softmax
from lcformula.estimation.estimate import Estimate
from lcformula.exceptions import DataError


def pattern_posteriors(estimate: Estimate) -> Array:
    """P(class | pattern) as (patterns, classes), without the floors that scoring has."""
    if estimate.structure.classes == 1:
        raise DataError("A model with one class has no classes to tell apart.")
    return softmax(estimate.log_joint(estimate.table.rows).T)


def relative_entropy(estimate: Estimate) -> float:
    """One less the mean entropy of the posteriors over its maximum. It is 1 if all are certain."""
    entropies = entr(pattern_posteriors(estimate)).sum(axis=1)
    mean_entropy = np.average(entropies, weights=estimate.table.counts)
    return float(1 - mean_entropy / math.log(estimate.structure.classes))


def classification_counts(estimate: Estimate) -> Array:
    """The expected observations by true class (rows) and likeliest class (columns)."""
    posteriors = pattern_posteriors(estimate)
    is_likeliest = np.eye(estimate.structure.classes)[posteriors.argmax(axis=1)]
    return (posteriors.T * estimate.table.counts) @ is_likeliest
