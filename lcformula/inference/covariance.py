"""The covariance of estimates that may lie on a boundary or on a ridge."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import expit, ndtri

from lcformula._typing import Array
from lcformula.components.cells import softmax
from lcformula.estimation.estimate import Estimate
from lcformula.estimation.structure import Factor
from lcformula.exceptions import DataError

# A direction is flat if its standard error would pass 30 on the logit scale, or if it keeps
# almost none of the information that it would have if the classes were seen.
_LEAST_INFORMATION = 1e-3
_LEAST_SHARE_OF_INFORMATION = 1e-8
NEGLIGIBLE_COUNT = 0.1
_HUGE_LOADING = 10


class Interval(NamedTuple):
    estimate: Array
    std_err: Array
    lower: Array
    upper: Array


def critical_value(alpha: float) -> float:
    if not 0 < alpha < 1:
        raise DataError(f"alpha must lie between 0 and 1, not at {alpha}.")
    return float(ndtri(1 - alpha / 2))


@dataclass(frozen=True)
class Covariance:
    """A covariance on the directions that the table determines, and the ``flat`` others.

    Attributes
    ----------
    matrix : (parameters, parameters) array
        Finite, and zero along the flat directions.
    flat : (parameters, directions) array
    on_boundary : (parameters,) bool array
        Parameters that are undetermined because some probability is at 0 or 1.
    bread : (parameters, parameters) array, optional
        The inverse of the information, where ``matrix`` is a sandwich around it.
    """

    matrix: Array
    flat: Array
    on_boundary: Array
    bread: Array | None = None

    def undetermined(self, gradients: Array) -> Array:
        """Which of these (parameters, functions) gradients have a part in a flat direction."""
        return np.add.reduce(np.square(self.flat.T @ gradients)) > 0.01**2

    def of(self, gradients: Array, others: Array | None = None) -> Array:
        """The covariance of functions of the parameters, NaN where one is undetermined."""
        others = gradients if others is None else others
        if not self.flat.size:
            return gradients.T @ self.matrix @ others
        scaled = [g / np.maximum(np.abs(g).max(axis=0), 1e-300) for g in (gradients, others)]
        unknown = self.undetermined(scaled[0])[:, None] | self.undetermined(scaled[1])
        return np.where(unknown, np.nan, gradients.T @ self.matrix @ others)

    def std_err(self, gradients: Array) -> Array:
        variance = np.maximum(((self.matrix @ gradients) * gradients).sum(axis=0), 0)
        return np.where(self.undetermined(gradients), np.nan, np.sqrt(variance))

    def probability(self, log_odds: Array, gradients: Array, alpha: float) -> Interval:
        """By the delta method on the log odds, which keeps the interval between 0 and 1."""
        spread, estimate = self.std_err(gradients), expit(log_odds)
        reach = critical_value(alpha) * spread
        std_err = spread * estimate * expit(-log_odds)
        return Interval(estimate, std_err, expit(log_odds - reach), expit(log_odds + reach))

    def design_effect(self, observed: "Covariance") -> float:
        """How many times the ``observed`` covariance this one is, on average over directions."""
        variances, directions = np.linalg.eigh(observed.matrix)
        firm = variances > 1e-12 * variances.max()
        own = ((self.matrix @ directions) * directions).sum(axis=0)
        return float(np.mean(own[firm] / variances[firm])) if firm.any() else 1.0

    @property
    def unidentified(self) -> Array:
        return self.undetermined(np.eye(len(self.matrix))) & ~self.on_boundary

    def void(self) -> "Covariance":
        """With nothing determined."""
        size = len(self.matrix)
        return Covariance(np.zeros((size, size)), np.eye(size), np.zeros(size, dtype=bool))


def observed_covariance(estimate: Estimate) -> Covariance:
    """The inverse of the observed information, on its directions that are not flat."""
    basis = estimate.objective.free_directions(estimate.params)
    at = estimate.likelihood.derivatives(estimate.params[None])
    effects = estimate.table.design_effects
    # Weighted counts are fitted with priors. The Hessian would count those as data, whereas the
    # scores come from the pairs alone.
    of_data = -at.hessian[0] if effects is None else row_information(estimate)
    information = np.diag(estimate.objective.precisions) + of_data
    information += estimate.objective.beta_information(estimate.params)
    strengths, directions = np.linalg.eigh(basis.T @ information @ basis)
    directions = basis @ directions
    complete = ((at.metric[0] @ directions) * directions).sum(axis=0)
    firm = strengths > np.maximum(_LEAST_INFORMATION, _LEAST_SHARE_OF_INFORMATION * complete)
    matrix = bread = (directions[:, firm] / strengths[firm]) @ directions[:, firm].T
    if effects is not None:
        excess = effects[estimate.likelihood.pattern] - 1
        matrix = matrix + matrix @ row_information(estimate, excess) @ matrix
    covariance = Covariance(matrix, directions[:, ~firm], np.zeros(len(basis), dtype=bool), bread)
    if firm.all():
        return covariance
    affected = covariance.undetermined(np.eye(len(basis)))
    return replace(covariance, on_boundary=affected & _near_boundary(estimate))


def row_information(estimate: Estimate, weights: Array | float = 1.0) -> Array:
    """The sum over pairs of the outer products of their scores."""
    scores = estimate.likelihood.per_pair(estimate.params)[1]
    return scores.T @ (scores * (weights * estimate.likelihood.counts[0])[:, None])


def sandwich(estimate: Estimate, bread: Covariance) -> Covariance:
    """White's HC0, which stays valid under survey weights, and if the formula is wrong."""
    table, weights = estimate.table, np.ones(len(estimate.table.counts))
    if table.squared_weights is not None:
        weights = table.squared_weights / np.maximum(table.counts, 1e-300)
    meat = row_information(estimate, weights[estimate.likelihood.pattern])
    meat += estimate.objective.beta_information(estimate.params)
    return replace(bread, matrix=bread.matrix @ meat @ bread.matrix)


def _near_boundary(estimate: Estimate) -> Array:
    """The parameters of every factor or share that leaves some cell all but empty."""
    structure, params = estimate.structure, estimate.params
    near = np.zeros(len(params), dtype=bool)
    sizes: dict[Factor, float] = dict.fromkeys(structure.factors, 0.0)
    for klass, size in enumerate(estimate.class_sizes):
        shares = structure.shares(klass)
        counts = size * softmax(np.append(0, params[shares]))
        near[shares] = counts.min() < NEGLIGIBLE_COUNT
        components = [c for c in structure.components if c.klass == klass]
        for component, count in zip(components, counts, strict=True):
            for factor in component.factors:
                sizes[factor] += count
    for factor, size in sizes.items():
        own = params[list(factor.params)]
        if factor.design is not None:
            is_near = size * softmax(factor.design @ own).min() < NEGLIGIBLE_COUNT
        else:
            is_near = size < NEGLIGIBLE_COUNT or np.abs(own).max() > _HUGE_LOADING / 2
        near[list(factor.params)] |= is_near
    logits = np.asarray(estimate.table.rows.design) @ params[structure.membership].T
    near[structure.membership] = np.abs(logits).max(initial=0) > 10
    return near
