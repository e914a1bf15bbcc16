"""The covariance of estimates that may lie on a boundary or on a ridge."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import expit, ndtri

from lcformula._typing import Array
from lcformula.components.cells import TINY, softmax
from lcformula.estimation.estimate import Estimate
from lcformula.estimation.parts import Factor
from lcformula.exceptions import DataError

# A cell that expects fewer cases than this is as good as empty.
NEGLIGIBLE_COUNT = 0.1
# A smaller standard error is rounding noise, and belongs to a quantity that is fixed.
NEGLIGIBLE_STD_ERR = 1e-12
# A direction is flat if its standard error would pass 30 on the logit scale, or if it keeps
# almost none of the information that it would have if the classes were seen.
_LEAST_INFORMATION = 1e-3
_LEAST_SHARE_OF_INFORMATION = 1e-8
# A function is undetermined if its slope along the flat directions passes this. It is not 0,
# because a climb stops short of a boundary, and so those directions are inexact.
_LARGEST_FLAT_SLOPE = 0.01
# A variance below this share of the largest is the rounding noise of a flat or fixed direction.
_LEAST_SHARE_OF_VARIANCE = 1e-12
# A probit's threshold or loading beyond this makes a field all but certain, given the effect.
_EXTREME_PROBIT_PARAM = 5
# Log odds of membership beyond this leave a class with under 1 in 20,000 of some rows.
_EXTREME_CLASS_LOG_ODDS = 10


class Interval(NamedTuple):
    """Some estimates, with their standard errors and the ends of their confidence intervals."""

    estimate: Array
    std_err: Array
    lower: Array
    upper: Array


def critical_value(alpha: float) -> float:
    """The normal quantile of a two-sided interval. It refuses an ``alpha`` outside (0, 1)."""
    if not 0 < alpha < 1:
        raise DataError(f"alpha must lie between 0 and 1, not at {alpha}.")
    return float(ndtri(1 - alpha / 2))


@dataclass(frozen=True)
class Covariance:
    """A covariance on the directions that the table determines, and a basis of the others.

    Methods take the ``gradients`` of some functions of the parameters, as (parameters, functions).

    Attributes
    ----------
    matrix : (parameters, parameters) array
        Finite, and zero along the flat directions.
    flat_directions : (parameters, directions) array
        The directions in which the likelihood is flat.
    on_boundary : (parameters,) bool array
        The parameters that are undetermined because some probability is at 0 or 1.
    bread : (parameters, parameters) array, optional
        The inverse of the information, where ``matrix`` is a sandwich around it.
    """

    matrix: Array
    flat_directions: Array
    on_boundary: Array
    bread: Array | None = None

    def is_undetermined(self, gradients: Array) -> Array:
        """Whether each function changes along a flat direction."""
        squared_slopes = np.add.reduce(np.square(self.flat_directions.T @ gradients))
        return squared_slopes > _LARGEST_FLAT_SLOPE**2

    def propagate(self, gradients: Array, other_gradients: Array | None = None) -> Array:
        """The covariances of some functions with themselves or others, NaN where undetermined."""
        other_gradients = gradients if other_gradients is None else other_gradients
        covariances = gradients.T @ self.matrix @ other_gradients
        if not self.flat_directions.size:
            return covariances
        # These functions may come in any units, so each is scaled to a largest slope of 1.
        is_row_unknown, is_column_unknown = (
            self.is_undetermined(slopes / np.maximum(np.abs(slopes).max(axis=0), TINY))
            for slopes in (gradients, other_gradients)
        )
        return np.where(is_row_unknown[:, None] | is_column_unknown, np.nan, covariances)

    def std_err(self, gradients: Array) -> Array:
        """The standard error of each function by the delta method, or NaN if it is undetermined."""
        variances = np.maximum(_quadratic_forms(self.matrix, gradients), 0)
        return np.where(self.is_undetermined(gradients), np.nan, np.sqrt(variances))

    def probability_interval(self, log_odds: Array, gradients: Array, alpha: float) -> Interval:
        """Wald intervals for probabilities, made on the log odds so that they stay in (0, 1)."""
        log_odds_std_err, estimate = self.std_err(gradients), expit(log_odds)
        margin = critical_value(alpha) * log_odds_std_err
        std_err = log_odds_std_err * estimate * expit(-log_odds)
        return Interval(estimate, std_err, expit(log_odds - margin), expit(log_odds + margin))

    def design_effect(self, observed: "Covariance") -> float:
        """How many times the ``observed`` covariance this one is, on average over directions."""
        observed_variances, directions = np.linalg.eigh(observed.matrix)
        is_free = observed_variances > _LEAST_SHARE_OF_VARIANCE * observed_variances.max()
        if not is_free.any():
            return 1.0
        variances = _quadratic_forms(self.matrix, directions)
        return float(np.mean(variances[is_free] / observed_variances[is_free]))

    @property
    def unidentified(self) -> Array:
        """Whether each parameter is undetermined for some other reason than a boundary."""
        return self.is_undetermined(np.eye(len(self.matrix))) & ~self.on_boundary

    def all_undetermined(self) -> "Covariance":
        """A covariance of the same size in which every direction is flat."""
        size = len(self.matrix)
        return Covariance(np.zeros((size, size)), np.eye(size), np.zeros(size, dtype=bool))


def _quadratic_forms(matrix: Array, vectors: Array) -> Array:
    """The diagonal of ``vectors.T @ matrix @ vectors``."""
    return ((matrix @ vectors) * vectors).sum(axis=0)


def observed_covariance(estimate: Estimate) -> Covariance:
    """The inverse of the observed information, on its directions that are not flat."""
    objective, params = estimate.objective, estimate.params
    derivatives = estimate.likelihood.derivatives(params[None])
    design_effects = estimate.table.design_effects
    # Weighted counts are fitted with priors. The Hessian would count those as data, whereas the
    # scores come from the pairs alone.
    from_data = -derivatives.hessian[0] if design_effects is None else row_information(estimate)
    information = np.diag(objective.precisions) + from_data
    information += objective.beta_information(params)

    basis = objective.free_directions(params)
    eigenvalues, eigenvectors = np.linalg.eigh(basis.T @ information @ basis)
    directions = basis @ eigenvectors
    complete_information = _quadratic_forms(derivatives.metric[0], directions)
    least = np.maximum(_LEAST_INFORMATION, _LEAST_SHARE_OF_INFORMATION * complete_information)
    is_curved = eigenvalues > least
    bread = (directions[:, is_curved] / eigenvalues[is_curved]) @ directions[:, is_curved].T
    matrix = bread
    if design_effects is not None:
        excess_variance = design_effects[estimate.likelihood.pattern] - 1
        matrix = bread + bread @ row_information(estimate, excess_variance) @ bread

    covariance = Covariance(matrix, directions[:, ~is_curved], np.zeros(len(params), bool), bread)
    if is_curved.all():
        return covariance
    is_undetermined = covariance.is_undetermined(np.eye(len(params)))
    return replace(covariance, on_boundary=is_undetermined & _near_boundary(estimate))


def row_information(estimate: Estimate, weights: Array | float = 1.0) -> Array:
    """The sum over pairs of the outer products of their scores, with a weight for each row."""
    scores = estimate.likelihood.per_pair(estimate.params)[1]
    return scores.T @ (scores * (weights * estimate.likelihood.counts[0])[:, None])


def sandwich(estimate: Estimate, bread: Covariance) -> Covariance:
    """White's HC0, which stays valid under survey weights, and if the formula is wrong."""
    table = estimate.table
    weights = np.ones(len(table.counts))
    if table.squared_weights is not None:
        weights = table.squared_weights / np.maximum(table.counts, TINY)
    meat = row_information(estimate, weights[estimate.likelihood.pattern])
    meat += estimate.objective.beta_information(estimate.params)
    return replace(bread, matrix=bread.matrix @ meat @ bread.matrix)


def _near_boundary(estimate: Estimate) -> Array:
    """Whether each parameter belongs to a factor or to shares that leave a cell all but empty."""
    structure, params = estimate.structure, estimate.params
    is_near = np.zeros(len(params), dtype=bool)
    factor_sizes: dict[Factor, float] = dict.fromkeys(structure.factors, 0.0)
    for klass, class_size in enumerate(estimate.class_sizes):
        shares = structure.shares(klass)
        sizes = class_size * softmax(np.append(0, params[shares]))
        is_near[shares] = sizes.min() < NEGLIGIBLE_COUNT
        for component, size in zip(structure.class_components(klass), sizes, strict=True):
            for factor in component.factors:
                factor_sizes[factor] += size
    for factor, size in factor_sizes.items():
        indices = list(factor.params)
        is_near[indices] |= _has_empty_cell(factor, params[indices], size)
    logits = np.asarray(estimate.table.rows.design) @ params[structure.membership].T
    is_near[structure.membership] = np.abs(logits).max(initial=0) > _EXTREME_CLASS_LOG_ODDS
    return is_near


def _has_empty_cell(factor: Factor, params: Array, size: float) -> bool:
    """Whether a factor with these parameters leaves a cell all but empty among ``size`` pairs."""
    if factor.design is not None:
        return bool(size * softmax(factor.design @ params).min() < NEGLIGIBLE_COUNT)
    # A probit can have too many cells to list, so its parameters are judged instead.
    return bool(size < NEGLIGIBLE_COUNT or np.abs(params).max() > _EXTREME_PROBIT_PARAM)
